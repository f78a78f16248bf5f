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

// Such a panel times each of the sparse `columns`, negated, as a panel again. Sums are in double.
void negated_product(const float* panel, const SparseLines& columns, float* out);

}  // namespace davit::rtc
