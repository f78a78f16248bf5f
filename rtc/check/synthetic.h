// Made-up problems of any size, for checks and benchmarks. The same arguments give the same values.
#pragma once

#include "rtc/core/fold.h"

namespace davit::rtc {

struct Dimensions {
  int slopes = 0;  // Even.
  int actuators = 0;
  int sensors = 1;
  int pixels = 8;  // Along a subaperture's side.
  int blocks = 32;
  int grid = 0;  // Subapertures along a sensor's side. 0 for the least that holds a round pupil.
};

// The paper's ELT, with six cameras of 1600 x 1600 pixels.
inline constexpr Dimensions kElt{80000, 15000, 6, 16, 32, 100};

Model synthetic_model(const Dimensions& dimensions);
std::vector<float> synthetic_image(const Sensor& sensor, unsigned seed);
// R D is roughly -I.
Matrices synthetic_matrices(const Model& model, unsigned seed);
// The tiles of R are empty, dense, or of several ranks. No loop could be closed with it.
Matrices tiled_matrices(const Model& model, unsigned seed);
// Values without meaning, for timing at sizes that take minutes to fold.
Folded synthetic_folded(const Plan& plan, Precision precision);

}  // namespace davit::rtc
