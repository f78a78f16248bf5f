#pragma once

#include "rtc/core/frame_reader.h"
#include "rtc/core/light_meter.h"
#include "rtc/core/registration.h"
#include "rtc/live/streams.h"

namespace davit::rtc {

// How long a tool waits for a camera, beyond its period.
inline constexpr Nanoseconds kCameraPatience = std::chrono::seconds(10);

// Measures slopes outside a loop, frame by frame.
class SlopeReader {
 public:
  static Result<std::unique_ptr<SlopeReader>> open(const Setup& setup,
                                                   const std::atomic<bool>& signalled);

  // Waits for a new frame, and gives its M. A frame without light is a failure.
  Result<std::span<const float>> next();
  FrameNumber frame() const { return last_.value_or(0); }

 private:
  SlopeReader(const Setup& setup, const std::atomic<bool>& signalled);
  Result<> await_frame();

  const std::atomic<bool>& signalled_;
  Nanoseconds patience_;
  Plan plan_;
  Registration registration_;
  LightMeter light_;
  PacketCounts counts_;
  Inputs inputs_;
  const float flat_ = 0;
  std::unique_ptr<Engine> engine_;
  std::optional<FrameReader> frame_reader_;
  std::vector<float> slopes_;
  std::optional<FrameNumber> last_;
};

}  // namespace davit::rtc
