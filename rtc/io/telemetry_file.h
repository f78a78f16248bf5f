// Telemetry as FITS. docs/rtc-formats.md has the layout.
#pragma once

#include "rtc/core/ring.h"
#include "rtc/io/fits.h"

namespace davit::rtc {

struct FrameFacts {
  FrameNumber frame = 0;
  Nanoseconds arrival{};
  Nanoseconds latency{};
  bool closed = false;
  std::uint32_t matrices = 0;
  float gain = 0;
};

// Flux and command may be empty.
struct TelemetryRow {
  FrameFacts facts;
  std::vector<float> slopes, flux, command;
};

// Where values lie.
struct Geometry {
  struct Mask {
    FitsArray valid;
    bool ready_slopes = false;
  };
  std::vector<Mask> sensors;
  FitsArray actuators;  // Empty if the mirror has no map.
};

// It grows by rows, under the name PATH.part until it is closed.
class TelemetryFile {
 public:
  static Result<TelemetryFile> create(const Path& path, const TelemetryRow& like);

  Result<> append(const TelemetryRow& row);
  long long rows() const { return rows_; }
  // `settings` is the text of loop.toml.
  Result<> close(const std::vector<FitsCard>& cards, const Geometry& geometry,
                 const std::string& settings);

 private:
  Path path_;
  FitsHandle file_;
  long long rows_ = 0;
};

struct TelemetrySummary {
  struct Sample {
    double seconds;  // Since 1970.
    double residual;
    double latency_us;
  };
  std::vector<Sample> samples;
  TelemetryRow last;
  Geometry geometry;
};

// Of files that follow each other.
Result<TelemetrySummary> summarise_telemetry(const std::vector<Path>& files);

double rms(std::span<const float> values);

}  // namespace davit::rtc
