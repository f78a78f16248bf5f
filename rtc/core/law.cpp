#include "rtc/core/law.h"

#include <algorithm>

namespace davit::rtc {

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
      shapes_(2 * base_.size()),
      command_(mirror_.safe) {}

double Law::shape_at(double delay, std::size_t actuator) const {
  const auto whole = static_cast<std::size_t>(delay);
  const double newer = past_[whole][actuator];
  const double older = past_[whole + 1][actuator];
  return newer + (delay - static_cast<double>(whole)) * (older - newer) - mirror_.safe[actuator];
}

void Law::shift() { std::rotate(past_.begin(), past_.end() - 1, past_.end()); }

// Both laws work on the distance from the safe command, which is where unseen modes then rest.
std::span<const float> Law::prepare(const Terms& terms, double gain, bool held) {
  gain_ = gain;
  held_ = held;
  const bool integrates = terms.law == LawKind::integrator;
  const double leak = integrates ? integrator_leak_ : open_loop_leak_;
  const std::size_t count = command_.size();
  for (std::size_t i = 0; i < count; ++i) {
    const double on_time = shape_at(delay_, i);
    const double after_gap = shape_at(std::max(delay_ - 1, 0.0), i);
    shapes_[i] = static_cast<float>(on_time);
    shapes_[count + i] = static_cast<float>(after_gap);

    const double last = past_[0][i];
    const double distance = last - mirror_.safe[i];
    const double shape = held ? after_gap : on_time;
    const double open_loop = integrates ? 0 : shape - distance - terms.diagonal[i] * shape;
    base_[i] = last - leak * distance + gain * (open_loop + terms.bias[i]);
    const bool dead = mirror_.dead[i] != 0;
    lowest_[i] = dead ? last : std::max<double>(mirror_.min, last - mirror_.slew);
    highest_[i] = dead ? last : std::min<double>(mirror_.max, last + mirror_.slew);
  }
  return shapes().subspan(held ? count : 0, count);
}

// This runs between the last pixel and the command, so both loops are written to vectorise.
bool Law::close(std::span<const float> sums) {
  const std::size_t count = command_.size();
  const float* sum = sums.first(count).data();
  constexpr std::uint32_t kExponent = 0x7f800000;
  std::uint32_t carry = 0;  // Only an exponent of all ones carries into the top bit.
  for (std::size_t i = 0; i < count; ++i) {
    carry |= (std::bit_cast<std::uint32_t>(sum[i]) & kExponent) + 0x800000;
  }
  if (carry >> 31 != 0) return false;

  if (held_ && delay_ > 1) hold();
  shift();
  const double gain = gain_;
  const double* base = base_.data();
  const double* lowest = lowest_.data();
  const double* highest = highest_.data();
  double* last = past_[0].data();
  float* command = command_.data();
  for (std::size_t i = 0; i < count; ++i) {
    const double low = lowest[i];
    const double high = highest[i];
    const double wanted = base[i] + gain * sum[i];
    const double raised = wanted > low ? wanted : low;
    last[i] = raised < high ? raised : high;
    command[i] = static_cast<float>(last[i]);
  }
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
