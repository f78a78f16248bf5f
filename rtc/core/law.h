#pragma once

#include "rtc/core/fold.h"

namespace davit::rtc {

// The end of the control law, and the only code that makes a command. Whatever it is given, a
// command is finite, in range, and at most a slew from the one before. It allocates only when made.
class Law {
 public:
  explicit Law(const Model& model);

  // Does all that needs no pixel, and returns m, the mirror's shape during the next frame. `held`
  // says that frames were missed, so that the mirror has stood at the last command.
  std::span<const float> prepare(const Terms& terms, double gain, bool held = false);
  // Makes the command from the engines' sums. If one is not finite it changes nothing, and fails.
  bool close(std::span<const float> sums);
  // With the loop open: makes a command that is one step nearer to `target`, which must be finite.
  void approach(std::span<const float> target);
  void relax() { approach(mirror_.safe); }
  // Takes over a mirror that somebody else has driven there.
  void assume(std::span<const float> command);

  std::span<const float> command() const { return command_; }
  bool safe() const { return command_ == mirror_.safe; }
  // The share of the working actuators that stand at the end of their range.
  double saturation() const;

 private:
  Mirror mirror_;
  double delay_;
  double gain_ = 0;
  // The state is an integrator, so it is kept in double. It is the clipped command.
  std::vector<double> last_, before_last_;
  std::vector<double> base_, lowest_, highest_;
  std::vector<float> shape_, command_;
};

}  // namespace davit::rtc
