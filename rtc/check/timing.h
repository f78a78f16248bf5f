// The measurements that `davit rtc bench` and the GPU's self-check share.
#pragma once

#include "rtc/check/synthetic.h"
#include "rtc/core/engine.h"
#include "rtc/core/law.h"
#include "rtc/core/light_meter.h"

namespace davit::rtc {

// In microseconds.
class Samples {
 public:
  Samples() = default;
  explicit Samples(std::size_t expected) { values_.reserve(expected); }
  void add(Nanoseconds time) { values_.push_back(microseconds(time)); }
  template <class Step>
  void time(const Step& step) {
    const Nanoseconds start = monotonic();
    step();
    add(monotonic() - start);
  }
  // 0 without samples.
  double percentile(double share) const;
  double median() const { return percentile(0.5); }
  const std::vector<double>& values() const { return values_; }

 private:
  std::vector<double> values_;
};

struct PacedRun {
  Samples latency;  // From the moment at which a frame's last block was due, to its command.
  int missed = 0;   // Frames with no command, or with one that took longer than a period.
  int swaps = 0;
};

// An engine with a problem loaded, and made-up pixels.
class TestBench {
 public:
  // With made-up matrices.
  TestBench(const Dimensions& dimensions, Precision precision);
  // The sensors must have pixels.
  TestBench(Model model, Folded folded);
  Fault start(const EngineMaker& make, Nanoseconds patience);

  // The whole of one frame whose pixels are all there: E m, centroids, R M and the law.
  void step();
  // The bytes of the matrices that a step reads.
  double matrix_bytes() const;

  // Cameras that read out all through each period publish their rows in the rings. They go by the
  // clock and wait for nobody. With `swap`, matrices are loaded beside the loop and swapped in.
  PacedRun run_paced(double rate, int frames, bool swap);

  Fault fault() const { return fault_; }

 private:
  void command();
  void publish(std::int64_t tick, int bands, Nanoseconds due);

  Model model_;
  Plan plan_;
  LocalRings rings_;
  Folded folded_;
  Law law_;
  LightMeter light_;
  std::unique_ptr<Engine> engine_;
  int bank_ = 0;
  FrameNumber first_frame_ = 1;
  Fault fault_;
};

}  // namespace davit::rtc
