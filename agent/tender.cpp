#include "agent/tender.h"

#include <csignal>

#include "fpga/allocation.h"
#include "fpga/holders.h"
#include "fpga/xclbin.h"

namespace davit::agent {

using fpga::Card;
using fpga::Lease;
using fpga::Wipe;

void record_reading(NodeState& state, Card& card, const Result<fpga::Reading>& reading) {
  card.present = reading.has_value();
  card.ready = reading && reading->trouble.empty();
  card.sensors = reading ? reading->sensors : fpga::Sensors{};
  card.uuid = reading ? reading->uuid : "";
  if (card.image && card.image->uuid != card.uuid) card.image.reset();
  if (!reading) {
    state.fault(card, reading.error().message);
    return;
  }
  if (!reading->shell.name.empty()) card.shell = reading->shell;
  if (!reading->devices.empty()) card.devices = reading->devices;
  // A job may reset its own card, which takes it offline for a while.
  if (!card.ready && !card.in_use()) state.fault(card, reading->trouble);
}

Tender::Tender(int index, fpga::PciAddress address, Workshop workshop)
    : index_(index), address_(std::move(address)), workshop_(workshop) {
  worker_.start([this] { return step(); });
}

bool Tender::stuck() const { return reading_since_.load() < now() - settings().load_timeout; }

Duration Tender::step() {
  observe();
  const CardSettings limits = settings();
  const auto card = workshop_.ledger.card(index_);
  if (!card) return limits.poll_interval;
  if (!card->ready) next_recheck_ = now();
  const fpga::ChoresDue due{.recheck = now() >= next_recheck_,
                            .scrub = now() >= scrub_paused_since_ + limits.scrub_delay &&
                                     wall_now() >= card->last_used + limits.scrub_delay};
  switch (next_chore(*card, due)) {
    case fpga::Chore::none:
      return limits.poll_interval;
    case fpga::Chore::evict_holders:
      return evict_holders(*card) ? 0ms : limits.poll_interval;
    case fpga::Chore::prepare_lease:
      prepare_lease(*card, card->lease.value());
      break;
    case fpga::Chore::run_order: {
      const Result<> done = run_order(*card, card->order.value());
      update([&](NodeState&, Card& record) {
        record.last_order = {card->order->id, done ? "" : done.error().message};
      });
      break;
    }
    case fpga::Chore::recheck:
      recheck(*card);
      break;
    case fpga::Chore::scrub:
      log::if_failed(about(fmt::format("card {}", index_), scrub(*card)));
      scrub_paused_since_ = now();
      break;
  }
  return 0ms;
}

Result<fpga::Reading> Tender::read() {
  reading_since_ = now();
  auto reading = workshop_.driver.read(address_);
  reading_since_ = Instant::max();
  return reading;
}

void Tender::observe() {
  const auto reading = read();
  update([&](NodeState& state, Card& card) { record_reading(state, card, reading); });
}

// A process that kept the card past its lease is killed, or any user could take a card out of
// service. Root's processes, and those that were there before Davit, are waited for.
bool Tender::evict_holders(const Card& card) {
  const auto search = [&] {
    auto found = fpga::find_holders(card.devices);
    // Root can open any card at any time, and monitoring does.
    if (card.last_user != uid_t{0}) std::erase_if(found, [](auto& h) { return h.user == 0; });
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
  });
  return holders.empty();
}

void Tender::prepare_lease(const Card& card, const Lease& lease) {
  const bool clean = card.clean_for(lease.user);
  Result<> done;
  if (!lease.image) {
    if (!clean) done = scrub(card);
  } else if (!card.holds(*lease.image)) {
    done = load_or_blame(card, *lease.image, clean ? Wipe::no : Wipe::yes, Purpose::load);
  } else if (!clean) {
    done = load_or_blame(card, *lease.image, Wipe::yes, Purpose::scrub);
  }
  update([&](NodeState&, Card& record) {
    if (!record.lease || record.lease->claim != lease.claim) return;
    record.lease->phase = done ? Lease::Phase::ready : Lease::Phase::failed;
    record.lease->error = done ? "" : done.error().message;
    // Two firmwares can share an image.
    if (done && lease.image) record.image = lease.image;
  });
}

Result<> Tender::run_order(const Card& card, const fpga::Order& order) {
  if (!card.present) return fail("{}", card.fault);
  if (order.kind == fpga::Order::Kind::reset) {
    const auto good = known_good(card.shell);
    const Result<> done = good ? self_test(*good, /*reset_first=*/true) : reset();
    if (!done) fault(done.error().message);
    TRY(done);
  } else {
    fpga::Image image = TRY(workshop_.cache.obtain(order.digest, now() + 1h));
    image.firmware = order.firmware;
    TRY(load_or_blame(card, image, card.scrubbed ? Wipe::no : Wipe::yes, Purpose::load));
  }
  clear_fault();
  return {};
}

void Tender::recheck(const Card& card) {
  // Without such an image the card can only have been missing, and it is back.
  const auto good = known_good(card.shell);
  if (!good || self_test(*good, /*reset_first=*/false)) clear_fault();
  next_recheck_ = now() + settings().recheck_interval;
}

Result<> Tender::scrub(const Card& card) {
  const fpga::Image image = TRY(scrub_image(card));
  return load_or_blame(card, image, Wipe::yes, Purpose::scrub);
}

