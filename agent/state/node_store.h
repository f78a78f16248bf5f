#pragma once

#include <functional>

#include "agent/state/node_state.h"
#include "common/mutex.h"

namespace davit::agent {

// The one place where the node's state changes. Each change is stored, and the device files' ACLs
// and the plugin's node file follow it before anyone else sees it. Thread-safe. The functions that
// it is given run under its lock, so they must not wait.
class NodeStore {
 public:
  // Gets the indices of the cards that changed; none if only something else did.
  using Listener = std::function<void(const std::vector<int>&)>;
  using Restrict = std::function<Result<>(const Path& device, std::optional<uid_t> user)>;

  NodeStore(NodeState state, Path file, RunDir run_dir, Restrict restrict);

  // Only while no other thread uses the store.
  void listen(Listener listener) { listeners_.push_back(std::move(listener)); }

  NodeState state() const;
  std::vector<fpga::Card> cards() const;
  std::optional<fpga::Card> card(int index) const;

  // Fails if the change could not be stored. It is then in force only until a restart, and every
  // card is out of service until the state can be stored again.
  Result<> update(const std::function<void(NodeState&)>& change);
  // Does nothing if the card is no longer listed.
  void update_card(int index, const std::function<void(NodeState&, fpga::Card&)>& change);

  // Takes every card out of service for a while, for a cause that the next job would meet too.
  void suspend(const std::string& cause, Duration length);

  bool await(const std::function<bool(const NodeState&)>& condition, Instant deadline) const;

 private:
  // With `only`, a change that comes to nothing checks the access to no other card.
  Result<> apply(const std::function<void(NodeState&)>& change, std::optional<int> only);
  void follow_node_trouble(const Result<>& stored) DAVIT_REQUIRES(mutex_);
  bool is_stored() DAVIT_REQUIRES(mutex_);
  void enforce_access(std::optional<int> only) DAVIT_REQUIRES(mutex_);
  Result<> save() DAVIT_REQUIRES(mutex_);

  const Path file_;
  const RunDir run_dir_;
  const Restrict restrict_;
  std::vector<Listener> listeners_;

  mutable Mutex mutex_;
  mutable Condition changed_;
  NodeState state_ DAVIT_GUARDED_BY(mutex_);
  std::optional<NodeState> stored_state_ DAVIT_GUARDED_BY(mutex_);
  std::string stored_ DAVIT_GUARDED_BY(mutex_);
  std::optional<NodeFile> node_file_ DAVIT_GUARDED_BY(mutex_);
  std::string suspension_ DAVIT_GUARDED_BY(mutex_);
  Instant suspended_until_ DAVIT_GUARDED_BY(mutex_);
  log::Outage store_outage_{"storing the node's state"};
};

}  // namespace davit::agent
