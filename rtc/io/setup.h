// A loop's folder: loop.toml and the FITS files that it names. docs/rtc-formats.md lists the keys.
#pragma once

#include "common/clock.h"
#include "rtc/io/fits.h"
#include "rtc/io/stream.h"

namespace davit::rtc {

enum class EngineKind { cpu, cuda, cuda_plain };

Result<EngineKind> parse_engine(std::string_view name);
std::string_view engine_name(EngineKind kind);
Result<Precision> parse_precision(std::string_view name);
std::string_view precision_name(Precision precision);

struct MatrixFiles {
  Path reconstructor;
  Path interaction;
};

struct SensorPlace {
  Path folder;
  std::optional<Endpoint> input;
};

struct TelemetrySettings {
  Path folder;  // Empty for none.
  int every = 1;
  int frames_per_file = 1000;
};

struct Setup {
  // `path` is a TOML file, or a folder, which needs a loop.toml only to change a default.
  static Result<Setup> load(const Path& path);
  // Fails without what it takes to drive a mirror: inputs, an output, limits and a rate.
  Result<> check_live() const;

  Path file;
  std::string name;
  Model model;
  MatrixFiles matrices;
  std::vector<SensorPlace> places;
  std::optional<Endpoint> output;
  int packet_bytes = kDefaultPacketBytes;

  double rate = 0;
  double gain = 0.5;
  EngineKind engine = EngineKind::cpu;
  Precision precision = Precision::fp16;
  int threads = 1;
  bool dedicated = true;

  Duration frame_timeout{};
  Duration rank_timeout = 1s;
  double saturation_share = 0.1;
  int saturation_frames = 100;
  TelemetrySettings telemetry;
};

// Reads them, and refuses what `check_matrices` refuses.
Result<Matrices> read_matrices(const Model& model, const MatrixFiles& files);

}  // namespace davit::rtc
