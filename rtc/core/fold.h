// The paper's e = R (M - D m) is R M + m - E m, with E = I + R D. E is square in the actuators, and
// its term needs no pixel. This turns R and D into that form.
#pragma once

#include "rtc/core/arithmetic.h"
#include "rtc/core/buffer.h"
#include "rtc/core/plan.h"

namespace davit::rtc {

// Laid out as [panel][column][row in the panel]. A true value is the stored one times its row's
// scale. Scales are powers of two, so the rounding does not depend on how ranks share a row.
struct Packed {
  Packed(Precision stored_as, int rows, int column_count);
  void set_row(int row, std::span<const double> exact);

  Precision precision;
  int columns;
  Buffer values;
  std::vector<float> scales;
};

// What the law applies itself, for all ranks.
struct Terms {
  std::vector<double> diagonal;  // Of E. These are its largest values, so they are never rounded.
  std::vector<double> bias;      // R times the registration's bias.
};

struct Folded {
  Folded(const Plan& plan, Precision precision);  // All zero.

  Packed reconstructor;  // R W, with the plan's columns.
  Packed feedback;       // The plan's columns of -E, without the diagonal.
  Terms terms;
};

// c += a b, for row-major a (m x k), b (k x n) and c (m x n).
using Product = void (*)(int m, int n, int k, const double* a, const double* b, double* c);
void plain_product(int m, int n, int k, const double* a, const double* b, double* c);

// Refuses a wrong shape, a value that is not finite, and a pair that would drive the mirror away.
Fault check_matrices(const Model& model, const Matrices& matrices);

// The matrices must have passed that check.
Folded fold(const Model& model, const Plan& plan, const Matrices& matrices, Precision precision,
            Product product = plain_product, int threads = 1);

}  // namespace davit::rtc
