#pragma once

#include <functional>
#include <map>

#include "common/model/event.h"
#include "common/mutex.h"
#include "daemon/nodes/model.h"
#include "daemon/store/database.h"
#include "daemon/store/group_commit.h"

namespace davit::manager {

struct Report {
  Node node;
  Duration heartbeat{};
  std::uint64_t applied_revision = 0;
  std::uint64_t event_epoch = 0;
  std::vector<Event> events;
};

// The nodes as their agents report them, and which revision of its directive each has applied.
// A heartbeat that brings no news touches no disk. Thread-safe. The functions that it is given run
// under its lock, so they must neither wait nor call it.
class NodeRegistry {
 public:
  NodeRegistry(Database& database, const Clock& clock);
  Result<> load();

  Result<> take(const Report& report);
  // What an agent wishes for, unless that would bring more heartbeats than a manager should take.
  Duration heartbeat_for(Duration wished) const;
  // Marks the agents that have missed three heartbeats as down.
  void expire();
  // Removes the nodes with their cards and drains, or none if one is unknown or its agent is up.
  Result<> forget(const Strings& nodes, const std::string& actor);

  // Both go in the order of a hostlist. `visit` copies nothing.
  void visit(const std::function<void(const Node&)>& look) const;
  std::vector<Node> nodes() const;
  Result<Node> node(const std::string& name) const;
  Result<Card> card(const CardId& id) const;
  // Changes with the list of nodes, their shells, their cards in service and their domains'
  // statuses, and on `revise_all`.
  std::uint64_t generation() const;

  // Say that a directive has changed, after the change is stored.
  void revise(const Strings& nodes);
  void revise_all();
  std::uint64_t revision(const std::string& node) const;
  // Hears which nodes have a new directive. An empty list stands for all. It replaces the last
  // listener.
  void listen(std::function<void(const Strings& nodes)> listener);
  // Waits for the agents that are up. Returns those of `nodes` that have not caught up.
  Strings await_applied(const Strings& nodes, Instant deadline) const;

 private:
  struct Entry {
    Node node;
    Instant expires;
    std::uint64_t revision = 0;
    std::uint64_t applied = 0;
  };
  struct HostOrder {
    bool operator()(const std::string& a, const std::string& b) const;
  };

  // Null if there is none. It is good only until the lock is next released.
  const Entry* find(const std::string& node) const DAVIT_REQUIRES(mutex_);
  bool is_up(const std::string& node) const DAVIT_REQUIRES(mutex_);
  std::uint64_t revision_of(const std::string& node) const DAVIT_REQUIRES(mutex_);

  Database& database_;
  const Clock& clock_;
  GroupCommit reports_{database_};
  mutable Mutex mutex_;
  mutable Condition applied_;
  std::map<std::string, Entry, HostOrder> entries_ DAVIT_GUARDED_BY(mutex_);

  std::function<void(const Strings&)> listener_ DAVIT_GUARDED_BY(mutex_);
  std::uint64_t generation_ DAVIT_GUARDED_BY(mutex_) = 0;
  // Revisions are not stored. They start from the clock, so a restart revises every directive.
  std::uint64_t last_revision_ DAVIT_GUARDED_BY(mutex_);
  std::uint64_t common_revision_ DAVIT_GUARDED_BY(mutex_);
};

}  // namespace davit::manager
