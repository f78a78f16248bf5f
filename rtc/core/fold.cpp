#include "rtc/core/fold.h"

#include <algorithm>
#include <cmath>
#include <future>
#include <numeric>

#include "rtc/core/registration.h"

namespace davit::rtc {
namespace {

using std::to_string;

// The side of the pieces that are widened to double for one product.
constexpr int kPiece = 512;

Fault check_matrix(const std::string& name, const Matrix& matrix, int rows, int columns,
                   const std::string& meaning) {
  if (matrix.rows != rows || matrix.columns != columns) {
    const bool turned = matrix.rows == columns && matrix.columns == rows;
    return name + " is " + to_string(matrix.rows) + " x " + to_string(matrix.columns) +
           ", but must be " + to_string(rows) + " x " + to_string(columns) + " (" + meaning + ")" +
           (turned ? "; transpose it" : "");
  }
  const auto bad = std::ranges::find_if(matrix.values, [](float v) { return !std::isfinite(v); });
  if (bad == matrix.values.end()) return {};
  const auto at = bad - matrix.values.begin();
  return name + " is not finite in row " + to_string(at / columns) + ", column " +
         to_string(at % columns);
}

// Adds what `slopes` give to the diagonal of R D, and returns the sum of that.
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

Fault check_sign(const Model& model, const Matrices& matrices) {
  std::vector<double> diagonal(model.mirror.actuators());
  std::vector<double> traces;  // For each sensor, x and then y.
  int first = 0;
  for (const Sensor& sensor : model.sensors) {
    for (int axis = 0; axis < 2; ++axis, first += sensor.slopes() / 2) {
      traces.push_back(add_diagonal(matrices, {first, first + sensor.slopes() / 2}, diagonal));
    }
  }
  const double mean = std::reduce(traces.begin(), traces.end()) / model.mirror.actuators();
  const auto [least, most] = std::ranges::minmax_element(traces);
  const std::string found = "the diagonal of R*D averages " + to_string(mean);
  if (*least == 0 && *most == 0) {
    return "R or D is all zeros: " + found +
           ", but R*D must be near -I; to hold back, lower the gain";
  }
  if (*least >= 0 && *most > 0) {
    return "R has the wrong sign: " + found + ", but R*D must be near -I; negate R";
  }
  if (*most > -0.1 * *least) {
    const auto part = most - traces.begin();
    return std::string("R has the wrong sign for the ") + "xy"[part % 2] + " slopes of sensor " +
           to_string(part / 2) + "; R*D must be near -I";
  }
  if (mean < -2) return "R is too strong: " + found + ", not -1; are R and D in the same units?";
  if (const auto worst = std::ranges::max_element(diagonal); *worst > 0.5) {
    return "R has the wrong sign for actuator " + to_string(worst - diagonal.begin()) +
           ": R*D has " + to_string(*worst) + " there, but must be near -I";
  }
  return {};
}

void widen(const Matrix& matrix, Range rows, Range columns, std::vector<double>& out) {
  out.clear();
  for (int row = rows.first; row < rows.end; ++row) {
    out.insert(out.end(), matrix[row] + columns.first, matrix[row] + columns.end);
  }
}

// E is a small difference of large sums, so it is made in double and from the unrounded R.
void fold_feedback(const Plan& plan, const Matrices& matrices, Range rows, Product product,
                   Packed& out) {
  const int width = plan.feedback.size();
  if (width == 0) return;
  const int slopes = matrices.interaction.rows;
  std::vector<double> sums(std::size_t(rows.size()) * width);
  std::vector<double> left;
  std::vector<double> right;
  for (int first = 0; first < slopes; first += kPiece) {
    const Range inner{first, std::min(first + kPiece, slopes)};
    widen(matrices.reconstructor, rows, inner, left);
    widen(matrices.interaction, inner, plan.feedback, right);
    product(rows.size(), width, inner.size(), left.data(), right.data(), sums.data());
  }
  for (double& sum : sums) sum = -sum;
  for (int row = rows.first; row < rows.end; ++row) {
    const auto values = std::span(sums).subspan(std::size_t(row - rows.first) * width, width);
    if (row >= plan.feedback.first && row < plan.feedback.end)
      values[row - plan.feedback.first] = 0;
    out.set_row(row, values);
  }
}

void fold_reconstructor(const Plan& plan, const Registration& registration, const Matrix& matrix,
                        Range rows, Folded& out) {
  std::vector<double> registered(matrix.columns);
  std::vector<double> ordered(plan.columns());
  const auto bias = registration.bias();
  for (int row = rows.first; row < rows.end; ++row) {
    registration.fold(matrix[row], registered);
    for (int i = 0; i < plan.columns(); ++i) ordered[i] = registered[plan.slope_of[i]];
    out.reconstructor.set_row(row, ordered);
    out.terms.bias[row] = std::inner_product(bias.begin(), bias.end(), matrix[row], 0.0);
  }
}

}  // namespace

Packed::Packed(Precision stored_as, int rows, int column_count)
    : precision(stored_as),
      columns(column_count),
      values(size_of(precision) * panels_for(rows) * kPanelRows * columns),
      scales(panels_for(rows) * kPanelRows, 1) {}

void Packed::set_row(int row, std::span<const double> exact) {
  const std::size_t start = std::size_t(row / kPanelRows) * kPanelRows * columns + row % kPanelRows;
  if (precision == Precision::fp32) {
    float* out = values.as<float>() + start;
    for (std::size_t i = 0; i < exact.size(); ++i)
      out[i * kPanelRows] = static_cast<float>(exact[i]);
    return;
  }
  double largest = 0;
  for (const double value : exact) largest = std::max(largest, std::abs(value));
  // The largest value lands between 2^14 and 2^15, which leaves the most room for small ones.
  const int exponent = largest > 0 ? std::max(std::ilogb(largest) - 14, -126) : 0;
  scales[row] = std::ldexp(1.0F, exponent);
  const double factor = std::ldexp(1.0, -exponent);
  Half* out = values.as<Half>() + start;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    out[i * kPanelRows] = to_half(static_cast<float>(exact[i] * factor));
  }
}

