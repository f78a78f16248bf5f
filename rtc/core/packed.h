#pragma once

#include "rtc/core/arithmetic.h"
#include "rtc/core/buffer.h"
#include "rtc/core/model.h"

namespace davit::rtc {

// A matrix as the engines read it: [panel][column][row in the panel]. A true value is the stored
// one times its row's scale, and in int8 also times its strip's. Rows' scales are powers of two, so
// the rounding to fp16 does not depend on how ranks share a row.
struct Packed {
  Packed(Precision stored_as, int rows, int column_count);

  // `exact` has up to kPanelRows whole rows, one after another.
  void set_panel(int panel, std::span<const double> exact);
  // The product with x, slowly and in double.
  std::vector<double> times(std::span<const double> x) const;

  Precision precision;
  int columns;
  Buffer values;
  std::vector<float> scales;
  std::vector<float> strip_scales;  // [panel][column / kScaleColumns]. Only in int8.
};

}  // namespace davit::rtc
