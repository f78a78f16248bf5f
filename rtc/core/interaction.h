#pragma once

#include "rtc/core/model.h"

namespace davit::rtc {

// The values of a matrix that are not zero, line after line.
struct SparseLines {
  struct Entry {
    int index;
    float value;
  };
  std::span<const Entry> operator[](int line) const {
    return std::span(entries).first(starts[line + 1]).subspan(starts[line]);
  }

  std::vector<Entry> entries;
  std::vector<std::size_t> starts{0};
};

// D: slopes x actuators. While fifteen sixteenths of it are zeros, only the rest is kept.
class Interaction {
 public:
  Interaction() = default;
  // `add_row` must then give each row.
  Interaction(int rows, int columns) : rows_(rows), columns_(columns) {}
  Interaction(const Matrix& matrix);

  void add_row(std::span<const float> values);

  int rows() const { return rows_; }
  int columns() const { return columns_; }
  // Null if it is sparse.
  const Matrix* dense() const { return dense_ ? &*dense_ : nullptr; }
  // Of a sparse one: `columns`, with the rows as indices.
  SparseLines by_columns(Range columns) const;

  // Calls `visit(column, value)` in order. It may leave zeros out.
  template <class Visit>
  void visit_row(int row, const Visit& visit) const {
    if (dense_) {
      for (int column = 0; column < columns_; ++column) visit(column, (*dense_)[row][column]);
    } else {
      for (const auto [column, value] : sparse_[row]) visit(column, value);
    }
  }
  std::vector<double> times(std::span<const double> x) const;

 private:
  void make_dense();

  int rows_ = 0;
  int columns_ = 0;
  SparseLines sparse_;
  std::optional<Matrix> dense_;
};

struct Matrices {
  Matrix reconstructor;  // R: actuators x slopes.
  Interaction interaction;
  LawKind law = LawKind::pseudo_open_loop;
};

}  // namespace davit::rtc
