// How a card's worker loads, wipes and flashes it.
#include "agent/fpga/card_worker.h"
#include "fpga/allocation.h"

namespace davit::agent {

using fpga::Card;
using fpga::Lease;
using fpga::Wipe;

// A card goes to a user only if that user was its last, or if it has been wiped since.
Result<> CardWorker::prepare_card(const Card& card, const Lease& lease) {
  if (!lease.image) return card.bare_for(lease) ? Result<>() : scrub(card);
  const bool clean = card.clean_for(lease);
  if (!card.holds(*lease.image)) {
    TRY(load_or_blame(card, *lease.image, clean ? Wipe::no : Wipe::yes, Purpose::load));
  } else if (!clean) {
    TRY(load_or_blame(card, *lease.image, Wipe::yes, Purpose::scrub));
  }
  return fill_slots(lease);
}

Result<> CardWorker::fill_slots(const Lease& lease) {
  const fpga::Slots held = context_.store.card(index_).value_or(Card()).slots;
  for (const auto& planned : fpga::plan_slots(lease.contents, lease.modules, held)) {
    const std::string& name = planned.first;
    fpga::Slot slot = planned.second;
    const std::string subject =
        fmt::format("cannot load module {} into slot {}", slot.module, name);
    const Instant deadline = context_.clock.now() + settings().load_timeout;
    const fpga::Image partial =
        TRY(about(subject, context_.cache.obtain(slot.digest, deadline, pins_)));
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

Result<> CardWorker::reprogram(const Card& card, const FirmwareId& firmware,
                               const std::string& digest) {
  fpga::Image image = TRY(context_.cache.find(digest, pins_));
  image.firmware = firmware;
  image.is_private = !context_.catalog.public_digests().contains(digest);
  return load_or_blame(card, image, card.scrubbed ? Wipe::no : Wipe::yes, Purpose::load);
}

Result<> CardWorker::flash(const std::string& shell) {
  update([](NodeState&, Card& card) { card.activity = fpga::Activity::programming; });
  const Result<> done =
      context_.driver.flash(address_, shell, context_.clock.now() + settings().flash_timeout);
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

  const Instant start = context_.clock.now();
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
    record_reading(state, card, reading, limits, context_.clock);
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
    state.usage.count_load(card, image, context_.clock.wall_now());
    state.counters.load_times.observe(std::chrono::round<Duration>(context_.clock.now() - start));
    state.note({.kind = "load",
                .card = index_,
                .job = card.lease ? std::optional(card.lease->job) : std::nullopt,
                .message = fmt::format(
                    "loaded {} in {:.1f} s", image.label(),
                    std::chrono::duration<double>(context_.clock.now() - start).count())});
  });
  return done;
}

Result<> CardWorker::load(const fpga::Image& image, Wipe wipe) {
  const Duration timeout = settings().load_timeout;
  Result<> done = context_.driver.load(address_, image.path, wipe, context_.clock.now() + timeout);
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
      image = context_.cache.obtain(listed.digest, context_.clock.now() + settings().load_timeout,
                                    pins_);
    TRY(about(subject, load(TRY(about(subject, image)), Wipe::yes)));
  }
  return {};
}

// The card's own firmware if possible, so that the next job that wants it needs no load. A private
// one stays only while nobody else waits for the card.
Result<fpga::Image> CardWorker::scrub_image(const Card& card) {
  const bool may_stay = card.image && !(card.image->is_private && card.lease);
  if (may_stay && context_.cache.find(card.image->digest, pins_)) return *card.image;
  if (auto image = known_good(card.shell)) return *image;
  for (const CatalogEntry& entry : context_.catalog.entries()) {
    if (!card.shell.runs(entry.platform) || !entry.limits.open() || entry.trial == Trial::failed ||
        !entry.lost.empty()) {
      continue;
    }
    fpga::Image image = TRY(
        context_.cache.obtain(entry.digest, context_.clock.now() + settings().load_timeout, pins_));
    image.firmware = entry.firmware;
    return image;
  }
  return fail(
      "cannot clear the card of its last user's data without an image for {}; an administrator "
      "must add a firmware or set cards.reference_images",
      card.shell.name);
}

}  // namespace davit::agent
