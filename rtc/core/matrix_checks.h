// Refuses matrices that would not correct, or would drive the mirror away.
#pragma once

#include "rtc/core/fold.h"

namespace davit::rtc {

// Their shapes, that they are finite, their sign, and their strength for their law.
Fault check_matrices(const Model& model, const Matrices& matrices);
// The same in two parts. Where `folded` has all of E, that is read in place of the larger R.
Fault check_values(const Model& model, const Matrices& matrices);
Fault check_strength(const Matrices& matrices, const Folded* folded = nullptr);

// The share that one step at full gain takes out of the best corrected mode: the spectral radius of
// R D.
double strength_of(const Matrices& matrices);

// The gain at which the loop starts to oscillate. The pseudo-open-loop law has none.
double gain_limit(const Model& model, const Terms& terms);

// How much of a command the rounding of this rank's matrices feeds back in each frame: the spectral
// radius of dR D - dE. Near 1 the errors pile up.
double rounding_feedback(const Model& model, const Plan& plan, const Matrices& matrices,
                         const Folded& folded);
inline constexpr double kMostRoundingFeedback = 0.5;

}  // namespace davit::rtc
