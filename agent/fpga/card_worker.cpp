#include "agent/fpga/card_worker.h"

#include <csignal>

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

}  // namespace

CardWorker::CardWorker(int index, fpga::PciAddress address, CardContext context)
    : index_(index), address_(std::move(address)), context_(context) {
  thread_.start([this] { return step(); });
}

bool CardWorker::stuck() const { return reading_since_.load() < now() - settings().load_timeout; }

Duration CardWorker::step() {
  observe();
  const CardSettings limits = settings();
  const auto card = context_.store.card(index_);
  if (!card) return limits.poll_interval;
  if (card->custody != fpga::TakeoverState::held) {
    follow_unmanaged();
    return limits.poll_interval;
  }
  if (!card->ready && card->recovery <= fpga::Recovery::wait) next_recheck_ = now();
  const auto newer = newer_version(*card, context_.catalog.entries());
  const fpga::ActionsDue due{.recheck = now() >= next_recheck_,
                             .scrub = now() >= scrub_paused_since_ + limits.scrub_delay &&
                                      wall_now() >= card->last_used + limits.scrub_delay,
                             .upgrade = newer && now() >= next_upgrade_ &&
                                        wall_now() >= card->last_used + limits.poll_interval};
  switch (next_action(*card, due)) {
    case fpga::CardAction::none:
      return card->recovery == fpga::Recovery::wait && card->fault.empty()
                 ? std::min(kPollDuringReset, limits.poll_interval)
                 : limits.poll_interval;
    case fpga::CardAction::recover:
      recover(*card);
      break;
    case fpga::CardAction::fetch_wipe_image:
      log::if_failed(about(fmt::format("card {}: cannot fetch an image to wipe it with", index_),
                           context_.wipe_images.fetch(card->next_wipe.worth_fetching)));
      break;
    case fpga::CardAction::change_lease:
      change_lease(*card, card->lease_change.value());
      break;
    case fpga::CardAction::upgrade:
      if (const Result<> done = reprogram(*card, newer->firmware, newer->digest); !done) {
        log::warning("card {}: {}", index_, done.error().message);
        next_upgrade_ = now() + limits.recheck_interval;
      }
      break;
    case fpga::CardAction::evict_holders:
      return evict_holders(*card) ? 0ms : limits.poll_interval;
    case fpga::CardAction::prepare_lease:
      prepare_lease(*card, card->lease.value());
      break;
    case fpga::CardAction::run_order: {
      const Result<> done = run_order(*card, card->order.value());
      observe();
      update([&](NodeState&, Card& record) {
        record.last_order = {card->order->id, done ? "" : done.error().message};
      });
      break;
    }
    case fpga::CardAction::recheck:
      recheck(*card);
      break;
    case fpga::CardAction::scrub:
      log::if_failed(about(fmt::format("card {}", index_), scrub(*card)));
      scrub_paused_since_ = now();
      break;
  }
  return 0ms;
}

Result<fpga::Reading> CardWorker::read() {
  reading_since_ = now();
  auto reading = context_.driver.read(address_);
  reading_since_ = Instant::max();
  return reading;
}

void CardWorker::observe() {
  const auto reading = read();
  const CardSettings limits = settings();
  const Path state_dir = context_.settings.get().fixed.state_dir;
  const std::set<std::string> open = context_.catalog.public_digests();
  update([&](NodeState& state, Card& card) {
    const bool knew_management = !card.management.empty();
    record_reading(state, card, reading, limits);
    // The function's driver may come later than the card's.
    if (!knew_management && !card.management.empty() && card.custody == fpga::TakeoverState::held) {
      remember_access(state_dir, card);
    }
    // A firmware can be limited after it was loaded.
    if (card.image && !card.image->digest.empty())
      card.image->is_private = !open.contains(card.image->digest);
  });
  if (const auto card = context_.store.card(index_)) context_.wipe_images.review(*card);
}

