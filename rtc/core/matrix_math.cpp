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

using Entry = SparseLines::Entry;

DAVIT_INLINE void add_entry(Doubles8 (&sums)[4], const float* panel, Entry entry) {
  const double value = entry.value;
  const Doubles8 factor{value, value, value, value, value, value, value, value};
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i)
    add_product(sums[i], panel + std::size_t(entry.index) * kPanelRows + 8 * i, factor);
}

DAVIT_INLINE void add_entry(Floats16 (&sums)[2], const float* panel, Entry entry) {
  const float* column = panel + std::size_t(entry.index) * kPanelRows;
  add_product(sums[0], column, entry.value);
  add_product(sums[1], column + 16, entry.value);
}

template <class Vector, class Number>
DAVIT_INLINE void subtract_column(const float* panel, std::span<const Entry> entries, float* out) {
  constexpr int kVectors = kPanelRows * sizeof(Number) / sizeof(Vector);
  // Several sets of sums, so that no addition waits for the one before.
  constexpr int kSets = 8 / kVectors;
  Vector sums[kSets][kVectors]{};
  const Entry* next = entries.data();
  for (std::size_t turn = entries.size() / kSets; turn > 0; --turn) {
    __builtin_prefetch(next + 1024);
#pragma GCC unroll 4
    for (int set = 0; set < kSets; ++set) add_entry(sums[set], panel, *next++);
  }
  for (const Entry entry : entries.last(entries.size() % kSets)) add_entry(sums[0], panel, entry);
  Number total[kPanelRows];
#pragma GCC unroll 4
  for (int i = 0; i < kVectors; ++i) {
    Vector sum = sums[0][i];
#pragma GCC unroll 4
    for (int set = 1; set < kSets; ++set) sum += sums[set][i];
    std::memcpy(total + i * (kPanelRows / kVectors), &sum, sizeof sum);
  }
  for (const Number sum : total) *out++ -= static_cast<float>(sum);
}

DAVIT_WIDEST void subtract_columns(const float* panel, const SparseLines& columns, bool in_double,
                                   float* out) {
  for (int column = 0; column + 1 < std::ssize(columns.starts); ++column, out += kPanelRows) {
    if (columns[column].empty()) continue;
    if (in_double) {
      subtract_column<Doubles8, double>(panel, columns[column], out);
    } else {
      subtract_column<Floats16, float>(panel, columns[column], out);
    }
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

SparseProduct::SparseProduct(const SparseLines& columns, Precision precision)
    : in_double_(precision == Precision::fp32) {
  const auto run_of = [&](Entry entry) { return in_double_ ? 0 : entry.index / 4096; };
  runs_.resize(1);
  for (const Entry entry : columns.entries)
    runs_.resize(std::max<std::size_t>(runs_.size(), run_of(entry) + 1));
  for (int column = 0; column + 1 < std::ssize(columns.starts); ++column) {
    for (const Entry entry : columns[column]) runs_[run_of(entry)].entries.push_back(entry);
    for (SparseLines& run : runs_) run.starts.push_back(run.entries.size());
  }
}

void SparseProduct::write_negated(const float* panel, float* out) const {
  std::fill_n(out, (runs_[0].starts.size() - 1) * kPanelRows, 0.0F);
  for (const SparseLines& run : runs_) subtract_columns(panel, run, in_double_, out);
}

}  // namespace davit::rtc