Result<> Tender::load_or_blame(const Card& card, const fpga::Image& image, Wipe wipe,
                               Purpose purpose) {
  const std::string name = image.firmware.name.empty() ? image.path : image.firmware.text();
  // An image that has loaded before gets a second try, on a card that has just passed its test.
  const int tries = contains(workshop_.ledger.snapshot().proven, image.digest) ? 2 : 1;
  Result<> loaded;
  for (int attempt = 0; attempt < tries; ++attempt) {
    loaded = about("cannot load " + name, program(image, wipe, purpose));
    if (loaded) break;
    const auto now_recorded = workshop_.ledger.card(index_);
    const auto good = known_good(card.shell);
    if (!good || !now_recorded || !now_recorded->present) break;
    if (const auto test = self_test(*good, loaded.error().kind == ErrorKind::timeout); !test) {
      fault(fmt::format("{}; {}", loaded.error().message, test.error().message));
      break;
    }
  }
  return loaded;
}

Result<> Tender::self_test(const fpga::Image& known_good, bool reset_first) {
  if (!reset_first && program(known_good, Wipe::yes, Purpose::scrub)) return {};
  TRY(reset());
  return about("a known-good image does not load", program(known_good, Wipe::yes, Purpose::scrub));
}

Result<> Tender::program(const fpga::Image& image, Wipe wipe, Purpose purpose) {
  // Until the card has been read back nobody may trust it, even if the agent dies right now.
  bool was_scrubbed = false;
  std::optional<uid_t> last_user;
  update([&](NodeState&, Card& card) {
    card.activity = purpose == Purpose::load || card.lease ? fpga::Activity::programming
                                                           : fpga::Activity::scrubbing;
    was_scrubbed = std::exchange(card.scrubbed, false);
    last_user = std::exchange(card.last_user, std::nullopt);
    if (!card.holds(image)) card.image.reset();
  });

  const Instant start = now();
  const Duration timeout = settings().load_timeout;
  Result<> done = workshop_.driver.load(address_, image.path, wipe, start + timeout);
  if (!done && done.error().kind == ErrorKind::timeout) {
    done.error().message = fmt::format("the card hung for {}", format_duration(timeout));
  }
  const auto reading = read();
  if (done && !reading) done = fail(reading.error());
  if (done && reading->uuid != image.uuid) {
    done = fail(R"(the card reads back UUID "{}" instead of {})", reading->uuid, image.uuid);
  }

  update([&](NodeState& state, Card& card) {
    card.activity = fpga::Activity::idle;
    card.image = done ? std::optional(image) : std::nullopt;
    record_reading(state, card, reading);
    if (!done) return;
    card.scrubbed = wipe == Wipe::yes || was_scrubbed;
    if (wipe == Wipe::no) card.last_user = last_user;
    if (wipe == Wipe::yes) ++card.scrubs;
    if (!image.firmware.name.empty()) state.prove(image.digest);
    if (purpose != Purpose::load) return;
    ++card.loads;
    state.note({.kind = "load",
                .card = index_,
                .job = card.lease ? std::optional(card.lease->job) : std::nullopt,
                .message = fmt::format("loaded {} in {:.1f} s", image.firmware.text(),
                                       std::chrono::duration<double>(now() - start).count())});
  });
  return done;
}

Result<> Tender::reset() {
  update([](NodeState&, Card& card) { card.image.reset(); });
  const Duration timeout = settings().load_timeout;
  const Result<> done = workshop_.driver.reset(address_, now() + timeout);
  if (!done && done.error().kind == ErrorKind::timeout) {
    return fail(ErrorKind::timeout, "a reset hung for {}", format_duration(timeout));
  }
  return about("a reset failed", done);
}

std::optional<fpga::Image> Tender::known_good(const fpga::Shell& shell) {
  for (const std::string& pattern : settings().reference_images) {
    for (const Path& path : expand_glob(pattern)) {
      const auto xclbin = fpga::read_xclbin(path);
      if (xclbin && shell.runs(xclbin->platform)) {
        return fpga::Image{.uuid = xclbin->uuid, .platform = xclbin->platform, .path = path};
      }
    }
  }
  const Strings proven = workshop_.ledger.snapshot().proven;
  for (const CatalogEntry& entry : workshop_.catalog.entries()) {
    if (!contains(proven, entry.digest) || !shell.runs(entry.platform)) continue;
    if (auto image = workshop_.cache.find(entry.digest)) {
      image->firmware = entry.firmware;
      return *image;
    }
  }
  return std::nullopt;
}

// The card's own firmware if possible, so that the next job that wants it needs no load.
Result<fpga::Image> Tender::scrub_image(const Card& card) {
  if (card.image && workshop_.cache.find(card.image->digest)) return *card.image;
  if (auto image = known_good(card.shell)) return *image;
  for (const CatalogEntry& entry : workshop_.catalog.entries()) {
    if (!card.shell.runs(entry.platform)) continue;
    fpga::Image image = TRY(workshop_.cache.obtain(entry.digest, now() + settings().load_timeout));
    image.firmware = entry.firmware;
    return image;
  }
  return fail(
      "cannot clear the card of its last user's data without an image for {}; an administrator "
      "must add a firmware or set cards.reference_images",
      card.shell.name);
}

void Tender::fault(const std::string& cause) {
  next_recheck_ = now() + settings().recheck_interval;
  update([&](NodeState& state, Card& card) { state.fault(card, cause); });
}

void Tender::clear_fault() {
  update([&](NodeState& state, Card& card) {
    if (card.fault.empty() || !card.ready) return;
    card.fault.clear();
    state.note({.kind = "card_back", .card = index_, .message = "passed its check"});
  });
}

}  // namespace davit::agent
