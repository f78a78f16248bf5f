#pragma once

#include "rtc/core/fold.h"

namespace davit::rtc {

// The end of the control law, and the only code that makes a command. Whatever it is given, a
// command is finite, in range, and at most a slew from the one before. It allocates only when made.
class Law {
 public:
  explicit Law(const Model& model);

  // Does all that needs no pixel, and returns m: the mirror's shape during the next frame, from the
  // safe command. `held` says that a frame was missed, which has given the mirror more time.
  std::span<const float> prepare(const Terms& terms, double gain, bool held = false);
  // Makes the command from the engines' sums. If one is not finite it changes nothing, and fails.
  bool close(std::span<const float> sums);
  // For a frame that is no measurement: the command stays.
  void hold();
  // With the loop open: makes a command that is one step nearer to `target`, which must be finite.
  void approach(std::span<const float> target);
  void relax() { approach(mirror_.safe); }
  // Takes over a mirror that somebody else has driven there.
  void assume(std::span<const float> command);

  std::span<const float> command() const { return command_; }
  // Of the last `prepare`: m, and then m if `held`.
  std::span<const float> shapes() const { return shapes_; }
  bool safe() const { return command_ == mirror_.safe; }
  // The share of the working actuators that stand at the end of their range.
  double saturation() const;

 private:
  // Writes m for that delay into the shapes, from `first` on.
  void find_shape(double delay, std::size_t first);
  // Makes room for a new command in `past_[0]`.
  void shift();

  Mirror mirror_;
  double delay_;
  double open_loop_leak_, integrator_leak_;
  double gain_ = 0;
  bool held_ = false;
  // The clipped commands, newest first. They are integrated, so they are kept in double.
  std::vector<std::vector<double>> past_;
  std::vector<double> base_, lowest_, highest_;
  std::vector<double> exact_shapes_;
  std::vector<double> slews_;  // 0 for a dead actuator.
  std::vector<float> shapes_, command_;
};

}  // namespace davit::rtc
