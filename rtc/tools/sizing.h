// How many GPUs a problem takes, by the Green Flash paper's N = ceil(CR / (B x OI)).
#pragma once

#include <array>
#include <cmath>
#include <string_view>

#include "rtc/core/model.h"

namespace davit::rtc {

struct Demand {
  double slopes = 80000;
  double actuators = 15000;
  double rate = 500;
  bool operator==(const Demand&) const = default;

  // CR in GFLOP/s for the paper's two products. It rounds the ELT's 2,400 up to this, and its
  // tables follow from this, not from the 5,000 in its text.
  static constexpr double kPapersElt = 2500;
  double as_written() const { return 4 * slopes * actuators * rate / 1e9; }
  double folded() const { return 2 * (slopes + actuators) * actuators * rate / 1e9; }
};

struct PaperGpu {
  std::string_view name;
  bool ecc;
  double bandwidth;  // Sustained, in GB/s. The paper's table has Gb/s.
};

inline constexpr std::array<PaperGpu, 7> kPaperGpus{{{"K20C", false, 1400 / 8.0},
                                                     {"K20C", true, 1200 / 8.0},
                                                     {"K40", false, 1888 / 8.0},
                                                     {"K40", true, 1664 / 8.0},
                                                     {"K80", false, 2 * 1536 / 8.0},
                                                     {"K80", true, 2 * 1360 / 8.0},
                                                     {"M6000", false, 1968 / 8.0}}};

// Each stored value is read once, for two operations.
inline long gpus_needed(double gflops, double bandwidth, Precision precision) {
  const double intensity = 2.0 / static_cast<double>(size_of(precision));
  return std::lround(std::ceil(gflops / (bandwidth * intensity)));
}

}  // namespace davit::rtc