// A process that kept the card past its lease is killed, or any user could take a card out of
// service. Root's processes, and those that were there before Davit, are waited for.
bool CardWorker::evict_holders(const Card& card) {
  const auto search = [&] {
    auto found = fpga::find_holders(card.all_devices());
    // Root can open any card at any time, and monitoring does.
    if (card.last_user != uid_t{0} && !waits_for_root_) {
      std::erase_if(found, [](const fpga::Holder& holder) { return holder.user == 0; });
    }
    return found;
  };
  std::vector<fpga::Holder> holders = search();
  for (int round = 0; round < 20 && card.last_user && !holders.empty(); ++round) {
    for (const auto& holder : holders) {
      if (holder.user == 0 || ::kill(holder.pid, SIGKILL) != 0 || round > 0) continue;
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
  if (holders.empty()) waits_for_root_ = false;
  return holders.empty();
}

bool CardWorker::yield_to_holder(const Card& card) {
  if (fpga::find_holders(card.devices).empty()) return false;
  waits_for_root_ = true;
  evict_holders(card);
  return waits_for_root_;
}

Result<> CardWorker::prepare_card(const Card& card, const Lease& lease) {
  if (!lease.image) return card.bare_for(lease.user) ? Result<>() : scrub(card);
  const bool clean = card.clean_for(lease.user);
  if (!card.holds(*lease.image)) {
    TRY(load_or_blame(card, *lease.image, clean ? Wipe::no : Wipe::yes, Purpose::load));
  } else if (!clean) {
    TRY(load_or_blame(card, *lease.image, Wipe::yes, Purpose::scrub));
  }
  return fill_slots(lease);
}

void CardWorker::prepare_lease(const Card& card, const Lease& lease) {
  const Result<> done = prepare_card(card, lease);
  update([&](NodeState&, Card& record) {
    if (!record.lease || record.lease->claim != lease.claim) return;
    // No user gets another's data: after a wipe that fell short, the job must find another card.
    if (done && !record.clean_for(lease.user)) {
      record.lease.reset();
      return;
    }
    record.lease->phase = done ? Lease::Phase::ready : Lease::Phase::failed;
    record.lease->error = done ? "" : done.error().message;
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
      state.usage.follow(record, wall_now());
    }
    if (!record.lease_change || record.lease_change->claim != lease_change.claim) return;
    record.lease_change->phase = done ? Lease::Phase::ready : Lease::Phase::failed;
    record.lease_change->error = done ? "" : done.error().message;
    record.way_of_change = way;
  });
}

Result<> CardWorker::fill_slots(const Lease& lease) {
  const fpga::Slots held = context_.store.card(index_).value_or(Card()).slots;
  for (const auto& planned : fpga::plan_slots(lease.contents, lease.modules, held)) {
    const std::string& name = planned.first;
    fpga::Slot slot = planned.second;
    const std::string subject =
        fmt::format("cannot load module {} into slot {}", slot.module, name);
    const Instant deadline = now() + settings().load_timeout;
    const fpga::Image partial = TRY(about(subject, context_.cache.obtain(slot.digest, deadline)));
    slot.uuid = partial.uuid;
    update([&](NodeState&, Card& card) { card.slots.erase(name); });
    TRY(about(subject, context_.driver.load_slot(address_, partial.path, deadline)));
    const fpga::Reading reading = TRY(about(subject, read()));
    if (reading.uuid != lease.image->uuid || !contains(reading.slot_uuids, slot.uuid)) {
      return fail("{}: the card does not read it back", subject);
    }
    update([&](NodeState& state, Card& card) {
      card.slots[name] = slot;
      ++card.slot_loads;
      state.note({.kind = "slot_load",
                  .card = index_,
                  .job = lease.job,
                  .message = fmt::format("loaded module {} into slot {}", slot.module, name)});
    });
  }
  return {};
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
    TRY(retry_while_unavailable(now() + context_.settings.get().fetch_patience, 250ms,
                                [&] { return context_.cache.fetch(order.digest, now() + 1h); }));
    TRY(reprogram(card, order.firmware, order.digest));
    // The current version is followed by the next one. An older one was chosen to stay.
    const auto loaded = context_.store.card(index_);
    const bool older = loaded && newer_version(*loaded, context_.catalog.entries());
    update([&](NodeState&, Card& record) { record.ordered = older; });
  }
  clear_fault();
  return {};
}

Result<> CardWorker::reprogram(const Card& card, const FirmwareId& firmware,
                               const std::string& digest) {
  fpga::Image image = TRY(context_.cache.obtain(digest, now() + 1h));
  image.firmware = firmware;
  image.is_private = !context_.catalog.public_digests().contains(digest);
  return load_or_blame(card, image, card.scrubbed ? Wipe::no : Wipe::yes, Purpose::load);
}

Result<> CardWorker::flash(const std::string& shell) {
  update([](NodeState&, Card& card) { card.activity = fpga::Activity::programming; });
  const Result<> done = context_.driver.flash(address_, shell, now() + settings().flash_timeout);
  update([](NodeState&, Card& card) { card.activity = fpga::Activity::idle; });
  TRY(done);
  const std::string flashed = TRY(read()).flashed;
  if (flashed.empty() || flashed == shell) return {};
  return fail("the card's flash reads back {}", flashed);
}

