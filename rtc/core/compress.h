// Tile low-rank compression of folded matrices. slabs.h describes the result.
#pragma once

#include "rtc/core/fold.h"
#include "rtc/core/neighbours.h"

namespace davit::rtc {

// E multiplies the whole shape of the mirror, and R only the small slopes that the loop leaves. So
// E gets this share of the error.
inline constexpr double kFeedbackErrorShare = 0.3;

// How many tiles have each form.
struct TileForms {
  long nothing = 0;
  long low_rank = 0;
  long dense = 0;
};

struct Compressed {
  Folded folded;
  TileForms forms;
};

// Gives each tile the form with which the whole is smallest within `error`: the RMS, over the rows,
// of a row's error divided by its length. The rounding of dense tiles comes on top of that.
// If that saves under a tenth of the bytes, the matrices stay dense, which runs faster.
//
// `exact` is dense and in fp32.
Compressed compress(const Folded& exact, const Neighbours& neighbours, Precision precision,
                    double error, int threads = 1);

}  // namespace davit::rtc
