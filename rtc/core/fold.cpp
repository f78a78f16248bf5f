#include "rtc/core/fold.h"

#include <algorithm>
#include <numeric>

#include "rtc/core/buffer.h"
#include "rtc/core/matrix_math.h"
#include "rtc/core/parallel.h"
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

// `rows` and `columns` of -R D.
Matrix dense_product(const Matrix& r, const Matrix& d, Range rows, Range columns, Product product) {
  std::vector<double> sums(std::size_t(rows.size()) * columns.size());
  std::vector<double> left;
  std::vector<double> right;
  for (int first = 0; first < d.rows; first += kPiece) {
    const Range inner{first, std::min(first + kPiece, d.rows)};
    widen(r, rows, inner, left);
    widen(d, inner, columns, right);
    product(rows.size(), columns.size(), inner.size(), left.data(), right.data(), sums.data());
  }
  Matrix negated(rows.size(), columns.size());
  std::ranges::transform(sums, negated.values.begin(),
                         [](double sum) { return static_cast<float>(-sum); });
  return negated;
}

// Folds one rank's matrices panel by panel, so that R is read from memory once. E is a small
// difference of large sums, so it is made from the unrounded R.
class PanelFolder {
 public:
  PanelFolder(const Model& model, const Plan& plan, const Matrices& matrices, Product product,
              Folded& out)
      : plan_(plan),
        matrices_(matrices),
        product_(product),
        out_(out),
        registration_(model),
        in_order_(out.feedback.columns) {
    std::iota(in_order_.begin(), in_order_.end(), 0);
    if (feeds_back() && matrices.interaction.dense() == nullptr)
      sparse_.emplace(matrices.interaction.by_columns(plan.feedback), out.feedback.precision);
  }

  int pieces() const { return (plan_.actuators + kPiece - 1) / kPiece; }

  void fold_pieces(Shard part) const {
    const Matrix& r = matrices_.reconstructor;
    const Buffer given(sizeof(float) * kPanelRows * r.columns);
    const Buffer registered(registration_.resamples() ? given.size() : 0);
    const Buffer feedback(sizeof(float) * kPanelRows * in_order_.size());
    for (int piece = part.index; piece < pieces(); piece += part.count) {
      const Range rows{piece * kPiece, std::min((piece + 1) * kPiece, plan_.actuators)};
      const Matrix dense =
          feeds_back() && !sparse_
              ? dense_product(r, *matrices_.interaction.dense(), rows, plan_.feedback, product_)
              : Matrix();
      for (int panel = rows.first / kPanelRows; panel < panels_for(rows.end); ++panel) {
        copy_panel(r, panel, given.as<float>());
        if (registration_.resamples())
          registration_.fold(given.as<float>(), registered.as<float>());
        const Buffer& folded = registration_.resamples() ? registered : given;
        out_.reconstructor.set_panel(panel, folded.as<float>(), plan_.slope_of);
        if (!feeds_back()) continue;
        if (sparse_) {
          sparse_->write_negated(given.as<float>(), feedback.as<float>());
        } else {
          copy_panel(dense, panel - rows.first / kPanelRows, feedback.as<float>());
        }
        set_feedback(panel, feedback.as<float>());
      }
    }
  }

  void fold_bias() const {
    if (registration_.resamples())
      out_.terms.bias = matrix_times(matrices_.reconstructor, registration_.bias());
  }

 private:
  bool feeds_back() const { return out_.feedback.columns > 0; }

  void set_feedback(int panel, float* values) const {
    for (int row = 0; row < kPanelRows; ++row) {
      const int column = panel * kPanelRows + row - plan_.feedback.first;
      if (column >= 0 && column < plan_.feedback.size()) values[column * kPanelRows + row] = 0;
    }
    out_.feedback.set_panel(panel, values, in_order_);
  }

  const Plan& plan_;
  const Matrices& matrices_;
  Product product_;
  Folded& out_;
  Registration registration_;
  std::vector<int> in_order_;
  std::optional<SparseProduct> sparse_;
};

}  // namespace

Folded::Folded(const Plan& plan, Precision precision, LawKind law)
    : Folded(plan, Packed({precision, plan.actuators, plan.columns()}),
             Packed({precision, plan.actuators, feedback_columns(plan, law)}), law) {}

Folded::Folded(const Plan& plan, Packed r, Packed e, LawKind law)
    : reconstructor(std::move(r)),
      feedback(std::move(e)),
      actuator_of(plan.actuators),
      terms{std::vector<double>(plan.actuators, 1), std::vector<double>(plan.actuators), law},
      calibration(plan.calibration) {
  std::iota(actuator_of.begin(), actuator_of.end(), 0);
}

std::vector<double> Folded::times(std::span<const double> slopes,
                                  std::span<const double> shape) const {
  const std::vector<double> measured = reconstructor.times(slopes);
  const std::vector<double> fed_back = feedback.times(shape);
  std::vector<double> sums(actuator_of.size());
  for (std::size_t row = 0; row < sums.size(); ++row)
    sums[actuator_of[row]] = measured[row] + fed_back[row];
  return sums;
}

void plain_product(int m, int n, int k, const double* a, const double* b, double* c) {
  for (std::ptrdiff_t i = 0; i < m; ++i) {
    for (std::ptrdiff_t j = 0; j < k; ++j) {
      for (int x = 0; x < n; ++x) c[i * n + x] += a[i * k + j] * b[j * n + x];
    }
  }
}

double add_diagonal(const Matrices& matrices, Range slopes, std::vector<double>& diagonal) {
  const Matrix& r = matrices.reconstructor;
  const double before = std::reduce(diagonal.begin(), diagonal.end());
  if (const Matrix* d = matrices.interaction.dense()) {
    constexpr int kStrip =
        64;  // So many rows of D stay in the cache while they are read downwards.
    for (int first = slopes.first; first < slopes.end; first += kStrip) {
      const int end = std::min(first + kStrip, slopes.end);
      for (int i = 0; i < r.rows; ++i) {
        double sum = 0;
        for (int j = first; j < end; ++j) sum += double{r[i][j]} * (*d)[j][i];
        diagonal[i] += sum;
      }
    }
  } else {
    for (int j = slopes.first; j < slopes.end; ++j) {
      matrices.interaction.visit_row(j,
                                     [&](int i, double value) { diagonal[i] += r[i][j] * value; });
    }
  }
  return std::reduce(diagonal.begin(), diagonal.end()) - before;
}

Folded fold(const Model& model, const Plan& plan, const Matrices& matrices, Precision precision,
            Product product, int threads) {
  Folded folded(plan, precision, matrices.law);
  add_diagonal(matrices, {0, model.slopes()}, folded.terms.diagonal);
  const PanelFolder folder(model, plan, matrices, product, folded);
  folder.fold_bias();
  share_out(folder.pieces(), threads, [&](Shard part) { folder.fold_pieces(part); });
  return folded;
}

}  // namespace davit::rtc
