// The ends of one rank's streams.
#pragma once

#include "rtc/core/engine.h"
#include "rtc/io/setup.h"

namespace davit::rtc {

class Inputs {
 public:
  static Result<Inputs> open(const Setup& setup, const Plan& plan, PacketCounts& counts,
                             Reader reader = Reader::cpu);

  std::vector<Ring> rings() const;
  void receive(std::optional<FrameNumber> last) const {
    for (const auto& receiver : receivers_) receiver->receive(last);
  }
  // As a Receiver's.
  bool intact() const;
  Result<> follow() const;

 private:
  std::vector<std::unique_ptr<Receiver>> receivers_;
};

// A stream of floats that are some of the values of an image. The others stay zero.
class MaskedSender {
 public:
  MaskedSender() = default;
  // With an empty `mask`, the image is a row of `count`.
  static Result<MaskedSender> open(const Endpoint& endpoint, const FitsArray& mask, int count,
                                   int packet_bytes);

  bool is_open() const { return sender_ != nullptr; }
  bool send(FrameNumber frame, std::span<const float> values, Origin origin);
  Result<> follow() const { return is_open() ? sender_->follow() : Result<>(); }

 private:
  std::unique_ptr<Sender> sender_;
  std::vector<int> places_;
  std::vector<float> image_;
  int rows_ = 1;
};

// Numbers commands and sends them.
class Output {
 public:
  static Result<Output> open(const Setup& setup);

  bool is_open() const { return sender_.is_open(); }
  bool send(std::span<const float> command, Origin origin);
  Result<> follow() const { return sender_.follow(); }

 private:
  MaskedSender sender_;
  FrameNumber number_ = 0;
};

// Streams of slopes and flux for whoever watches. The loop does not depend on them.
class Monitors {
 public:
  static Result<Monitors> open(const Setup& setup, const Plan& plan);

  void send(FrameNumber frame, const Engine& engine);
  Result<> follow() const;

 private:
  struct Pair {
    Range slopes;
    MaskedSender slopes_sender, flux_sender;
  };

  const Plan* plan_ = nullptr;
  std::vector<Pair> pairs_;  // By the plan's sensors. Empty if none has a stream.
  std::vector<float> slopes_, flux_;
};

}  // namespace davit::rtc
