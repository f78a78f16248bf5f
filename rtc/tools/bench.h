#pragma once

#include "rtc/check/timing.h"
#include "rtc/io/setup.h"

namespace davit::rtc {

// A loop's own sensors and matrices.
struct BenchProblem {
  Model model;
  Folded folded;
};
Result<BenchProblem> read_bench_problem(const Setup& setup);

struct BenchSettings {
  std::optional<BenchProblem> problem;  // Without one, it is made up.
  Dimensions dimensions{2600, 1300};
  EngineKind engine = EngineKind::cpu;
  Precision precision = Precision::fp16;
  int threads = 1;
  double rate = 0;  // 0 for one that leaves a third of each period idle.
  int frames = 2000;
};

// Medians, in microseconds, of measurements that took turns.
struct StepTimes {
  double step = 0;
  double two_sgemv = 0;
  double plain_read = 0;  // Of as many bytes as the step's matrices have.
  double bytes = 0;
};

struct BenchResult {
  StepTimes times;
  double rate = 0;
  PacedRun paced;
};

Result<BenchResult> run_bench(const BenchSettings& settings);

// The highest rate, in pixels a second, at which frames of 1600 x 1600 cross the loopback interface
// for half a second with none lost. One thread sends and one receives.
Result<double> udp_pixel_rate(int packet_bytes);

// Both axes are logarithmic, so that a single late frame shows.
std::string histogram_svg(const Samples& latency, double deadline, const std::string& title);

}  // namespace davit::rtc
