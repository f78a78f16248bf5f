#include "rtc/core/law.h"

#include <algorithm>

#include "rtc/core/matrix_math.h"
#include "rtc/core/simd.h"

namespace davit::rtc {
namespace {

// The law runs in every frame, so its loops are written to vectorise.

DAVIT_WIDEST void interpolate(std::size_t count, const double* newer, const double* older,
                              double share, const float* safe, double* __restrict exact,
                              float* __restrict rounded) {
  for (std::size_t i = 0; i < count; ++i) {
    exact[i] = newer[i] + share * (older[i] - newer[i]) - safe[i];
    rounded[i] = static_cast<float>(exact[i]);
  }
}

DAVIT_WIDEST void find_base(const Terms& terms, double gain, double leak, const double* last,
                            std::span<const float> safe, const double* shape,
                            double* __restrict base) {
  const double open_loop_share = terms.law == LawKind::integrator ? 0 : 1;
  const double* diagonal = terms.diagonal.data();
  const double* bias = terms.bias.data();
  for (std::size_t i = 0; const float rest : safe) {
    const double distance = last[i] - rest;
    const double open_loop = open_loop_share * (shape[i] - distance - diagonal[i] * shape[i]);
    base[i] = last[i] - leak * distance + gain * (open_loop + bias[i]);
    ++i;
  }
}

DAVIT_WIDEST void find_limits(std::size_t count, const double* last, const double* slews,
                              double min, double max, double* __restrict lowest,
                              double* __restrict highest) {
  for (std::size_t i = 0; i < count; ++i) {
    const double low = last[i] - slews[i];
    const double high = last[i] + slews[i];
    lowest[i] = low > min ? low : min;
    highest[i] = high < max ? high : max;
  }
}

DAVIT_WIDEST void find_command(std::size_t count, const double* base, double gain,
                               const float* sums, const double* lowest, const double* highest,
                               double* __restrict exact, float* __restrict command) {
  for (std::size_t i = 0; i < count; ++i) {
    const double low = lowest[i];
    const double high = highest[i];
    const double wanted = base[i] + gain * sums[i];
    const double raised = wanted > low ? wanted : low;
    exact[i] = raised < high ? raised : high;
    command[i] = static_cast<float>(exact[i]);
  }
}

}  // namespace

Law::Law(const Model& model)
    : mirror_(model.mirror),
      delay_(model.delay),
      open_loop_leak_(model.leak_of(LawKind::pseudo_open_loop)),
      integrator_leak_(model.leak_of(LawKind::integrator)),
      past_(static_cast<std::size_t>(delay_) + 2,
            std::vector<double>(mirror_.safe.begin(), mirror_.safe.end())),
      base_(past_[0]),
      lowest_(base_),
      highest_(base_),
      exact_shapes_(2 * base_.size()),
      shapes_(2 * base_.size()),
      command_(mirror_.safe) {
  for (const std::uint8_t dead : mirror_.dead) slews_.push_back(dead != 0 ? 0 : mirror_.slew);
}

void Law::find_shape(double delay, std::size_t first) {
  const auto whole = static_cast<std::size_t>(delay);
  interpolate(command_.size(), past_[whole].data(), past_[whole + 1].data(),
              delay - static_cast<double>(whole), mirror_.safe.data(), &exact_shapes_[first],
              &shapes_[first]);
}

void Law::shift() { std::rotate(past_.begin(), past_.end() - 1, past_.end()); }

// Both laws work on the distance from the safe command, which is where unseen modes then rest.
std::span<const float> Law::prepare(const Terms& terms, double gain, bool held) {
  gain_ = gain;
  held_ = held;
  const bool integrates = terms.law == LawKind::integrator;
  const double leak = integrates ? integrator_leak_ : open_loop_leak_;
  const std::size_t count = command_.size();
  find_shape(delay_, 0);
  find_shape(std::max(delay_ - 1, 0.0), count);
  const std::size_t first = held ? count : 0;
  find_base(terms, gain, leak, past_[0].data(), mirror_.safe, &exact_shapes_[first], base_.data());
  find_limits(count, past_[0].data(), slews_.data(), mirror_.min, mirror_.max, lowest_.data(),
              highest_.data());
  return shapes().subspan(first, count);
}

bool Law::close(std::span<const float> sums) {
  const std::size_t count = command_.size();
  if (count_finite(sums.first(count)) < count) return false;
  if (held_ && delay_ > 1) hold();
  shift();
  find_command(count, base_.data(), gain_, sums.data(), lowest_.data(), highest_.data(),
               past_[0].data(), command_.data());
  return true;
}

void Law::hold() {
  shift();
  std::ranges::copy(past_[1], past_[0].begin());
}

void Law::approach(std::span<const float> target) {
  shift();
  for (std::size_t i = 0; i < command_.size(); ++i) {
    const double wanted =
        mirror_.dead[i] != 0 ? mirror_.safe[i] : std::clamp(target[i], mirror_.min, mirror_.max);
    past_[0][i] = std::clamp(wanted, past_[1][i] - mirror_.slew, past_[1][i] + mirror_.slew);
    command_[i] = static_cast<float>(past_[0][i]);
  }
}

void Law::assume(std::span<const float> command) {
  for (std::size_t i = 0; i < command_.size(); ++i) {
    const bool possible = command[i] >= mirror_.min && command[i] <= mirror_.max;
    command_[i] = possible && mirror_.dead[i] == 0 ? command[i] : mirror_.safe[i];
  }
  for (auto& earlier : past_) std::ranges::copy(command_, earlier.begin());
}

double Law::saturation() const {
  int working = 0;
  int saturated = 0;
  for (std::size_t i = 0; i < command_.size(); ++i) {
    if (mirror_.dead[i] != 0) continue;
    ++working;
    saturated += command_[i] <= mirror_.min || command_[i] >= mirror_.max ? 1 : 0;
  }
  return working > 0 ? 1.0 * saturated / working : 0;
}

}  // namespace davit::rtc
