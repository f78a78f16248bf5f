#include "rtc/core/fold.h"

#include <algorithm>
#include <cmath>
#include <future>
#include <numeric>

#include <array>
#include "rtc/core/registration.h"

namespace davit::rtc {
namespace {

// The side of the pieces that are widened to double for one product.
constexpr int kPiece = 512;

void widen(const Matrix& matrix, Range rows, Range columns, std::vector<double>& out) {
  out.clear();
  for (int row = rows.first; row < rows.end; ++row) {
    out.insert(out.end(), matrix[row] + columns.first, matrix[row] + columns.end);
  }
}

// The values of D that are not zero, by rows, in the columns that a rank feeds back.
struct SparseRows {
  struct Entry {
    int column;
    float value;
  };
  std::vector<Entry> entries;
  std::vector<std::size_t> ends;
};

// Nothing if there are so many that BLAS is quicker.
std::optional<SparseRows> sparse_rows(const Matrix& matrix, Range columns) {
  const std::size_t most = std::size_t(matrix.rows) * columns.size() / 16;
  SparseRows sparse;
  for (int row = 0; row < matrix.rows; ++row) {
    for (int i = 0; i < columns.size(); ++i) {
      if (const float value = matrix[row][columns.first + i]; value != 0)
        sparse.entries.push_back({i, value});
    }
    if (sparse.entries.size() > most) return {};
    sparse.ends.push_back(sparse.entries.size());
  }
  return sparse;
}

// `rows` of R D, a few at a time, so that the innermost loop vectorises and its sums stay cached.
void sparse_product(const Matrix& left, Range rows, const SparseRows& right,
                    std::span<double> out) {
  constexpr int kAtOnce = 8;
  const std::size_t width = out.size() / rows.size();
  for (int first = 0; first < rows.size(); first += kAtOnce) {
    const int count = std::min(kAtOnce, rows.size() - first);
    std::vector<std::array<double, kAtOnce>> sums(width);
    const SparseRows::Entry* entry = right.entries.data();
    for (int slope = 0; slope < left.columns; ++slope) {
      std::array<double, kAtOnce> factors{};
      for (int i = 0; i < count; ++i) factors[i] = left[rows.first + first + i][slope];
      for (; entry != right.entries.data() + right.ends[slope]; ++entry) {
        auto& sum = sums[entry->column];
        for (int i = 0; i < kAtOnce; ++i) sum[i] += factors[i] * entry->value;
      }
    }
    for (int i = 0; i < count; ++i) {
      for (std::size_t column = 0; column < width; ++column)
        out[(first + i) * width + column] = sums[column][i];
    }
  }
}

void dense_product(const Matrices& matrices, Range rows, Range columns, Product product,
                   std::span<double> out) {
  const int slopes = matrices.interaction.rows;
  std::vector<double> left;
  std::vector<double> right;
  for (int first = 0; first < slopes; first += kPiece) {
    const Range inner{first, std::min(first + kPiece, slopes)};
    widen(matrices.reconstructor, rows, inner, left);
    widen(matrices.interaction, inner, columns, right);
    product(rows.size(), columns.size(), inner.size(), left.data(), right.data(), out.data());
  }
}

// E is a small difference of large sums, so it is made in double and from the unrounded R.
void fold_feedback(const Plan& plan, const Matrices& matrices,
                   const std::optional<SparseRows>& sparse, Range rows, Product product,
                   Packed& out) {
  const std::size_t width = out.columns;
  if (width == 0) return;
  std::vector<double> sums(rows.size() * width);
  if (sparse) {
    sparse_product(matrices.reconstructor, rows, *sparse, sums);
  } else {
    dense_product(matrices, rows, plan.feedback, product, sums);
  }
  for (double& sum : sums) sum = -sum;
  for (int row = std::max(rows.first, plan.feedback.first);
       row < std::min(rows.end, plan.feedback.end); ++row) {
    sums[(row - rows.first) * width + row - plan.feedback.first] = 0;
  }
  for (int first = rows.first; first < rows.end; first += kPanelRows) {
    const int count = std::min(kPanelRows, rows.end - first);
    out.set_panel(first / kPanelRows,
                  std::span(sums).subspan((first - rows.first) * width, count * width));
  }
}

void fold_reconstructor(const Plan& plan, const Registration& registration, const Matrix& matrix,
                        Range rows, Folded& out) {
  std::vector<double> registered(matrix.columns);
  std::vector<double> panel;
  const auto bias = registration.bias();
  for (int row = rows.first; row < rows.end; ++row) {
    registration.fold(matrix[row], registered);
    for (const int slope : plan.slope_of) panel.push_back(registered[slope]);
    out.terms.bias[row] = std::inner_product(bias.begin(), bias.end(), matrix[row], 0.0);
    if ((row + 1) % kPanelRows != 0 && row + 1 < rows.end) continue;
    out.reconstructor.set_panel(row / kPanelRows, panel);
    panel.clear();
  }
}

}  // namespace

Folded::Folded(const Plan& plan, Precision precision, LawKind law)
    : reconstructor(precision, plan.actuators, plan.columns()),
      feedback(precision, plan.actuators, law == LawKind::integrator ? 0 : plan.feedback.size()),
      terms{std::vector<double>(plan.actuators, 1), std::vector<double>(plan.actuators), law},
      calibration(plan.calibration) {}

void plain_product(int m, int n, int k, const double* a, const double* b, double* c) {
  for (std::ptrdiff_t i = 0; i < m; ++i) {
    for (std::ptrdiff_t j = 0; j < k; ++j) {
      for (int x = 0; x < n; ++x) c[i * n + x] += a[i * k + j] * b[j * n + x];
    }
  }
}

double add_diagonal(const Matrices& matrices, Range slopes, std::vector<double>& diagonal) {
  constexpr int kStrip = 64;  // So many rows of D stay in the cache while they are read downwards.
  double trace = 0;
  for (int first = slopes.first; first < slopes.end; first += kStrip) {
    const int end = std::min(first + kStrip, slopes.end);
    for (int i = 0; i < matrices.reconstructor.rows; ++i) {
      double sum = 0;
      for (int j = first; j < end; ++j) {
        sum += double{matrices.reconstructor[i][j]} * matrices.interaction[j][i];
      }
      diagonal[i] += sum;
      trace += sum;
    }
  }
  return trace;
}

Folded fold(const Model& model, const Plan& plan, const Matrices& matrices, Precision precision,
            Product product, int threads) {
  Folded folded(plan, precision, matrices.law);
  add_diagonal(matrices, {0, model.slopes()}, folded.terms.diagonal);
  const Registration registration(model);
  const auto sparse =
      folded.feedback.columns > 0 ? sparse_rows(matrices.interaction, plan.feedback) : std::nullopt;
  const auto work = [&](int worker) {
    for (int first = worker * kPiece; first < plan.actuators; first += threads * kPiece) {
      const Range rows{first, std::min(first + kPiece, plan.actuators)};
      fold_reconstructor(plan, registration, matrices.reconstructor, rows, folded);
      fold_feedback(plan, matrices, sparse, rows, product, folded.feedback);
    }
  };
  std::vector<std::future<void>> others;
  for (int worker = 1; worker < threads && worker * kPiece < plan.actuators; ++worker) {
    others.push_back(std::async(std::launch::async, work, worker));
  }
  work(0);
  for (auto& other : others) other.get();
  return folded;
}

}  // namespace davit::rtc
