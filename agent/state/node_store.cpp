#include "agent/state/node_store.h"

#include <sys/statvfs.h>
#include "common/os/confinement.h"

namespace davit::agent {
namespace {

// Sensors are left out: they change all the time, and travel with the heartbeat.
std::vector<int> changed_cards(std::vector<fpga::Card> before,
                               const std::vector<fpga::Card>& after) {
  std::vector<int> changed;
  for (const fpga::Card& card : after) {
    const auto old = std::ranges::find(before, card.index, &fpga::Card::index);
    if (old != before.end()) old->sensors = card.sensors;
    if (old == before.end() || *old != card) changed.push_back(card.index);
  }
  return changed;
}

// Without a write, so that an idle node finds out before a job does.
Result<> check_room(const Path& folder) {
  struct statvfs disk{};
  if (::statvfs(folder.c_str(), &disk) != 0) return fail_errno("cannot reach {}", folder.native());
  if ((disk.f_flag & ST_RDONLY) != 0) return fail("{} is read-only", folder.native());
  const bool full =
      (disk.f_blocks > 0 && disk.f_bfree == 0) || (disk.f_files > 0 && disk.f_ffree == 0);
  return full ? fail("{} is full", folder.native()) : Result<>();
}

NodeFile node_file_of(const NodeState& state) {
  NodeFile file{.prolog_limit_ms = state.prolog_limit.count()};
  for (const fpga::Card& card : state.cards) {
    if (card.custody == fpga::TakeoverState::observed) continue;
    file.cards.push_back({card.address.text(), card.all_devices()});
  }
  return file;
}

}  // namespace

NodeStore::NodeStore(NodeState state, Path file, RunDir run_dir, Restrict restrict)
    : file_(std::move(file)),
      run_dir_(std::move(run_dir)),
      restrict_(std::move(restrict)),
      state_(std::move(state)) {}

NodeState NodeStore::state() const {
  const MutexLock lock(mutex_);
  return state_;
}

std::vector<fpga::Card> NodeStore::cards() const {
  const MutexLock lock(mutex_);
  return state_.cards;
}

std::optional<fpga::Card> NodeStore::card(int index) const {
  const MutexLock lock(mutex_);
  const auto found = std::ranges::find(state_.cards, index, &fpga::Card::index);
  return found == state_.cards.end() ? std::nullopt : std::optional(*found);
}

Result<> NodeStore::update(const std::function<void(NodeState&)>& change) {
  return apply(change, std::nullopt);
}

Result<> NodeStore::apply(const std::function<void(NodeState&)>& change, std::optional<int> only) {
  MutexLock lock(mutex_);
  const std::vector<fpga::Card> before = state_.cards;
  const std::uint64_t last_event = state_.last_event;
  change(state_);
  for (fpga::Card& card : state_.cards) {
    if (!card.image) card.slots.clear();
    if (!card.in_use()) card.lease_change.reset();
  }
  // Stored first: a card must not open to a user that a restart would know nothing of.
  const bool idle = is_stored();
  Result<> stored = idle ? Result<>() : save();
  store_outage_.observe(stored);
  follow_node_trouble(stored);
  enforce_access(idle ? only : std::nullopt);
  const std::vector<int> changed = changed_cards(before, state_.cards);
  if (changed.empty() && last_event == state_.last_event) return stored;
  lock.unlock();
  changed_.notify_all();
  for (const Listener& listener : listeners_) listener(changed);
  return stored;
}

void NodeStore::update_card(int index, const std::function<void(NodeState&, fpga::Card&)>& change) {
  // A failure to store is logged, and the next update tries again.
  const auto change_card = [&](NodeState& state) {
    if (fpga::Card* card = state.find(index)) change(state, *card);
  };
  std::ignore = apply(change_card, index);
}

bool NodeStore::await(const std::function<bool(const NodeState&)>& condition,
                      Instant deadline) const {
  MutexLock lock(mutex_);
  return changed_.wait_until(lock, deadline,
                             [&]() DAVIT_REQUIRES(mutex_) { return condition(state_); });
}

void NodeStore::suspend(const std::string& cause, Duration length) {
  std::ignore = update([&](NodeState&) DAVIT_REQUIRES(mutex_) {
    suspension_ = cause;
    suspended_until_ = now() + length;
  });
}

// Slurm would go on sending jobs to a node that turns each of them away at once.
void NodeStore::follow_node_trouble(const Result<>& stored) {
  const Result<> sound = check_room(file_.parent_path())
                             .and_then([&] { return check_room(run_dir_.path()); })
                             .and_then([&] { return stored; });
  const std::string trouble = !sound ? "the node cannot store its state: " + sound.error().message
                              : now() < suspended_until_ ? suspension_
                                                         : "";
  if (!state_.cards.empty() && state_.cards[0].node_trouble.empty() != trouble.empty()) {
    state_.note({.level = trouble.empty() ? log::Level::info : log::Level::warning,
                 .kind = trouble.empty() ? "cards_offered" : "cards_withdrawn",
                 .message = trouble.empty() ? "offers its cards again"
                                            : "offers no cards, since " + trouble});
  }
  for (fpga::Card& card : state_.cards) card.node_trouble = trouble;
}

// Most updates are polls that find nothing new, and comparing costs far less than serializing.
bool NodeStore::is_stored() {
  if (!stored_state_) return false;
  for (fpga::Card& card : stored_state_->cards) {
    if (const fpga::Card* current = state_.find(card.index)) card.sensors = current->sensors;
  }
  return *stored_state_ == state_;
}

// Done on every poll too, since udev may have made a device file anew and opened it to all.
void NodeStore::enforce_access(std::optional<int> only) {
  for (fpga::Card& card : state_.cards) {
    // The paths of a card that is gone may be another device's by now.
    if (!card.present || card.custody != fpga::TakeoverState::held) continue;
    if (only && card.index != *only) continue;
    const auto user = card.in_use() ? std::optional(card.lease->user) : std::nullopt;
    for (const DeviceFile& device : card.devices_gone ? card.management : card.all_devices()) {
      const Result<> done =
          restrict_(device.path, contains(card.management, device) ? std::nullopt : user);
      if (!done && done.error().kind != ErrorKind::not_found) {
        state_.fault(card, done.error().message, wall_now());
      }
    }
  }
}

Result<> NodeStore::save() {
  stored_state_.reset();
  if (NodeFile file = node_file_of(state_); file != node_file_) {
    TRY(run_dir_.write_node(file));
    node_file_ = std::move(file);
    // Before a new file is opened to its user, who may have other jobs here.
    log::if_failed(StepTable::lock(run_dir_).and_then(&StepTable::renew_all));
  }
  if (std::string text = stored_form(state_); text != stored_) {
    // Leases end with the boot, so there is no need to wait for the disk.
    TRY(replace_file(file_, text, 0600, Survives::kill));
    stored_ = std::move(text);
  }
  stored_state_ = state_;
  return {};
}

}  // namespace davit::agent
