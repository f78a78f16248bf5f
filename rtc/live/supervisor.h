// All of a running loop that may wait, allocate or log: requests, loads, and the watch that the
// ranks keep on each other.
#pragma once

#include <deque>

#include "common/json.h"
#include "common/mutex.h"
#include "rtc/live/rank_watch.h"

namespace davit::rtc {

// How often `tick` is to be called.
inline constexpr Duration kBeat = 20ms;

// On rank 0.
class Supervisor {
 public:
  Supervisor(const LoopParts& parts, Ranks& ranks, Loader& loader);

  // Returns the run's outcome once all ranks have ended or are lost.
  std::optional<Result<>> tick(bool signalled);
  // From any thread. `request` has a "verb": status, set, load, stop or dump.
  // The answer is the status.
  Result<Json> handle(const Json& request);

 private:
  struct Peer {
    RankReport report;
    Instant heard = now();
    bool lost = false;
  };
  struct Sample {
    Instant time;
    std::uint64_t frames;
    std::int64_t latency;
  };
  enum class Load { none, loading, swapping, done, refused };

  void watch_ranks() DAVIT_REQUIRES(mutex_);
  void fail_with(const std::string& cause) DAVIT_REQUIRES(mutex_);
  void watch_streams() DAVIT_REQUIRES(mutex_);
  std::string broken_stream() const DAVIT_REQUIRES(mutex_);
  void advance_load() DAVIT_REQUIRES(mutex_);
  void tell_of_changes() DAVIT_REQUIRES(mutex_);
  std::string reason() const DAVIT_REQUIRES(mutex_);
  Json status() const;
  Result<> check_closable() const DAVIT_REQUIRES(mutex_);
  Result<> set(const Json& request);
  Result<> load(const Json& request);

  const LoopParts& parts_;
  Controls& controls_;
  const Gauges& gauges_;
  Ranks& ranks_;
  Loader& loader_;
  RankWatch watch_;

  Mutex setting_;  // Held through a whole `set`, which waits for the loop.
  mutable Mutex mutex_;
  std::vector<Peer> peers_ DAVIT_GUARDED_BY(mutex_);  // By rank, with this one first.
  std::string failure_ DAVIT_GUARDED_BY(mutex_);
  std::string stream_fault_ DAVIT_GUARDED_BY(mutex_);
  std::vector<std::uint32_t> stream_faults_ DAVIT_GUARDED_BY(mutex_);  // Those seen, by rank.
  LoadOrder order_ DAVIT_GUARDED_BY(mutex_);
  Load load_ DAVIT_GUARDED_BY(mutex_) = Load::none;
  std::string refusal_ DAVIT_GUARDED_BY(mutex_);
  Opened told_ = Opened::at_start;
  std::deque<Sample> samples_ DAVIT_GUARDED_BY(mutex_);
};

// On every other rank.
class FollowerSupervisor {
 public:
  FollowerSupervisor(const LoopParts& parts, Ranks& ranks, Loader& loader)
      : parts_(parts), ranks_(ranks), loader_(loader), watch_(parts, loader) {}
  std::optional<Result<>> tick(bool signalled);

 private:
  void stand_in();

  const LoopParts& parts_;
  Ranks& ranks_;
  Loader& loader_;
  RankWatch watch_;
  Instant heard_ = now();
  std::string failure_;
};

}  // namespace davit::rtc
