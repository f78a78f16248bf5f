// When a card leaves service, and when it comes back.

#include "agent/fpga/card_worker.h"
#include "common/model/observing.h"
#include "fpga/formats/image_info.h"

namespace davit::agent {

using fpga::Card;
using fpga::Recovery;
using fpga::Wipe;

namespace {

// So that a card at the limit does not come and go.
constexpr int kCoolingDegrees = 10;

Recovery recovery_of(const Card& card, const Result<fpga::Reading>& reading) {
  // After a boot, the agent may be up before the card's driver.
  if (!reading)
    return !card.present && card.recovery == Recovery::wait ? Recovery::wait : Recovery::none;
  // A job's kernels are its own affair.
  if (card.hot || (card.in_use() && reading->recovery == Recovery::reset)) return Recovery::none;
  return reading->recovery;
}

void record_devices(NodeState& state, Card& card, const fpga::Reading& reading) {
  card.devices_gone = reading.devices.empty();
  if (!reading.devices.empty()) card.devices = reading.devices;
  if (!reading.management.empty()) {
    card.management = reading.management;
    card.management_function = reading.management_function;
  }
  // Two cards that are reset at once can come back with each other's numbers.
  for (Card& other : state.cards) {
    if (other.index == card.index || (other.present && !other.devices_gone)) continue;
    std::erase_if(other.devices, [&](auto& device) { return contains(reading.devices, device); });
  }
}

void record_shell(Card& card, const fpga::Reading& reading) {
  // Jobs should queue for what it runs in a moment, and not ask for another shell.
  const bool is_coming = card.recovery == Recovery::second_stage && card.fault.empty() &&
                         card.custody == fpga::TakeoverState::held;
  if (is_coming) {
    card.shell = reading.second_stages.at(0);
  } else if (!reading.shell.name.empty() &&
             (card.recovery != Recovery::wait || card.shell.name.empty())) {
    card.shell = reading.shell;
  }
  if (card.recovery == Recovery::wait) return;
  card.host_memory = reading.host_memory;
  card.second_stages.clear();
  for (const fpga::Shell& stage : reading.second_stages) card.second_stages.push_back(stage.name);
}

}  // namespace

void record_reading(NodeState& state, Card& card, const Result<fpga::Reading>& reading,
                    const CardSettings& settings, const Clock& clock) {
  card.sensors = reading ? reading->sensors : fpga::Sensors{};
  card.hot =
      card.sensors.celsius.value_or(0) >= settings.max_celsius - (card.hot ? kCoolingDegrees : 0);
  card.ready = reading && reading->trouble.empty() && !card.hot;
  card.recovery = recovery_of(card, reading);
  card.present = reading.has_value();
  const std::string& trouble = reading ? reading->trouble : reading.error().message;
  const bool recovers = card.recovery != Recovery::none;
  card.trouble = recovers ? trouble : "";
  // A job may reset its own card as often as it likes.
  card.recovering_since = recovers && !card.in_use()
                              ? std::optional(card.recovering_since.value_or(clock.now()))
                              : std::nullopt;
  card.blind = reading && reading->blind;
  card.uuid = reading && (card.image || !card.blind) ? reading->uuid : "";
  if (card.image && card.image->uuid != card.uuid) {
    card.image.reset();
    card.scrubbed = false;
  }
  if (reading) {
    record_shell(card, *reading);
    record_devices(state, card, *reading);
    std::erase_if(card.slots, [&](const auto& slot) {
      return !contains(reading->slot_uuids, slot.second.uuid);
    });
  }
  if (card.hot) {
    state.fault(card, fmt::format("the card has reached {} C", settings.max_celsius),
                clock.wall_now());
  } else if (!card.ready && (!card.in_use() || !reading)) {
    const bool overdue = card.recovery == Recovery::wait && card.recovering_since &&
                         clock.now() > *card.recovering_since + settings.load_timeout;
    if (!recovers || overdue) state.fault(card, trouble, clock.wall_now());
  }
}

void CardWorker::follow_unmanaged() {
  update([](NodeState&, Card& card) {
    // Its users reset it as they please, which is no sign of a bad card.
    card.fault_times.clear();
    if (card.ready && !card.flapping) card.fault.clear();
    if (card.custody == fpga::TakeoverState::observed && card.order) {
      card.last_order = {card.order->id, fmt::format("the card is {}", kOnlyObserved)};
    }
  });
}

// None of this is the card's fault, however often it happens, unless the remedy fails.
void CardWorker::recover(const Card& card) {
  if (yield_to_holder(card)) return;
  const bool resets = card.recovery == Recovery::reset;
  Result<> done = resets ? reset()
                         : about("its second stage does not load",
                                 context_.driver.load_second_stage(
                                     address_, context_.clock.now() + settings().load_timeout));
  observe();
  if (done && context_.store.card(index_).value_or(Card()).recovery == card.recovery) {
    done =
        fail("{}, and {} does not change that", card.trouble, resets ? "a reset" : "loading one");
  }
  if (!done) return fault(done.error().message);
  update([&](NodeState& state, Card& record) {
    state.note({.level = resets ? log::Level::warning : log::Level::info,
                .kind = resets ? "card_reset" : "second_stage",
                .card = index_,
                .message = resets ? "reset it, since " + card.trouble
                                  : "loaded the second stage " + record.shell.name});
  });
  next_recheck_ = context_.clock.now();
}

void CardWorker::recheck(const Card& card) {
  // Without such an image, all that can be checked is that the card says it is ready.
  const auto good = known_good(card.shell);
  if (!good || self_test(*good, /*reset_first=*/false)) clear_fault();
  next_recheck_ = context_.clock.now() + settings().recheck_interval;
}

Result<> CardWorker::load_or_blame(const Card& card, const fpga::Image& image, Wipe wipe,
                                   Purpose purpose) {
  // An image that has loaded before gets a second try, on a card that has just passed its test.
  const int tries = contains(context_.store.state().proven, image.digest) ? 2 : 1;
  Result<> loaded;
  bool card_is_sound = false;
  for (int attempt = 0; attempt < tries; ++attempt) {
    loaded = about("cannot load " + image.label(), program(image, wipe, purpose));
    if (loaded || (loaded.error().kind == ErrorKind::conflict && yield_to_holder(card)))
      return loaded;
    card_is_sound = false;
    const auto now_recorded = context_.store.card(index_);
    const auto good = known_good(card.shell);
    if (!good || !now_recorded || !now_recorded->present) break;
    if (const auto test = self_test(*good, loaded.error().kind == ErrorKind::timeout); !test) {
      fault(fmt::format("{}; {}", loaded.error().message, test.error().message));
      break;
    }
    card_is_sound = true;
  }
  update([&](NodeState& state, Card& record) {
    if (record.present)
      state.note_failed_load(record, image, loaded.error().message, card_is_sound);
  });
  return loaded;
}

Result<> CardWorker::self_test(const fpga::Image& known_good, bool reset_first) {
  if (!reset_first && program(known_good, Wipe::yes, Purpose::scrub)) return {};
  TRY(reset());
  return about("a known-good image does not load", program(known_good, Wipe::yes, Purpose::scrub));
}

Result<> CardWorker::reset() {
  update([](NodeState&, Card& card) {
    card.image.reset();
    card.scrubbed = false;
  });
  const Duration timeout = settings().load_timeout;
  const Result<> done = context_.driver.reset(address_, context_.clock.now() + timeout);
  if (!done && done.error().kind == ErrorKind::timeout) {
    return fail(ErrorKind::timeout, "a reset hung for {}", format_duration(timeout));
  }
  if (done) observe();
  return about("a reset failed", done);
}

std::optional<fpga::Image> CardWorker::known_good(const fpga::Shell& shell) {
  for (const std::string& pattern : settings().reference_images) {
    for (const Path& path : expand_glob(pattern)) {
      const auto image = fpga::read_image(path);
      if (image && !image->partial && shell.runs(image->platform)) {
        return fpga::Image{.uuid = image->uuid, .platform = image->platform, .path = path};
      }
    }
  }
  const Strings proven = context_.store.state().proven;
  for (const CatalogEntry& entry : context_.catalog.entries()) {
    if ((!contains(proven, entry.digest) && entry.trial != Trial::passed) ||
        !shell.runs(entry.platform) || !entry.limits.open())
      continue;
    if (auto image = context_.cache.find(entry.digest, pins_)) {
      image->firmware = entry.firmware;
      return *image;
    }
  }
  return std::nullopt;
}

void CardWorker::fault(const std::string& cause) {
  next_recheck_ = context_.clock.now() + settings().recheck_interval;
  update(
      [&](NodeState& state, Card& card) { state.fault(card, cause, context_.clock.wall_now()); });
}

void CardWorker::clear_fault() {
  const CardSettings limits = settings();
  update([&](NodeState& state, Card& card) {
    if (card.fault.empty() || !card.ready || card.flapping) return;
    std::erase_if(card.fault_times, [&](WallTime time) {
      return time < context_.clock.wall_now() - limits.flap_window;
    });
    card.flapping = std::ssize(card.fault_times) >= limits.flap_limit;
    if (card.flapping) {
      state.note(
          {.level = log::Level::error,
           .kind = "card_flapping",
           .card = index_,
           .message = fmt::format("failed {} within {}", counted(card.fault_times.size(), "time"),
                                  format_duration(limits.flap_window))});
      return;
    }
    card.fault.clear();
    state.note({.kind = "card_back", .card = index_, .message = "passed its check"});
  });
}

}  // namespace davit::agent
