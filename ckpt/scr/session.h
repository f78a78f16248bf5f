// One rank's view of a run, from SCR_Init to SCR_Finalize.
#pragma once

#include <memory>
#include <set>

#include "ckpt/engine/restart.h"
#include "ckpt/scr/card_state.h"
#include "ckpt/scr/halt_monitor.h"
#include "ckpt/scr/shared_files.h"
#include "ckpt/store/run_lock.h"

namespace davit::ckpt {

struct Surroundings {
  std::string host;
  Environment environment;
  Strings program_settings;  // What was passed to SCR_Config.
  Path cwd;
  std::function<void(const std::string&)> say;  // Called on rank 0 only.
  NodeAgent* agent = nullptr;
  Path system_root = "/";  // Has /proc and /sys.
};

// All functions but `route` are collective, and give every rank the same result. A call that the
// API does not allow at that point fails with `conflict`.
class Session {
 public:
  // Null if SCR_ENABLE is 0.
  static Result<std::unique_ptr<Session>> open(Transport& transport, Surroundings surroundings,
                                               Mode mode);
  Session(Transport& transport, Surroundings surroundings, Mode mode, Settings settings,
          RankLayout layout, std::unique_ptr<RunLock> lock);
  Session(const Session&) = delete;
  Result<> close();

  Result<Path> route(const Path& name, const Path& cwd);

  Result<std::optional<std::string>> have_restart();
  Result<std::string> start_restart();
  Result<> complete_restart(bool valid);

  Result<bool> need_checkpoint();
  Result<bool> should_exit();
  // An empty name is replaced by one that is made up.
  Result<> start_output(const std::string& name, bool checkpoint, bool output);
  Result<> complete_output(bool valid);
  // SCR_HALT_EXIT asks that the program be ended now.
  bool must_exit() const { return must_exit_; }

  Result<> set_current(const std::string& name);
  Result<> forget(const std::string& name, bool with_files);

 private:
  enum class Phase { idle, restarting, writing };
  struct Writing {
    Cached cached;
    bool named = false;
    bool bypass = false;
    Instant began;
    std::set<std::string> names;
    std::set<std::string> in_place;  // Those that are written under their own name in the prefix.
    std::set<std::string> staged;    // Those that pass through the prefix on their way to a cache.
  };

  bool is_first() const { return transport_.self() == 0; }
  Result<> expect(Phase phase, std::string_view call) const;
  Result<> start_up();
  void start_workers();
  void do_without_workers(const Error& cause);
  void warn_of_foreign_checkpoints() const;
  Result<Path> route_restart(const RoutedName& routed, const Path& given);
  Result<> reject_restart(const Dataset& dataset, const Error& cause);
  Result<bool> must_bypass(const Dataset& dataset, int level);
  void tell_of_diversion(const Dataset& dataset, const Error& cause);
  Path staging() const { return prefix_.own() / "routed"; }
  Result<> prepare_shared(const std::string& name);
  Result<> commit_in_cache(Part& part);
  Result<Path> route_output(const RoutedName& routed, const Path& given);
  Result<bool> may_write_in_place(const std::string& name) const;
  Path claim_path(const std::string& name) const;
  Path own_root() const;
  Path output_path(const std::string& name) const;
  Result<> store_output(bool valid);
  Result<> commit_in_prefix(Part part);
  Result<> find_offer();
  Result<> renew_offer();
  void count_attempt();
  void note_survival();
  Result<Stop> look_for_stop();
  Result<> flush_newest();
  void move();

  Transport& transport_;
  std::unique_ptr<RunLock> lock_;  // On rank 0.
  Surroundings surroundings_;
  Mode mode_;
  Settings settings_;
  RankLayout layout_;
  Prefix prefix_;
  Logger logger_;
  Engine engine_;
  CacheManager cache_manager_;
  CacheBudget budget_;
  RestartSearch search_;
  CheckpointInterval pace_;
  HaltMonitor watch_;
  CardState cards_;

  Phase phase_ = Phase::idle;
  bool cache_is_private_ = false;
  bool told_of_diversion_ = false;
  NameHistory history_;
  std::uint64_t last_id_ = 0;
  std::uint64_t last_number_ = 0;
  std::optional<RestartPoint> readable_;
  bool on_offer_ = false;
  bool offer_is_stale_ = false;  // The next SCR_Have_restart must search again.
  bool wanted_peers_file_ = false;
  bool uses_restart_calls_ = false;
  bool cards_restored_ = false;  // To the state of the checkpoint on offer.
  bool cards_refused_ = false;
  std::optional<DatasetKey> attempt_;  // The restart that is counted as under way.
  std::optional<Cached> newest_;
  Writing writing_;
  Stop stop_ = Stop::none;
  bool asked_need_ = false;  // Since the last SCR_Should_exit.
  bool told_to_exit_ = false;
  bool must_exit_ = false;
};

}  // namespace davit::ckpt
