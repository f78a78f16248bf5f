#include "rtc/core/matrix_checks.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <numbers>
#include <numeric>
#include <random>
#include <utility>

#include "rtc/core/matrix_math.h"
#include "rtc/core/registration.h"

namespace davit::rtc {
namespace {

using std::to_string;

// For the pseudo-open-loop law.
constexpr double kLeastStrength = 0.95;

std::string three_digits(double value) {
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.3g", value);
  return text.data();
}

using MatrixShape = std::pair<int, int>;

Fault check_shape(const std::string& name, MatrixShape found, MatrixShape wanted,
                  const std::string& meaning) {
  if (found == wanted) return {};
  const auto text = [](MatrixShape shape) {
    return to_string(shape.first) + " x " + to_string(shape.second);
  };
  const bool turned = found == MatrixShape(wanted.second, wanted.first);
  return name + " is " + text(found) + ", but must be " + text(wanted) + " (" + meaning + ")" +
         (turned ? "; transpose it" : "");
}

std::string not_finite(const std::string& name, std::size_t row, std::size_t column) {
  return name + " is not finite in row " + to_string(row) + ", column " + to_string(column);
}

Fault check_finite(const std::string& name, const Matrix& matrix) {
  const std::size_t at = count_finite(matrix.values);
  if (at == matrix.values.size()) return {};
  return not_finite(name, at / matrix.columns, at % matrix.columns);
}

Fault check_finite(const Interaction& d) {
  if (d.dense() != nullptr) return check_finite("D", *d.dense());
  Fault fault;
  for (int row = 0; row < d.rows(); ++row) {
    d.visit_row(row, [&](int column, float value) {
      if (!std::isfinite(value) && !fault) fault = not_finite("D", row, column);
    });
  }
  return fault;
}

Fault check_sign(const Model& model, const Matrices& matrices) {
  std::vector<double> diagonal(model.mirror.actuators());
  std::vector<double> traces;  // For each sensor, x and then y.
  int first = 0;
  for (const Sensor& sensor : model.sensors) {
    // Ready slopes have no known axes.
    const int middle = first + (sensor.ready_slopes ? sensor.slopes() : sensor.slopes() / 2);
    traces.push_back(add_diagonal(matrices, {first, middle}, diagonal));
    first += sensor.slopes();
    traces.push_back(add_diagonal(matrices, {middle, first}, diagonal));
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
    const std::string axis = model.sensors[part / 2].ready_slopes ? ""
                             : part % 2 == 0                      ? "x "
                                                                  : "y ";
    return "R has the wrong sign for the " + axis + "slopes of sensor " + to_string(part / 2) +
           "; R*D must be near -I";
  }
  if (mean < -2) return "R is too strong: " + found + ", not -1; are R and D in the same units?";
  if (const auto worst = std::ranges::max_element(diagonal); *worst > 0.5) {
    return "R has the wrong sign for actuator " + to_string(worst - diagonal.begin()) +
           ": R*D has " + to_string(*worst) + " there, but must be near -I";
  }
  return {};
}

// By power iteration. Each step reads the matrices, so it stops once two growths in a row are
// `enough`.
template <class Map>
double spectral_radius(int size, bool (*enough)(double before, double growth), const Map& map) {
  std::mt19937 random(1);
  std::vector<double> x(size);
  for (double& value : x) value = std::normal_distribution<>()(random);
  const auto normalise = [&] {
    const double length = std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 0.0));
    for (double& value : x) value = length > 0 ? value / length : 0;
    return length;
  };
  normalise();
  double before = 0;
  double growth = 0;
  for (int step = 0; step < 30; ++step) {
    x = map(x);
    before = std::exchange(growth, normalise());
    if (step >= 2 && enough(before, growth)) break;
  }
  // With complex eigenvalues, the growth swings about the radius.
  return std::sqrt(before * growth);
}

// A few strong modes take some steps to show among many weak ones.
bool is_steady(double before, double growth) {
  return before > kLeastStrength && std::abs(growth - before) < 3e-4;
}

