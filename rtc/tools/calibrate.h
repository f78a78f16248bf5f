#pragma once

#include "rtc/io/setup.h"

namespace davit::rtc {

struct Pokes {
  double amplitude = 0;
  int settle = 3;         // Frames that are passed over after each move.
  int average = 4;        // Frames that are then averaged.
  bool hadamard = false;  // All actuators move at once, which gives far more signal.
};

struct Measurement {
  Matrix interaction;
  double noise = 0;  // The RMS error of its values, if it is known.
};

// Pushes and pulls each working actuator about the safe command, through the loop's own streams.
// However it ends, it leaves the mirror safe. It fails if it has measured only noise.
Result<Measurement> measure_interaction(const Setup& setup, const Pokes& pokes,
                                        const std::atomic<bool>& signalled);

}  // namespace davit::rtc
