// The paper's e = R (M - D m) is R M + m - E m, with E = I + R D. E is square in the actuators, and
// its term needs no pixel. This turns R and D into that form. An integrator has no E.
#pragma once

#include "rtc/core/interaction.h"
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

// Copies share the two matrices.
struct Folded {
  // With matrices of zeros.
  Folded(const Plan& plan, Precision precision, LawKind law = LawKind::pseudo_open_loop);
  Folded(const Plan& plan, Packed r, Packed e, LawKind law);

  // Both matrices are, or neither.
  bool compressed() const { return reconstructor.compressed(); }
  std::size_t bytes() const { return reconstructor.bytes() + feedback.bytes(); }
  // R W slopes - E shape, by actuators and in double. Both inputs are by the plan's columns.
  std::vector<double> times(std::span<const double> slopes, std::span<const double> shape) const;

  Packed reconstructor;  // R W, with the plan's columns. It has a stage for each block.
  Packed feedback;       // The plan's columns of -E, without the diagonal. It has one stage.
  std::vector<int> actuator_of;  // By the matrices' rows. Only compression changes their order.
  Terms terms;
  Calibration calibration;  // It is swapped together with the matrices.
};

// The columns of E that the plan's rank multiplies.
inline int feedback_columns(const Plan& plan, LawKind law) {
  return law == LawKind::integrator ? 0 : plan.feedback.size();
}

// c += a b, for row-major a (m x k), b (k x n) and c (m x n).
using Product = void (*)(int m, int n, int k, const double* a, const double* b, double* c);
void plain_product(int m, int n, int k, const double* a, const double* b, double* c);

// Adds what `slopes` give to the diagonal of R D, and returns the sum of that.
double add_diagonal(const Matrices& matrices, Range slopes, std::vector<double>& diagonal);

// The matrices must have passed `check_matrices`.
Folded fold(const Model& model, const Plan& plan, const Matrices& matrices, Precision precision,
            Product product = plain_product, int threads = 1);

}  // namespace davit::rtc
