#include "agent/fpga/takeover.h"

#include "common/json.h"
#include "fpga/device_access.h"

namespace davit::fpga {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DeviceAccess, owner, group, acl)
}

namespace davit::agent {
namespace {

using fpga::TakeoverState;

constexpr int kAccessVersion = 1;

Path access_folder(const Path& state_dir) { return state_dir / "closed"; }

Result<> restore_access(const Path& file, const fpga::Card& card) {
  using Stored = std::map<std::string, fpga::DeviceAccess>;
  const Json content = TRY(read_versioned(file, kAccessVersion));
  const Stored stored = TRY(decode<Stored>(content.value("devices", Json())));
  // After a boot a stored path may be another device's.
  for (const DeviceFile& device : card.all_devices()) {
    if (stored.contains(device.path)) TRY(fpga::set_access(device.path, stored.at(device.path)));
  }
  return {};
}

// So it is when the agent's state was lost while the card was closed.
bool is_roots_alone(const fpga::Card& card) {
  return std::ranges::any_of(card.devices, [](const DeviceFile& device) {
    using std::filesystem::perms;
    const auto access = fpga::access_of(device.path);
    std::error_code ignored;
    return access && access->owner == 0 &&
           std::filesystem::status(device.path, ignored).permissions() ==
               (perms::owner_read | perms::owner_write);
  });
}

void remember_function(const Path& file, const std::vector<DeviceFile>& files) {
  if (path_exists(file)) return;
  Json devices = Json::object();
  for (const DeviceFile& device : files) {
    if (const auto access = fpga::access_of(device.path)) devices[device.path] = *access;
  }
  // A full disk is no reason to leave a card open.
  log::if_failed(make_folder(file.parent_path()).and_then([&] {
    return write_versioned(file, kAccessVersion, {{"devices", devices}});
  }));
}

bool any_card_is(const std::vector<fpga::Card>& cards, TakeoverState custody) {
  return std::ranges::find(cards, custody, &fpga::Card::custody) != cards.end();
}

}  // namespace

Takeover::Takeover(NodeStore& store, batch::BatchSystem& batch, const Shared<Settings>& settings)
    : store_(store), batch_(batch), settings_(settings), fixed_(settings.get().fixed) {}

void Takeover::start() {
  if (fixed_.observe) hand_back();
  thread_.start([this] { return step(); });
}

Duration Takeover::step() {
  if (fixed_.observe) {
    hand_back();
  } else {
    outage_.observe(take_over());
    const auto is_held = [](const fpga::Card& card) { return card.custody == TakeoverState::held; };
    if (std::ranges::all_of(store_.cards(), is_held)) return 24h;
  }
  return jittered(settings_.get().cards.poll_interval);
}

void Takeover::hand_back() {
  std::ignore = store_.update([](NodeState& state) {
    for (fpga::Card& card : state.cards) {
      if (card.custody == TakeoverState::observed || card.lease ||
          card.activity != fpga::Activity::idle)
        continue;
      card.custody = TakeoverState::observed;
      // Anybody may use it from now on, so nothing that is known of it stays true.
      card.image.reset();
      card.last_user.reset();
      card.holder.clear();
      card.scrubbed = card.holders_checked = false;
      state.note({.kind = "card_handed_back", .card = card.index, .message = "handed back"});
    }
  });
  const std::vector<fpga::Card> cards = store_.cards();
  for (const Path& file : list_folder(access_folder(fixed_.state_dir))) {
    const std::string function = file.filename();
    const auto card = std::ranges::find_if(cards, [&](const fpga::Card& one) {
      return function == one.address.text() || function == one.management_function;
    });
    if (card != cards.end()) {
      if (card->custody != TakeoverState::observed || !card->present) continue;
      log::if_failed(restore_access(file, *card));
      if (function == card->address.text() && is_roots_alone(*card)) {
        log::warning(
            "card {} stays root's alone, as it was found; `udevadm trigger` applies the "
            "site's rules again",
            card->index);
      }
    }
    remove_file(file);
  }
}

// A job that began before the cards were Davit's may open one at any moment, so none is closed
// until the last such job has ended. Later jobs are kept away by their cgroups meanwhile.
Result<> Takeover::take_over() {
  if (any_card_is(store_.cards(), TakeoverState::observed)) {
    const std::vector<JobId> running = TRY(exempt_jobs(WallTime::max()));
    earlier_jobs_.reset();
    TRY(store_.update([&](NodeState& state) {
      for (fpga::Card& card : state.cards) {
        if (card.custody != TakeoverState::observed) continue;
        card.custody = TakeoverState::awaited;
        card.last_used = wall_now();
      }
      for (const JobId job : running) {
        state.note({.kind = "job_awaited",
                    .job = job,
                    .message = "the cards stay open until this job has ended"});
      }
    }));
  }
  const std::vector<fpga::Card> cards = store_.cards();
  const auto awaited = std::ranges::find(cards, TakeoverState::awaited, &fpga::Card::custody);
  if (awaited == cards.end()) return {};

  // A second listing, since a job may have begun during the first. Then one job at a time will do.
  if (!earlier_jobs_) earlier_jobs_ = TRY(exempt_jobs(awaited->last_used));
  for (; !earlier_jobs_->empty(); earlier_jobs_->pop_back()) {
    const Result<batch::Job> job = batch_.job(earlier_jobs_->back(), fixed_.node);
    if (!job && job.error().kind != ErrorKind::not_found) return fail(job.error());
    if (job && job->state == batch::Job::State::running && job->started_at <= awaited->last_used)
      return {};
  }
  for (const fpga::Card& card : cards) remember_access(fixed_.state_dir, card);
  return store_.update([](NodeState& state) {
    for (fpga::Card& card : state.cards) {
      if (card.custody != TakeoverState::awaited) continue;
      card.custody = TakeoverState::held;
      state.note({.kind = "card_taken_over", .card = card.index, .message = "taken over"});
    }
  });
}

Result<std::vector<JobId>> Takeover::exempt_jobs(WallTime began_by) const {
  const RunDir run_dir(fixed_.run_dir);
  std::vector<JobId> ids;
  for (const batch::Job& job : TRY(batch_.jobs())) {
    if (job.state != batch::Job::State::running || job.started_at > began_by ||
        !contains(job.nodes, fixed_.node)) {
      continue;
    }
    ids.push_back(job.id);
    JobFile file = TRY(run_dir.read_job(job.id));
    if (!file.cards.empty()) continue;
    for (const fpga::Card& card : store_.cards()) {
      if (card.custody != TakeoverState::held) file.cards.push_back(card.address.text());
    }
    TRY(run_dir.write_job(job.id, file));
  }
  return ids;
}

void remember_access(const Path& state_dir, const fpga::Card& card) {
  const Path folder = access_folder(state_dir);
  if (card.management_function.empty()) {
    remember_function(folder / card.address.text(), card.all_devices());
  } else {
    remember_function(folder / card.address.text(), card.devices);
    remember_function(folder / card.management_function, card.management);
  }
}

Result<batch::Offer> withdraw_offer(batch::BatchSystem& batch, const std::string& node) {
  // What cannot be seen is not written to. The next rewrite looks again.
  batch::Offer shown = batch.node(node).value_or(batch::Node()).offer;
  if (shown.features.empty() && shown.possible.empty()) return shown;
  return batch.publish(node, {});
}

}  // namespace davit::agent
