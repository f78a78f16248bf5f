// The paper's e = R (M - D m) is R M + m - E m, with E = I + R D. E is square in the actuators, and
// its term needs no pixel. This turns R and D into that form. An integrator has no E.
#pragma once

#include "rtc/core/packed.h"
#include "rtc/core/plan.h"

namespace davit::rtc {

// What the law applies itself, for all ranks.
struct Terms {
  std::vector<double> diagonal;  // Of E. These are its largest values, so they are never rounded.
  std::vector<double> bias;      // R times the registration's bias.
  LawKind law = LawKind::pseudo_open_loop;
  double strength = 1;  // `strength_of` the matrices, if the law is an integrator.
};

struct Folded {
  // With matrices of zeros.
  Folded(const Plan& plan, Precision precision, LawKind law = LawKind::pseudo_open_loop);

  Packed reconstructor;  // R W, with the plan's columns.
  Packed feedback;       // The plan's columns of -E, without the diagonal.
  Terms terms;
  Calibration calibration;  // It is swapped together with the matrices.
};

// c += a b, for row-major a (m x k), b (k x n) and c (m x n).
using Product = void (*)(int m, int n, int k, const double* a, const double* b, double* c);
void plain_product(int m, int n, int k, const double* a, const double* b, double* c);

// Adds what `slopes` give to the diagonal of R D, and returns the sum of that.
double add_diagonal(const Matrices& matrices, Range slopes, std::vector<double>& diagonal);

// The matrices must have passed `check_matrices`.
Folded fold(const Model& model, const Plan& plan, const Matrices& matrices, Precision precision,
            Product product = plain_product, int threads = 1);

}  // namespace davit::rtc