Result<> CardWorker::scrub(const Card& card) {
  const fpga::Image image = TRY(scrub_image(card));
  return load_or_blame(card, image, Wipe::yes, Purpose::scrub);
}

Result<> CardWorker::program(const fpga::Image& image, Wipe wipe, Purpose purpose) {
  // Until the card has been read back nobody may trust it, even if the agent dies right now.
  bool was_scrubbed = false;
  std::optional<uid_t> last_user;
  update([&](NodeState&, Card& card) {
    card.activity = purpose == Purpose::load || card.lease ? fpga::Activity::programming
                                                           : fpga::Activity::scrubbing;
    was_scrubbed = std::exchange(card.scrubbed, false);
    last_user = std::exchange(card.last_user, std::nullopt);
    if (!card.holds(image)) card.image.reset();
    if (!card.image) card.ordered = false;
    card.slots.clear();
  });

  const Instant start = now();
  const CardSettings limits = settings();
  WipeImages::Wipe way;
  if (wipe == Wipe::yes) {
    way = context_.wipe_images.plan(context_.store.card(index_).value_or(Card()), &image);
  }
  Result<> done = wipe_through(way.plan.images).and_then([&] { return load(image, wipe); });
  const auto reading = read();

  update([&](NodeState& state, Card& card) {
    card.activity = fpga::Activity::idle;
    card.image = done ? std::optional(image) : std::nullopt;
    record_reading(state, card, reading, limits);
    if (!done) {
      ++state.counters.failed_loads;
      return;
    }
    if (wipe == Wipe::no) {
      card.scrubbed = was_scrubbed;
      card.last_user = last_user;
    } else if (way.outlook.obstacle.empty()) {
      card.scrubbed = true;
      card.wiped = way.plan.reached;
      ++card.scrubs;
    }
    if (!image.firmware.name.empty()) state.prove(image.digest);
    if (purpose != Purpose::load) return;
    ++card.loads;
    state.usage.count_load(card, image, wall_now());
    state.counters.load_times.observe(std::chrono::round<Duration>(now() - start));
    state.note({.kind = "load",
                .card = index_,
                .job = card.lease ? std::optional(card.lease->job) : std::nullopt,
                .message = fmt::format("loaded {} in {:.1f} s", image.label(),
                                       std::chrono::duration<double>(now() - start).count())});
  });
  return done;
}

Result<> CardWorker::load(const fpga::Image& image, Wipe wipe) {
  const Duration timeout = settings().load_timeout;
  Result<> done = context_.driver.load(address_, image.path, wipe, now() + timeout);
  if (!done && done.error().kind == ErrorKind::timeout) {
    done.error().message = fmt::format("the card hung for {}", format_duration(timeout));
  }
  TRY(done);
  const std::string uuid = TRY(read()).uuid;
  if (uuid == image.uuid) return {};
  return fail(R"(the card reads back UUID "{}" instead of {})", uuid, image.uuid);
}

Result<> CardWorker::wipe_through(const std::vector<fpga::Image>& images) {
  for (const fpga::Image& listed : images) {
    const std::string subject = "the wipe through " + listed.label();
    Result<fpga::Image> image = listed;
    if (!listed.digest.empty())
      image = context_.cache.obtain(listed.digest, now() + settings().load_timeout);
    TRY(about(subject, load(TRY(about(subject, image)), Wipe::yes)));
  }
  return {};
}

// The card's own firmware if possible, so that the next job that wants it needs no load. A private
// one stays only while nobody else waits for the card.
Result<fpga::Image> CardWorker::scrub_image(const Card& card) {
  const bool may_stay = card.image && !(card.image->is_private && card.lease);
  if (may_stay && context_.cache.find(card.image->digest)) return *card.image;
  if (auto image = known_good(card.shell)) return *image;
  for (const CatalogEntry& entry : context_.catalog.entries()) {
    if (!card.shell.runs(entry.platform) || !entry.limits.open()) continue;
    fpga::Image image = TRY(context_.cache.obtain(entry.digest, now() + settings().load_timeout));
    image.firmware = entry.firmware;
    return image;
  }
  return fail(
      "cannot clear the card of its last user's data without an image for {}; an administrator "
      "must add a firmware or set cards.reference_images",
      card.shell.name);
}

}  // namespace davit::agent