// E is rounded, so this can only clear matrices that are well inside the limits.
bool is_clearly_right(const Folded& folded) {
  const Packed& e = folded.feedback;
  if (e.columns != e.rows || e.compressed()) return false;
  const double strength = spectral_radius(e.rows, is_steady, [&](const std::vector<double>& x) {
    std::vector<double> negated = e.times(x);
    negated.resize(x.size());
    for (std::size_t i = 0; i < x.size(); ++i) negated[i] += (1 - folded.terms.diagonal[i]) * x[i];
    return negated;
  });
  return strength > 0.98 && strength < 1.5;
}

}  // namespace

Fault check_strength(const Matrices& matrices, const Folded* folded) {
  if (folded != nullptr && is_clearly_right(*folded)) return {};
  const double strength = strength_of(matrices);
  const std::string found = "the strongest mode of R*D is -" + three_digits(strength) + ", not -1";
  const std::string units = "; are R and D in the same units?";
  if (strength > 2) return "R is too strong: " + found + units;
  if (strength < 0.01) return "R is too weak: " + found + units;
  // An integrator is only slower for a weak R. The other law never makes up for it.
  if (strength >= kLeastStrength || matrices.law == LawKind::integrator) return {};
  return "R is too weak: " + found +
         ", and the pseudo-open-loop law would leave the rest uncorrected; "
         "take any gain out of R, or set law = \"integrator\"";
}

Fault check_matrices(const Model& model, const Matrices& matrices) {
  const Fault fault = check_values(model, matrices);
  return fault ? fault : check_strength(matrices);
}

Fault check_values(const Model& model, const Matrices& matrices) {
  const int actuators = model.mirror.actuators();
  const Matrix& r = matrices.reconstructor;
  const Interaction& d = matrices.interaction;
  Fault fault =
      check_shape("R", {r.rows, r.columns}, {actuators, model.slopes()}, "actuators x slopes");
  if (!fault) fault = check_finite("R", r);
  if (!fault) {
    fault = check_shape("D", {d.rows(), d.columns()}, {model.slopes(), actuators},
                        "slopes x actuators");
  }
  if (!fault) fault = check_finite(d);
  return fault ? fault : check_sign(model, matrices);
}

double strength_of(const Matrices& matrices) {
  return spectral_radius(matrices.reconstructor.rows, is_steady, [&](const std::vector<double>& x) {
    return matrix_times(matrices.reconstructor, matrices.interaction.times(x));
  });
}

// Exact for whole delays, and on the safe side between them.
double gain_limit(const Model& model, const Terms& terms) {
  if (terms.law != LawKind::integrator) return INFINITY;
  return 2 * std::sin(std::numbers::pi / (4 * model.delay + 2)) / terms.strength;
}

double rounding_feedback(const Model& model, const Plan& plan, const Matrices& matrices,
                         const Folded& folded) {
  const Registration registration(model);
  const auto negligible = [](double before, double growth) {
    return std::max(before, growth) < kMostRoundingFeedback / 10;
  };
  return spectral_radius(plan.actuators, negligible, [&](const std::vector<double>& command) {
    std::vector<double> slopes = matrices.interaction.times(command);
    std::vector<double> by_column(plan.columns());
    for (int i = 0; i < plan.columns(); ++i) by_column[i] = slopes[plan.slope_of[i]];
    const auto own = std::span(command).subspan(plan.feedback.first, plan.feedback.size());
    std::vector<double> error = folded.times(by_column, own);

    // `slopes` becomes all that the exact R would have met in this rank's two products.
    std::fill(slopes.begin(), slopes.begin() + plan.slopes.first, 0);
    std::fill(slopes.begin() + plan.slopes.end, slopes.end(), 0);
    registration.resample(plan.slopes,
                          std::span(slopes).subspan(plan.slopes.first, plan.slopes.size()));
    if (folded.feedback.columns > 0) {
      std::vector<double> shape(plan.actuators);
      std::ranges::copy(own, shape.begin() + plan.feedback.first);
      std::ranges::transform(slopes, matrices.interaction.times(shape), slopes.begin(),
                             std::minus());
      for (int i = 0; i < plan.actuators; ++i)
        error[i] += (1 - folded.terms.diagonal[i]) * shape[i];
    }
    std::ranges::transform(error, matrix_times(matrices.reconstructor, slopes), error.begin(),
                           std::minus());
    return error;
  });
}

}  // namespace davit::rtc
