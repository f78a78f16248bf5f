#include "rtc/core/matrix_math.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "rtc/core/buffer.h"
#include "rtc/core/simd.h"

namespace davit::rtc {
namespace {

constexpr std::size_t kRun = 64;  // Values that are looked at without a branch between them.

DAVIT_INLINE std::uint32_t largest_size_bits(const float* run) {
  std::uint32_t most = 0;
  for (std::size_t i = 0; i < kRun; ++i)
    most = std::max(most, std::bit_cast<std::uint32_t>(run[i]) & 0x7fffffff);
  return most;
}

// Without their signs, floats are ordered as their bits are, with NaN last.
DAVIT_WIDEST std::size_t count_within(const float* values, std::size_t count, std::uint32_t bits) {
  std::size_t at = 0;
  while (at + kRun <= count && largest_size_bits(values + at) <= bits) at += kRun;
  while (at < count && (std::bit_cast<std::uint32_t>(values[at]) & 0x7fffffff) <= bits) ++at;
  return at;
}

// Memory gives more to several streams than to one.
constexpr int kRowsTogether = 8;

DAVIT_WIDEST void dot_rows(const float* const* rows, const double* x, int columns, double* out) {
  Doubles8 sums[kRowsTogether]{};
  int at = 0;
  for (; at + 8 <= columns; at += 8) {
    Doubles8 factors;
    std::memcpy(&factors, x + at, sizeof factors);
#pragma GCC unroll 8
    for (int i = 0; i < kRowsTogether; ++i) add_product(sums[i], rows[i] + at, factors);
  }
  double lanes[kRowsTogether][8];
  std::memcpy(lanes, sums, sizeof lanes);
  for (int i = 0; i < kRowsTogether; ++i) {
    out[i] = 0;
    for (const double lane : lanes[i]) out[i] += lane;
    for (int rest = at; rest < columns; ++rest) out[i] += rows[i][rest] * x[rest];
  }
}

// Three rounds of this transpose 8 x 8 values.
DAVIT_INLINE void interleave(const Floats8* from, Floats8* to) {
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    to[2 * i] = __builtin_shufflevector(from[i], from[i + 4], 0, 8, 1, 9, 2, 10, 3, 11);
    to[2 * i + 1] = __builtin_shufflevector(from[i], from[i + 4], 4, 12, 5, 13, 6, 14, 7, 15);
  }
}

// `columns` is a multiple of 8.
DAVIT_WIDEST void transpose_panel(const float* rows, std::size_t pitch, std::size_t columns,
                                  float* out) {
  constexpr std::size_t kStretch = 256;  // Its part of `out` stays in the nearest cache.
  for (std::size_t first = 0; first < columns; first += kStretch) {
    for (std::size_t top = 0; top < kPanelRows; top += 8) {
      for (std::size_t at = first; at < std::min(first + kStretch, columns); at += 8) {
        Floats8 one[8];
        Floats8 other[8];
#pragma GCC unroll 8
        for (std::size_t i = 0; i < 8; ++i) {
          __builtin_prefetch(rows + (top + i) * pitch + at + kStretch);
          std::memcpy(&one[i], rows + (top + i) * pitch + at, sizeof one[i]);
        }
        interleave(one, other);
        interleave(other, one);
        interleave(one, other);
#pragma GCC unroll 8
        for (std::size_t i = 0; i < 8; ++i)
          std::memcpy(out + (at + i) * kPanelRows + top, &other[i], sizeof other[i]);
      }
    }
  }
}

DAVIT_INLINE void add_entry(Doubles8* sums, const float* panel, SparseLines::Entry entry) {
  const double value = entry.value;
  const Doubles8 factor{value, value, value, value, value, value, value, value};
#pragma GCC unroll 4
  for (int i = 0; i < kPanelRows / 8; ++i)
    add_product(sums[i], panel + std::size_t(entry.index) * kPanelRows + 8 * i, factor);
}

DAVIT_WIDEST void negated_column(const float* panel, const SparseLines::Entry* entries,
                                 std::size_t count, float* out) {
  // Two sets of sums, so that no addition waits for the one before.
  Doubles8 even[kPanelRows / 8]{};
  Doubles8 odd[kPanelRows / 8]{};
  for (std::size_t at = 1; at < count; at += 2) {
    add_entry(even, panel, entries[at - 1]);
    add_entry(odd, panel, entries[at]);
  }
  if (count % 2 != 0) add_entry(even, panel, entries[count - 1]);
#pragma GCC unroll 4
  for (int i = 0; i < kPanelRows / 8; ++i) {
    const Floats8 sums = __builtin_convertvector(-(even[i] + odd[i]), Floats8);
    std::memcpy(out + 8 * i, &sums, sizeof sums);
  }
}

}  // namespace

Matrix reserve_matrix(int rows, int columns) {
  Matrix matrix;
  matrix.rows = rows;
  matrix.columns = columns;
  matrix.values.reserve(std::size_t(rows) * columns);
  advise_huge_pages(matrix.values.data(), matrix.values.capacity() * sizeof(float));
  return matrix;
}

std::size_t count_zeros(std::span<const float> values) {
  return count_within(values.data(), values.size(), 0);
}

std::size_t count_finite(std::span<const float> values) {
  constexpr auto kLargest = std::bit_cast<std::uint32_t>(std::numeric_limits<float>::max());
  return count_within(values.data(), values.size(), kLargest);
}

std::vector<double> matrix_times(const Matrix& matrix, std::span<const double> x) {
  std::vector<double> sums(matrix.rows + kRowsTogether);
  for (int first = 0; first < matrix.rows; first += kRowsTogether) {
    std::array<const float*, kRowsTogether> rows{};
    for (int i = 0; i < kRowsTogether; ++i) rows[i] = matrix[std::min(first + i, matrix.rows - 1)];
    dot_rows(rows.data(), x.first(matrix.columns).data(), matrix.columns, &sums[first]);
  }
  sums.resize(matrix.rows);
  return sums;
}

void copy_panel(const Matrix& matrix, int panel, float* out) {
  const int top = panel * kPanelRows;
  const int rows = std::min(kPanelRows, matrix.rows - top);
  const int whole = rows == kPanelRows ? matrix.columns / 8 * 8 : 0;
  transpose_panel(matrix[top], matrix.columns, whole, out);
  for (std::size_t column = whole; column < std::size_t(matrix.columns); ++column) {
    for (int row = 0; row < kPanelRows; ++row)
      out[column * kPanelRows + row] = row < rows ? matrix[top + row][column] : 0;
  }
}

void negated_product(const float* panel, const SparseLines& columns, float* out) {
  for (int column = 0; column + 1 < std::ssize(columns.starts); ++column, out += kPanelRows)
    negated_column(panel, columns[column].data(), columns[column].size(), out);
}

}  // namespace davit::rtc
