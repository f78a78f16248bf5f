#include "agent/fpga/card_discovery.h"

#include "agent/fpga/takeover.h"

namespace davit::agent {

CardKeeper::CardKeeper(Workshop workshop) : workshop_(workshop) {
  workshop_.ledger.listen([this](const std::vector<int>& changed) {
    const std::scoped_lock lock(mutex_);
    for (const int index : changed) {
      if (tenders_.contains(index)) tenders_[index]->wake();
    }
  });
}

CardKeeper::~CardKeeper() {
  worker_.stop();
  device_watch_.reset();
  // Tenders call the listener until they stop, so they must stop outside the lock.
  std::map<int, std::unique_ptr<Tender>> leaving;
  const std::scoped_lock lock(mutex_);
  leaving.swap(tenders_);
}

void CardKeeper::start() {
  update_list();
  device_watch_.emplace("/dev", [this] { rescan(); });
  worker_.start([this] {
    update_list();
    update_tenders();
    return workshop_.settings.get().cards.poll_interval;
  });
}

void CardKeeper::rescan() {
  worker_.wake();
  const std::scoped_lock lock(mutex_);
  for (const auto& [index, tender] : tenders_) tender->wake();
}

void CardKeeper::review_wipes() {
  for (const fpga::Card& card : workshop_.ledger.cards()) workshop_.wipe_images.review(card);
}

void CardKeeper::update_list() {
  const Settings settings = workshop_.settings.get();
  const auto& allow = settings.cards.allow;
  const auto allowed = [&](const fpga::PciAddress& card) {
    return !allow || contains(*allow, card);
  };
  const std::vector<fpga::Card> known = workshop_.ledger.cards();
  for (const fpga::PciAddress& address : workshop_.driver.discover()) {
    if (allowed(address) &&
        std::ranges::find(known, address, &fpga::Card::address) == known.end()) {
      add_card(address);
    }
  }
  for (const fpga::Card& card : known) {
    if (!settings.fixed.observe && card.custody == fpga::Custody::held)
      remember_access(settings.fixed.state_dir, card);
    if (allowed(card.address)) continue;
    workshop_.ledger.update_card(card.index, [&](NodeState& state, fpga::Card& record) {
      if (record.lease || record.activity != fpga::Activity::idle) return;
      state.note({.kind = "card_removed",
                  .card = card.index,
                  .message = card.address.text() + " is no longer in cards.allow"});
      std::erase_if(state.cards, [&](const auto& other) { return other.index == card.index; });
    });
  }
}

void CardKeeper::add_card(const fpga::PciAddress& address) {
  const Settings settings = workshop_.settings.get();
  const auto reading = workshop_.driver.read(address);
  if (!reading) return;
  const Path& state_dir = settings.fixed.state_dir;
  std::ignore = workshop_.ledger.update([&](NodeState& state) {
    int index = 0;
    while (state.find(index) != nullptr) ++index;
    fpga::Card found{.index = index,
                     .address = address,
                     .devices = reading->devices,
                     .management = reading->management,
                     .management_function = reading->management_function};
    // It changes hands together with the others.
    if (!state.cards.empty() && state.cards[0].custody != fpga::Custody::held) {
      found.custody = state.cards[0].custody;
      found.last_used = state.cards[0].last_used;
    }
    if (settings.fixed.observe) found.custody = fpga::Custody::observed;
    if (found.custody == fpga::Custody::held) remember_access(state_dir, found);
    fpga::Card& card = state.cards.emplace_back(std::move(found));
    // A node that has lost its state does not know its drains. The next directive sets this right.
    if (!settings.fixed.manager.empty())
      card.drain = "the manager has not said yet whether it is drained";
    state.note({.kind = "card_found",
                .card = index,
                .message = fmt::format("found {} with {}", address.text(), reading->shell.name)});
    record_reading(state, card, reading, settings.cards);
    std::ranges::sort(state.cards, {}, &fpga::Card::index);
  });
}

void CardKeeper::update_tenders() {
  const std::vector<fpga::Card> cards = workshop_.ledger.cards();
  std::vector<int> stuck;
  std::map<int, std::unique_ptr<Tender>> leaving;
  {
    const std::scoped_lock lock(mutex_);
    leaving.swap(tenders_);
    for (const fpga::Card& card : cards) {
      auto& tender = tenders_[card.index] = std::move(leaving[card.index]);
      if (!tender) tender = std::make_unique<Tender>(card.index, card.address, workshop_);
      if (tender->stuck()) stuck.push_back(card.index);
    }
  }
  for (const int index : stuck) {
    workshop_.ledger.update_card(index, [](NodeState& state, fpga::Card& card) {
      if (!card.in_use()) state.fault(card, "the card's driver does not answer");
    });
  }
}

}  // namespace davit::agent
