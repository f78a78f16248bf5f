#include "agent/fpga/card_worker.h"

#include "agent/fpga/takeover.h"
#include "common/retry.h"
#include "fpga/allocation.h"
#include "fpga/holders.h"

namespace davit::agent {

using fpga::Card;
using fpga::Lease;
using fpga::Wipe;

namespace {

// A job may be waiting for the card, or for its device files.
constexpr Duration kPollDuringReset = 250ms;

// The current version of the card's firmware, if the card holds an older one.
std::optional<CatalogEntry> newer_version(const Card& card, std::span<const CatalogEntry> catalog) {
  for (const CatalogEntry& entry : catalog) {
    if (card.image && entry.current && entry.firmware.name == card.image->firmware.name &&
        entry.digest != card.image->digest && card.shell.runs(entry.platform)) {
      return entry;
    }
  }
  return std::nullopt;
}

// A version that has loaded nowhere goes to the one card that the manager names.
bool may_follow(const Card& card, const CatalogEntry& newer, const NodeState& state) {
  return !newer.held_back && newer.lost.empty() && newer.trial != Trial::failed &&
         (newer.trial != Trial::untried || card.on_trial) &&
         !state.load_failures.contains(newer.digest);
}

}  // namespace

CardWorker::CardWorker(int index, fpga::PciAddress address, CardContext context)
    : index_(index), address_(std::move(address)), context_(context) {}

void CardWorker::start() {
  thread_.start([this] { return step(); });
}

bool CardWorker::stuck() const {
  return reading_since_.load() < context_.clock.now() - settings().load_timeout;
}

Duration CardWorker::step() {
  observe();
  const auto card = context_.store.card(index_);
  if (card && card->custody != fpga::TakeoverState::held) follow_unmanaged();
  if (!card || card->custody != fpga::TakeoverState::held) return settings().poll_interval;
  const Duration pause = act(*card);
  pins_.clear();
  return pause;
}

Duration CardWorker::act(const Card& card) {
  const CardSettings limits = settings();
  if (!card.ready && card.recovery <= fpga::Recovery::wait) next_recheck_ = context_.clock.now();
  const auto newer = newer_version(card, context_.catalog.entries());
  const fpga::ActionsDue due{
      .recheck = context_.clock.now() >= next_recheck_,
      .scrub = context_.clock.now() >= scrub_paused_since_ + limits.scrub_delay &&
               context_.clock.wall_now() >= card.last_used + limits.scrub_delay,
      .upgrade = newer && may_follow(card, *newer, context_.store.state()) &&
                 context_.clock.now() >= next_upgrade_ &&
                 context_.clock.wall_now() >= card.last_used + limits.poll_interval};
  switch (next_action(card, due)) {
    case fpga::CardAction::none:
      return card.recovery == fpga::Recovery::wait && card.fault.empty()
                 ? std::min(kPollDuringReset, limits.poll_interval)
                 : limits.poll_interval;
    case fpga::CardAction::recover:
      recover(card);
      break;
    case fpga::CardAction::fetch_wipe_image:
      log::if_failed(about(fmt::format("card {}: cannot fetch an image to wipe it with", index_),
                           context_.wipe_images.fetch(card.next_wipe.worth_fetching)));
      break;
    case fpga::CardAction::change_lease:
      change_lease(card, card.lease_change.value());
      break;
    case fpga::CardAction::upgrade:
      return upgrade(card, *newer);
    case fpga::CardAction::evict_holders:
      return evict_holders(card) ? 0ms : limits.poll_interval;
    case fpga::CardAction::prepare_lease:
      prepare_lease(card, card.lease.value());
      break;
    case fpga::CardAction::run_order: {
      const Result<> done = run_order(card, card.order.value());
      observe();
      update([&](NodeState&, Card& record) {
        record.last_order = {card.order->id, done ? "" : done.error().message};
      });
      break;
    }
    case fpga::CardAction::recheck:
      recheck(card);
      break;
    case fpga::CardAction::scrub:
      log::if_failed(about(fmt::format("card {}", index_), scrub(card)));
      scrub_paused_since_ = context_.clock.now();
      break;
  }
  return 0ms;
}

// The download has a thread of its own, so the card can be leased or drained meanwhile. The load
// then comes only if `next_action` still asks for it.
Duration CardWorker::upgrade(const Card& card, const CatalogEntry& newer) {
  if (downloading_.empty()) {
    downloading_ = newer.digest;
    downloaded_.set(std::nullopt);
    downloader_ = std::jthread([this, digest = newer.digest] {
      downloaded_.set(context_.cache.fetch(digest, context_.clock.now() + 1h, download_pins_));
      thread_.wake();
    });
    return settings().poll_interval;
  }
  const std::optional<Result<>> downloaded = downloaded_.get();
  if (!downloaded) return settings().poll_interval;
  if (std::exchange(downloading_, "") == newer.digest) {
    const Result<> done =
        downloaded->and_then([&] { return reprogram(card, newer.firmware, newer.digest); });
    if (!done) {
      log::warning("card {}: {}", index_, done.error().message);
      next_upgrade_ = context_.clock.now() + settings().recheck_interval;
    }
  }
  download_pins_.clear();
  return 0ms;
}

Result<fpga::Reading> CardWorker::read() {
  reading_since_ = context_.clock.now();
  auto reading = context_.driver.read(address_);
  reading_since_ = Instant::max();
  return reading;
}

void CardWorker::observe() {
  const auto reading = read();
  const CardSettings limits = settings();
  const Path state_dir = context_.settings.get().fixed.state_dir;
  const std::set<std::string> open = context_.catalog.public_digests();
  const std::vector<CatalogEntry> catalog = context_.catalog.entries();
  update([&](NodeState& state, Card& card) {
    const bool knew_management = !card.management.empty();
    record_reading(state, card, reading, limits, context_.clock);
    // The function's driver may come later than the card's.
    if (!knew_management && !card.management.empty() && card.custody == fpga::TakeoverState::held) {
      remember_access(state_dir, card);
    }
    // Only a wrong clock puts it in the future, where it would put off scrubs and upgrades.
    if (card.custody == fpga::TakeoverState::held)
      card.last_used = std::min(card.last_used, context_.clock.wall_now());
    // An administrator's choice ends when the version is promoted or retired.
    card.ordered = card.ordered && std::ranges::none_of(catalog, [&](const CatalogEntry& entry) {
                     return card.image && entry.firmware == card.image->firmware &&
                            (entry.current || entry.retired);
                   });
    // A firmware can be limited after it was loaded.
    if (card.image && !card.image->digest.empty())
      card.image->is_private = !open.contains(card.image->digest);
  });
  if (const auto card = context_.store.card(index_)) context_.wipe_images.review(*card);
}

// A process that kept the card past its lease is killed, or any user could take a card out of
// service. Root's processes, and those that were there before Davit, are waited for.
bool CardWorker::evict_holders(const Card& card) {
  const fpga::FileTest is_the_cards = fpga::is_one_of(card.all_devices());
  // Root can open any card at any time, and monitoring does. So its processes count only if they
  // can be of a job of its own, or have been in the way of a load.
  const Duration root_since = waits_for_root_              ? Duration()
                              : card.last_user == uid_t{0} ? unheld_at_
                                                           : Duration::max();
  const Duration began = fpga::time_since_boot();
  const auto search = [&] { return fpga::find_holders(is_the_cards, root_since); };
  std::vector<fpga::Holder> holders = search();
  for (int round = 0; round < 20 && card.last_user && !holders.empty(); ++round) {
    for (const auto& holder : holders) {
      if (holder.user == 0 || !kill_holder(holder, is_the_cards) || round > 0) continue;
      update([&](NodeState& state, Card&) {
        state.note({.level = log::Level::warning,
                    .kind = "holder_killed",
                    .card = index_,
                    .message = fmt::format("killed process {} of uid {}, which kept the card open "
                                           "after its lease",
                                           holder.pid, holder.user)});
      });
    }
    std::this_thread::sleep_for(50ms);
    holders = search();
  }
  update([&](NodeState&, Card& record) {
    record.holders_checked = holders.empty();
    record.holder =
        holders.empty() ? "" : fmt::format("process {} of uid {}", holders[0].pid, holders[0].user);
    if (!holders.empty()) record.lease.reset();
    // The job may have loaded something else, which such a driver would not notice.
    if (record.blind && !record.scrubbed) record.image.reset();
  });
  if (!holders.empty()) return false;
  waits_for_root_ = false;
  unheld_at_ = began;
  return true;
}

bool CardWorker::yield_to_holder(const Card& card) {
  if (fpga::find_holders(fpga::is_one_of(card.devices)).empty()) return false;
  waits_for_root_ = true;
  evict_holders(card);
  return waits_for_root_;
}

void CardWorker::prepare_lease(const Card& card, const Lease& lease) {
  const Result<> done = prepare_card(card, lease);
  const std::string last_trip = context_.driver.last_trip(address_).value_or("");
  update([&](NodeState&, Card& record) {
    if (!record.lease || record.lease->claim != lease.claim) return;
    // No user gets another's data: after a wipe that fell short, the job must find another card.
    if (done && !record.clean_for(lease)) {
      record.lease.reset();
      return;
    }
    record.lease->phase = done ? Lease::Phase::ready : Lease::Phase::failed;
    record.lease->error = done ? "" : done.error().message;
    record.last_trip = last_trip;
    record.troubles_told.clear();
    // Two firmwares can share an image.
    if (done && lease.image) record.image = lease.image;
  });
}

// A failure blames nobody: the job may well have kept the card busy.
void CardWorker::change_lease(const Card& card, const Lease& lease_change) {
  const fpga::LoadKind way = load_needed(card, lease_change);
  Result<> done;
  if (way == fpga::LoadKind::image) {
    done = about("cannot load " + lease_change.image->label(),
                 program(*lease_change.image, Wipe::no, Purpose::load));
  }
  if (done) done = fill_slots(lease_change);
  update([&](NodeState& state, Card& record) {
    if (done && record.lease == card.lease) {
      record.image = record.lease->image = lease_change.image;
      record.lease->contents = lease_change.contents;
      record.lease->modules = lease_change.modules;
      state.usage.follow(record, context_.clock);
    }
    if (!record.lease_change || record.lease_change->claim != lease_change.claim) return;
    record.lease_change->phase = done ? Lease::Phase::ready : Lease::Phase::failed;
    record.lease_change->error = done ? "" : done.error().message;
    record.way_of_change = way;
  });
}

Result<> CardWorker::run_order(const Card& card, const fpga::Order& order) {
  if (!card.present) return fail("{}", card.fault);
  if (order.kind == fpga::Order::Kind::flash) return flash(order.shell);
  if (order.kind == fpga::Order::Kind::reset) {
    const auto good = known_good(card.shell);
    const Result<> done = good ? self_test(*good, /*reset_first=*/true) : reset();
    if (!done) fault(done.error().message);
    TRY(done);
    update([](NodeState&, Card& record) {
      record.flapping = false;
      record.fault_times.clear();
    });
  } else {
    // The order may be older than a restart of the manager, which has the image.
    TRY(retry_while_unavailable(
        context_.clock.now() + context_.settings.get().fetch_patience, 250ms,
        [&] { return context_.cache.fetch(order.digest, context_.clock.now() + 1h, pins_); }));
    TRY(reprogram(card, order.firmware, order.digest));
    // The current version is followed by the next one. An older one was chosen to stay.
    const auto loaded = context_.store.card(index_);
    const bool older = loaded && newer_version(*loaded, context_.catalog.entries());
    update([&](NodeState&, Card& record) { record.ordered = older; });
  }
  clear_fault();
  return {};
}

}  // namespace davit::agent
