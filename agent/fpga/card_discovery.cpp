#include "agent/fpga/card_discovery.h"

#include "agent/fpga/takeover.h"

namespace davit::agent {

CardDiscovery::CardDiscovery(CardContext context) : context_(context) {
  context_.store.listen([this](const std::vector<int>& changed) {
    const MutexLock lock(mutex_);
    for (const int index : changed) {
      if (card_workers_.contains(index)) card_workers_[index]->wake();
    }
  });
}

CardDiscovery::~CardDiscovery() {
  thread_.stop();
  device_watch_.reset();
  // Workers call the listener until they stop, so they must stop outside the lock.
  std::map<int, std::unique_ptr<CardWorker>> leaving;
  const MutexLock lock(mutex_);
  leaving.swap(card_workers_);
}

void CardDiscovery::start(Duration patience) {
  update_list(patience);
  device_watch_.emplace("/dev", [this] { rescan(); });
  thread_.start([this, patience] {
    update_list(patience);
    update_workers();
    return context_.settings.get().cards.poll_interval;
  });
}

void CardDiscovery::rescan() {
  thread_.wake();
  const MutexLock lock(mutex_);
  for (const auto& [index, card_worker] : card_workers_) card_worker->wake();
}

void CardDiscovery::review_wipes() {
  for (const fpga::Card& card : context_.store.cards()) context_.wipe_images.review(card);
}

void CardDiscovery::update_list(Duration patience) {
  const Settings settings = context_.settings.get();
  const auto& allow = settings.cards.allow;
  const auto allowed = [&](const fpga::PciAddress& card) {
    return !allow || contains(*allow, card);
  };
  const std::vector<fpga::Card> known = context_.store.cards();
  std::vector<fpga::PciAddress> fresh;
  for (const fpga::PciAddress& address : context_.driver.discover()) {
    if (allowed(address) &&
        std::ranges::find(known, address, &fpga::Card::address) == known.end()) {
      fresh.push_back(address);
    }
  }
  read_new_cards(fresh, patience);

  for (const fpga::Card& card : known) {
    if (!settings.fixed.observe && card.custody == fpga::TakeoverState::held)
      remember_access(settings.fixed.state_dir, card);
    if (allowed(card.address)) continue;
    context_.store.update_card(card.index, [&](NodeState& state, fpga::Card& record) {
      if (record.lease || record.activity != fpga::Activity::idle) return;
      state.note({.kind = "card_removed",
                  .card = card.index,
                  .message = card.address.text() + " is no longer in cards.allow"});
      std::erase_if(state.cards, [&](const auto& other) { return other.index == card.index; });
    });
  }
}

// Each on a thread of its own, since a driver can block for good. The order gives the indices.
void CardDiscovery::read_new_cards(const std::vector<fpga::PciAddress>& addresses,
                                   Duration patience) {
  std::set<std::string> begun_now;
  for (const fpga::PciAddress& address : addresses) {
    auto& reading = first_readings_[address.text()];
    if (reading.valid()) continue;
    reading =
        std::async(std::launch::async, [this, address] { return context_.driver.read(address); });
    begun_now.insert(address.text());
  }
  const Instant deadline = now() + patience;
  for (const fpga::PciAddress& address : addresses) {
    auto& pending = first_readings_[address.text()];
    const bool is_new = begun_now.contains(address.text());
    if (pending.wait_until(is_new ? deadline : now()) == std::future_status::ready) {
      if (const Result<fpga::Reading> reading = pending.get()) add_card(address, *reading);
    } else if (is_new) {
      log::warning("the driver of {} does not answer; the card is listed once it does",
                   address.text());
    }
  }
}

void CardDiscovery::add_card(const fpga::PciAddress& address, const fpga::Reading& reading) {
  const Settings settings = context_.settings.get();
  const Path& state_dir = settings.fixed.state_dir;
  std::ignore = context_.store.update([&](NodeState& state) {
    int index = 0;
    while (state.find(index) != nullptr) ++index;
    fpga::Card found{.index = index,
                     .address = address,
                     .devices = reading.devices,
                     .management = reading.management,
                     .management_function = reading.management_function};
    // It changes hands together with the others.
    if (!state.cards.empty() && state.cards[0].custody != fpga::TakeoverState::held) {
      found.custody = state.cards[0].custody;
      found.last_used = state.cards[0].last_used;
    }
    if (settings.fixed.observe) found.custody = fpga::TakeoverState::observed;
    if (found.custody == fpga::TakeoverState::held) remember_access(state_dir, found);
    fpga::Card& card = state.cards.emplace_back(std::move(found));
    // A node that has lost its state does not know its drains. The next directive sets this right.
    if (!settings.fixed.manager.empty())
      card.drain = "the manager has not said yet whether it is drained";
    state.note({.kind = "card_found",
                .card = index,
                .message = fmt::format("found {} with {}", address.text(), reading.shell.name)});
    record_reading(state, card, reading, settings.cards, context_.clock);
    std::ranges::sort(state.cards, {}, &fpga::Card::index);
  });
}

void CardDiscovery::update_workers() {
  const std::vector<fpga::Card> cards = context_.store.cards();
  std::vector<int> stuck;
  std::map<int, std::unique_ptr<CardWorker>> leaving;
  {
    const MutexLock lock(mutex_);
    leaving.swap(card_workers_);
    for (const fpga::Card& card : cards) {
      auto& card_worker = card_workers_[card.index] = std::move(leaving[card.index]);
      if (!card_worker) {
        card_worker = std::make_unique<CardWorker>(card.index, card.address, context_);
        card_worker->start();
      }
      if (card_worker->stuck()) stuck.push_back(card.index);
    }
  }
  for (const int index : stuck) {
    context_.store.update_card(index, [this](NodeState& state, fpga::Card& card) {
      if (!card.in_use())
        state.fault(card, "the card's driver does not answer", context_.clock.wall_now());
    });
  }
}

}  // namespace davit::agent
