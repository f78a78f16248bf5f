#pragma once

#include <condition_variable>
#include <map>

#include "common/calls.h"
#include "common/event.h"
#include "daemon/database.h"
#include "daemon/model.h"

namespace davit::manager {

struct Report {
  Node node;
  Duration heartbeat{};
  std::uint64_t applied_revision = 0;
  std::uint64_t event_epoch = 0;
  std::vector<Event> events;
};

// The nodes as their agents report them, and which revision of its directive each has applied.
// A heartbeat that brings no news touches no disk. Thread-safe.
class Registry {
 public:
  explicit Registry(Database& database);
  Result<> load();

  Result<> take(const Report& report);
  // Marks the agents that have missed three heartbeats as down.
  void expire();

  std::vector<Node> nodes() const;
  Result<Node> node(const std::string& name) const;
  Result<Card> card(const CardId& id) const;

  // Say that a directive has changed, after the change is stored.
  void revise(const Strings& nodes);
  void revise_all();
  struct News {
    std::uint64_t revision = 0;
    std::map<std::uint64_t, Call> errands;
  };
  // Returns once the revision differs from `known`, there is a later errand, or at the deadline.
  News await_news(const std::string& node, std::uint64_t known, std::uint64_t last_errand,
                  Instant deadline) const;
  // Waits for the agents that are up. Returns those of `nodes` that have not caught up.
  Strings await_applied(const Strings& nodes, Instant deadline) const;

  // Has the node's agent make the call, and waits for its answer.
  Result<Json> run_errand(const std::string& node, const Call& call);
  void answer_errand(const std::string& node, std::uint64_t id, Result<Json> answer);

 private:
  struct Errand {
    Call call;
    std::optional<Result<Json>> answer;
  };
  struct Entry {
    Node node;
    Instant expires;
    std::uint64_t revision = 0;
    std::uint64_t applied = 0;
    std::map<std::uint64_t, Errand> errands;
  };

  std::uint64_t revision_of(const std::string& node) const;
  Result<> store(const Report& report, bool arrived);

  Database& database_;
  mutable std::mutex mutex_;
  mutable std::condition_variable revised_;
  mutable std::condition_variable applied_;
  std::map<std::string, Entry> entries_;
  // Revisions are not stored. They start from the clock, so a restart revises every directive.
  std::uint64_t last_revision_;
  std::uint64_t common_revision_;
};

}  // namespace davit::manager
