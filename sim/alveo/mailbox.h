#pragma once

#include <deque>
#include <functional>

#include "sim/alveo/registers.h"

namespace davit::sim::alveo {

// One end of the two crossed FIFOs through which xocl and xclmgmt talk.
class Mailbox : public Registers {
 public:
  explicit Mailbox(std::function<void()> interrupt) : interrupt_(std::move(interrupt)) {}

  static void connect(Mailbox& one, Mailbox& other) {
    one.peer_ = &other;
    other.peer_ = &one;
  }

  std::uint32_t read(std::uint32_t offset) override {
    if (offset == kStatus) {
      const std::size_t unsent = peer_->incoming_.size();
      return (incoming_.empty() ? 1 : 0) | (unsent >= kDepth ? 2 : 0) |
             (unsent <= at(kSendThreshold) ? 4 : 0) |
             (incoming_.size() > at(kReceiveThreshold) ? 8 : 0);
    }
    if (offset != kReceive || incoming_.empty()) return at(offset);
    const std::uint32_t word = incoming_.front();
    incoming_.pop_front();
    if (incoming_.size() == peer_->at(kSendThreshold)) peer_->signal(kSent);
    return word;
  }

  void write(std::uint32_t offset, std::uint32_t value) override {
    if (offset == kSend && peer_->incoming_.size() < kDepth) {
      peer_->incoming_.push_back(value);
      if (peer_->incoming_.size() == peer_->at(kReceiveThreshold) + 1) peer_->signal(kReceived);
    }
    if (offset == kControl && (value & 1) != 0) peer_->incoming_.clear();
    if (offset == kControl && (value & 2) != 0) incoming_.clear();
    if (offset == kEvents) at(offset) &= ~value;
    if (offset == kSendThreshold || offset == kReceiveThreshold || offset == kEventsWanted) {
      at(offset) = value;
    }
  }

 private:
  void signal(std::uint32_t event) {
    at(kEvents) |= event;
    if ((at(kEventsWanted) & event) != 0) interrupt_();
  }

  static constexpr std::size_t kDepth = 16;
  static constexpr std::uint32_t kSend = 0x00;
  static constexpr std::uint32_t kReceive = 0x08;
  static constexpr std::uint32_t kStatus = 0x10;
  static constexpr std::uint32_t kSendThreshold = 0x18;
  static constexpr std::uint32_t kReceiveThreshold = 0x1c;
  static constexpr std::uint32_t kEvents = 0x20;
  static constexpr std::uint32_t kEventsWanted = 0x24;
  static constexpr std::uint32_t kControl = 0x2c;
  static constexpr std::uint32_t kSent = 1;
  static constexpr std::uint32_t kReceived = 2;

  std::function<void()> interrupt_;
  std::deque<std::uint32_t> incoming_;
  Mailbox* peer_ = nullptr;
};

}  // namespace davit::sim::alveo
