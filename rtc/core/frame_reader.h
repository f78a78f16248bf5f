#pragma once

#include <array>

#include "rtc/core/engine.h"

namespace davit::rtc {

// Watches the rings, chooses the frame to work on, and keeps an engine fed with its blocks.
//
// The choice is the newest whole frame, or else the newest with a block. So a frame that has lost a
// packet gives way as soon as the next one starts, and a stray number holds nothing up.
class FrameReader {
 public:
  // Gives m for the frame to come; `held` if it does not follow the last one.
  using Shape = std::function<std::span<const float>(bool held)>;
  enum class Step { idle, worked, whole, failed };

  // What the rings hold now is old, and is passed over.
  FrameReader(const Plan& plan, std::vector<Ring> rings, Engine& engine, Shape shape);

  // Starts on the frame after `last`. Without one, any number will do.
  void expect(std::optional<FrameNumber> last, int bank);
  // After `whole`, the engine has the results of `frame()`. Each frame is whole once an `expect`.
  Step poll();

  FrameNumber frame() const { return *frame_; }
  bool busy() const { return frame_.has_value(); }
  // When its last rows came.
  Nanoseconds arrival() const { return arrival_; }

 private:
  struct Candidate {
    FrameNumber frame = 0;
    int blocks = 0;
  };
  Candidate look(int slot);
  Candidate choose();
  void begin(bool held);

  const Plan& plan_;
  std::vector<Ring> rings_;
  Engine& engine_;
  Shape shape_;

  std::vector<int> rows_;
  std::array<std::optional<FrameNumber>, Ring::kSlots> spent_;
  std::optional<FrameNumber> last_, frame_;
  int bank_ = 0;
  int blocks_ = 0;
  bool held_ = false;
  Nanoseconds arrival_{};
};

}  // namespace davit::rtc
