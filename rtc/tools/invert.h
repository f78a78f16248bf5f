#pragma once

#include "common/result.h"
#include "rtc/core/model.h"

namespace davit::rtc {

// A response of up to so many times its noise is taken for none.
constexpr double kLeastSignalToNoise = 1.25;

// Tikhonov's inverse with the law's sign: R = -(D'D + (rcond s)^2 I)^-1 D', where s is the largest
// singular value of D.
//
// R leaves out the modes that the sensors do not see, such as piston: their measured slopes are
// noise, so an integrator would drive them to the end of the mirror's range. Those are the modes
// within `noise`, the RMS error of D's values, and unless `rcond` is given, piston and all that are
// too faint for any real aberration.
Result<Matrix> reconstructor_for(const Matrix& interaction, std::optional<double> rcond,
                                 double noise = 0);

}  // namespace davit::rtc
