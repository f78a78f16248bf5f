// The passes over whole matrices that checking and folding spend their time in.
#pragma once

#include "rtc/core/arithmetic.h"
#include "rtc/core/interaction.h"

namespace davit::rtc {

// A matrix with no values yet, but with room for them, on huge pages.
Matrix reserve_matrix(int rows, int columns);

// How many values in a row, from the first on, are zero, or are finite.
std::size_t count_zeros(std::span<const float> values);
std::size_t count_finite(std::span<const float> values);

std::vector<double> matrix_times(const Matrix& matrix, std::span<const double> x);

// One panel's rows as [column][row in the panel], with zeros below the matrix.
void copy_panel(const Matrix& matrix, int panel, float* out);

// Multiplies such panels by the columns of a sparse matrix. Only for fp32 are the sums in double:
// the other precisions round a thousand times more than a sum in float does.
class SparseProduct {
 public:
  SparseProduct(const SparseLines& columns, Precision precision);
  // As a panel again.
  void write_negated(const float* panel, float* out) const;

 private:
  bool in_double_;
  // By runs of the panel's columns that fit the L2 cache. In double there is only one, since the
  // runs are added up in float.
  std::vector<SparseLines> runs_;
};

}  // namespace davit::rtc
