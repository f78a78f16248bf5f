#include "rtc/core/law.h"

#include <algorithm>

namespace davit::rtc {

Law::Law(const Model& model)
    : mirror_(model.mirror),
      delay_(model.delay),
      last_(mirror_.safe.begin(), mirror_.safe.end()),
      before_last_(last_),
      base_(last_),
      lowest_(last_),
      highest_(last_),
      shape_(mirror_.safe),
      command_(mirror_.safe) {}

std::span<const float> Law::prepare(const Terms& terms, double gain, bool held) {
  gain_ = gain;
  const double delay = held ? 0 : delay_;
  for (std::size_t i = 0; i < last_.size(); ++i) {
    const double last = last_[i];
    const double shape = last + delay * (before_last_[i] - last);
    shape_[i] = static_cast<float>(shape);
    base_[i] = last + gain * (shape - last - terms.diagonal[i] * shape + terms.bias[i]);
    const bool dead = mirror_.dead[i] != 0;
    lowest_[i] = dead ? last : std::max<double>(mirror_.min, last - mirror_.slew);
    highest_[i] = dead ? last : std::min<double>(mirror_.max, last + mirror_.slew);
  }
  return shape_;
}

// This runs between the last pixel and the command, so both loops are written to vectorise.
bool Law::close(std::span<const float> sums) {
  const std::size_t count = last_.size();
  const float* sum = sums.first(count).data();
  constexpr std::uint32_t kExponent = 0x7f800000;
  std::uint32_t carry = 0;  // Only an exponent of all ones carries into the top bit.
  for (std::size_t i = 0; i < count; ++i) {
    carry |= (std::bit_cast<std::uint32_t>(sum[i]) & kExponent) + 0x800000;
  }
  if (carry >> 31 != 0) return false;

  last_.swap(before_last_);
  const double gain = gain_;
  const double* base = base_.data();
  const double* lowest = lowest_.data();
  const double* highest = highest_.data();
  double* last = last_.data();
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

void Law::approach(std::span<const float> target) {
  last_.swap(before_last_);
  for (std::size_t i = 0; i < last_.size(); ++i) {
    const double wanted =
        mirror_.dead[i] != 0 ? mirror_.safe[i] : std::clamp(target[i], mirror_.min, mirror_.max);
    last_[i] = std::clamp(wanted, before_last_[i] - mirror_.slew, before_last_[i] + mirror_.slew);
    command_[i] = static_cast<float>(last_[i]);
  }
}

void Law::assume(std::span<const float> command) {
  for (std::size_t i = 0; i < last_.size(); ++i) {
    const bool possible = command[i] >= mirror_.min && command[i] <= mirror_.max;
    command_[i] = possible && mirror_.dead[i] == 0 ? command[i] : mirror_.safe[i];
    last_[i] = before_last_[i] = command_[i];
  }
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