Folded::Folded(const Plan& plan, Precision precision)
    : reconstructor(precision, plan.actuators, plan.columns()),
      feedback(precision, plan.actuators, plan.feedback.size()),
      terms{std::vector<double>(plan.actuators, 1), std::vector<double>(plan.actuators)} {}

void plain_product(int m, int n, int k, const double* a, const double* b, double* c) {
  for (std::ptrdiff_t i = 0; i < m; ++i) {
    for (std::ptrdiff_t j = 0; j < k; ++j) {
      for (int x = 0; x < n; ++x) c[i * n + x] += a[i * k + j] * b[j * n + x];
    }
  }
}

Fault check_matrices(const Model& model, const Matrices& matrices) {
  const int actuators = model.mirror.actuators();
  Fault fault =
      check_matrix("R", matrices.reconstructor, actuators, model.slopes(), "actuators x slopes");
  if (fault) return fault;
  fault = check_matrix("D", matrices.interaction, model.slopes(), actuators, "slopes x actuators");
  return fault ? fault : check_sign(model, matrices);
}

Folded fold(const Model& model, const Plan& plan, const Matrices& matrices, Precision precision,
            Product product, int threads) {
  Folded folded(plan, precision);
  add_diagonal(matrices, {0, model.slopes()}, folded.terms.diagonal);
  const Registration registration(model);
  const auto work = [&](int worker) {
    for (int first = worker * kPiece; first < plan.actuators; first += threads * kPiece) {
      const Range rows{first, std::min(first + kPiece, plan.actuators)};
      fold_reconstructor(plan, registration, matrices.reconstructor, rows, folded);
      fold_feedback(plan, matrices, rows, product, folded.feedback);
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
