#include "rtc/core/interaction.h"

#include <algorithm>
#include <numeric>

#include "rtc/core/matrix_math.h"

namespace davit::rtc {

Interaction::Interaction(const Matrix& matrix) : Interaction(matrix.rows, matrix.columns) {
  for (int row = 0; row < rows_; ++row) add_row({matrix[row], std::size_t(columns_)});
}

void Interaction::add_row(std::span<const float> values) {
  if (dense_) {
    dense_->values.insert(dense_->values.end(), values.begin(), values.end());
    return;
  }
  for (std::size_t at = 0; (at += count_zeros(values.subspan(at))) < values.size();) {
    for (; at < values.size() && values[at] != 0; ++at)
      sparse_.entries.push_back({static_cast<int>(at), values[at]});
  }
  sparse_.starts.push_back(sparse_.entries.size());
  // From here on, BLAS makes R D more quickly.
  if (sparse_.entries.size() > std::size_t(rows_) * columns_ / 16) make_dense();
}

void Interaction::make_dense() {
  const auto known = static_cast<int>(sparse_.starts.size() - 1);
  Matrix matrix = reserve_matrix(rows_, columns_);
  matrix.values.resize(std::size_t(known) * columns_);
  for (int row = 0; row < known; ++row)
    visit_row(row, [&](int column, float value) { matrix[row][column] = value; });
  dense_ = std::move(matrix);
  sparse_ = {};
}

SparseLines Interaction::by_columns(Range columns) const {
  const auto visit_own = [&](const auto& visit) {
    for (int row = 0; row < rows_; ++row) {
      for (const auto [column, value] : sparse_[row]) {
        if (column >= columns.first && column < columns.end)
          visit(column - columns.first, SparseLines::Entry{row, value});
      }
    }
  };
  SparseLines lines;
  lines.starts.resize(columns.size() + 1);
  visit_own([&](int line, SparseLines::Entry) { ++lines.starts[line + 1]; });
  std::partial_sum(lines.starts.begin(), lines.starts.end(), lines.starts.begin());
  lines.entries.resize(lines.starts.back());
  std::vector<std::size_t> next = lines.starts;
  visit_own([&](int line, SparseLines::Entry entry) { lines.entries[next[line]++] = entry; });
  return lines;
}

std::vector<double> Interaction::times(std::span<const double> x) const {
  if (dense_) return matrix_times(*dense_, x);
  std::vector<double> sums(rows_);
  for (int row = 0; row < rows_; ++row) {
    double sum = 0;
    for (const auto [column, value] : sparse_[row]) sum += value * x[column];
    sums[row] = sum;
  }
  return sums;
}

}  // namespace davit::rtc
