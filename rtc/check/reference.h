#pragma once

#include <deque>

#include "rtc/core/interaction.h"

namespace davit::rtc {

// The paper's equations as they are written, in float64, sharing no arithmetic with the engines.
class Reference {
 public:
  explicit Reference(const Model& model);

  // One image for each sensor.
  void step(const std::vector<std::vector<float>>& images, const Matrices& matrices, double gain);
  const std::vector<double>& slopes() const { return slopes_; }
  const std::vector<double>& command() const { return commands_[0]; }

 private:
  const Model& model_;
  std::vector<double> slopes_;
  std::deque<std::vector<double>> commands_;  // Newest first.
};

// The RMS of a difference over the RMS of what was expected, across any number of vectors.
class RelativeError {
 public:
  void add(std::span<const float> found, std::span<const double> expected);
  double value() const;

 private:
  double difference_ = 0;
  double size_ = 0;
};

// What each precision promises for commands.
constexpr double tolerance(Precision precision) {
  return precision == Precision::fp32 ? 1e-5 : precision == Precision::fp16 ? 1e-3 : 2e-2;
}

}  // namespace davit::rtc
