// A loop's folder: loop.toml and the FITS files that it names. docs/rtc-formats.md lists the keys.
#pragma once

#include "common/clock.h"
#include "rtc/io/model_files.h"
#include "rtc/io/stream.h"

namespace davit::rtc {

enum class EngineKind { cpu, cuda, cuda_plain };

Result<EngineKind> parse_engine(std::string_view name);
std::string_view engine_name(EngineKind kind);
Result<Precision> parse_precision(std::string_view name);
std::string_view precision_name(Precision precision);

Result<LawKind> parse_law(std::string_view name);
std::string_view law_name(LawKind law);

inline constexpr double kLongestDelay = 32;  // In frames.

struct MatrixFiles {
  Path reconstructor;
  Path interaction;
};

struct SensorPlace {
  SensorFiles files;
  std::optional<Endpoint> input, slopes_output, flux_output;
};

struct TelemetrySettings {
  Path folder;  // Empty for none.
  int every = 1;
  int frames_per_file = 1000;
};

struct Setup {
  // `path` is a TOML file, or a folder, which needs a loop.toml only to change a default.
  static Result<Setup> load(const Path& path);
  // Only loop.toml: the model has no sensors and no actuators yet.
  static Result<Setup> load_settings(const Path& path);

  // Fails without what it takes to drive a mirror: inputs, an output, limits and a rate.
  Result<> check_live() const;

  Path file;
  std::string text;  // Of that file.
  std::string name;
  Model model;
  MirrorFiles mirror_files;
  FitsArray actuator_map;  // Empty without actuators.fits.
  MatrixFiles matrices;
  std::optional<LawKind> law;
  Path modes, modal_gains;  // Both or neither.
  std::vector<SensorPlace> places;
  std::optional<Endpoint> output;
  int packet_bytes = kDefaultPacketBytes;

  double rate = 0;
  double gain = 0.5;
  EngineKind engine = EngineKind::cpu;
  Precision precision = Precision::fp16;
  bool precision_given = false;
  int threads = 1;
  bool dedicated = true;

  Duration frame_timeout{};
  Duration dark_timeout = 1s;
  Duration rank_timeout = 1s;
  double saturation_share = 0.1;
  int saturation_frames = 100;
  TelemetrySettings telemetry;
};

}  // namespace davit::rtc
