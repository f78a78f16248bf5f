#include "rtc/io/setup.h"

#include <fmt/ranges.h>

#include <cmath>

#include "common/config.h"
#include "common/model/names.h"
#include "rtc/core/arithmetic.h"
#include "rtc/io/udp.h"

namespace davit::rtc {
namespace {

constexpr int kSetupVersion = 1;
constexpr double kLargestFloat = std::numeric_limits<float>::max();
constexpr std::array<std::string_view, 3> kEngineNames{"cpu", "cuda", "cuda-plain"};
constexpr std::array<std::string_view, 3> kPrecisionNames{"fp32", "fp16", "int8"};
constexpr std::array<std::string_view, 2> kLawNames{"pseudo-open-loop", "integrator"};

template <class Enum>
Result<Enum> parse_name(std::span<const std::string_view> names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return static_cast<Enum>(found - names.begin());
  return fail(ErrorKind::invalid, "expected {} or {}",
              fmt::join(names.first(names.size() - 1), ", "), names.back());
}

template <class T, class Parse>
void read_parsed(ConfigTable& table, std::string_view key, T& target, Parse parse) {
  const std::string absent(1, '\0');
  std::string text = absent;
  table.read(key, text);
  if (text == absent) return;
  table.check(key, parse(text).map([&](auto value) { target = std::move(value); }));
}

void read_endpoint(ConfigTable& table, std::string_view key, const Path& folder,
                   std::optional<Endpoint>& target) {
  read_parsed(table, key, target, [&](const auto& text) { return Endpoint::parse(text, folder); });
}

bool gives_floats(const SensorPlace& place) {
  return place.files.settings.ready_slopes || (place.input && !place.input->milk.empty());
}

void describe_sensor(ConfigTable& table, const Path& folder, SensorPlace& place) {
  SensorFiles& files = place.files;
  Sensor& sensor = files.settings;
  table.read("folder", files.folder);

  read_endpoint(table, "input", folder, place.input);
  read_endpoint(table, "slopes_output", folder, place.slopes_output);
  read_parsed(table, "kind", sensor.ready_slopes, [](std::string_view name) {
    return parse_name<bool>(std::array<std::string_view, 2>{"pixels", "slopes"}, name);
  });
  if (sensor.ready_slopes) return;
  read_endpoint(table, "flux_output", folder, place.flux_output);
  table.read("min_light", sensor.min_light, 0, 0.9);
  table.read("weights", files.weights);
  table.read("threshold", sensor.threshold, 0, kLargestFloat);
  table.read("min_flux", sensor.min_flux, 0, kLargestFloat);
  table.read("blocks", sensor.blocks, 1, 1024);
  table.read("subaperture", sensor.size, 1, kTileWidth);
  table.read("first_x", sensor.first_x, 0, 0xffff);
  table.read("first_y", sensor.first_y, 0, 0xffff);
  table.read("shift_x", sensor.alignment.shift_x, -1000, 1000);
  table.read("shift_y", sensor.alignment.shift_y, -1000, 1000);
  table.read("rotation", sensor.alignment.rotation, -360, 360);
  table.read("magnification", sensor.alignment.magnification, 0.1, 10);
}

void describe_mirror(ConfigTable table, Setup& setup, MirrorFiles& files) {
  read_endpoint(table, "output", files.folder, setup.output);
  table.read("packet_bytes", setup.packet_bytes, 64, kLargestPacket);
  table.read("actuators", files.actuators, 1, 1 << 20);
  table.read("safe", files.safe);
  table.read("dead", files.dead);
  double min = -kLargestFloat;
  double max = kLargestFloat;
  table.read("min", min, -kLargestFloat, kLargestFloat);
  table.read("max", max, -kLargestFloat, kLargestFloat);
  if (min >= max) table.check("max", fail("must be above min"));
  // Commands are floats, so a limit that is none is rounded inwards.
  Mirror& mirror = files.settings;
  mirror.min = static_cast<float>(min);
  mirror.max = static_cast<float>(max);
  if (mirror.min < min) mirror.min = std::nextafter(mirror.min, INFINITY);
  if (mirror.max > max) mirror.max = std::nextafter(mirror.max, -INFINITY);
  table.read("slew", mirror.slew, 0, kLargestFloat);
  if (mirror.slew == 0) table.check("slew", fail("must be above 0; leave it out for no limit"));
  table.read("saturation_share", setup.saturation_share, 0, 1);
  table.read("saturation_frames", setup.saturation_frames, 1, INT_MAX);
}

void describe_law(ConfigTable& root, Setup& setup) {
  read_parsed(root, "law", setup.law, parse_law);
  root.read("gain", setup.gain, 0, 1);
  root.read("delay", setup.model.delay, 0, kLongestDelay);
  double leak = -1;
  root.read("leak", leak, 0, 1);
  if (leak >= 0) setup.model.leak = leak;
  root.read("modes", setup.modes);
  root.read("modal_gains", setup.modal_gains);
  if (setup.modes.empty() && setup.modal_gains.empty()) return;
  root.require("modes");
  if (root.require("modal_gains") && setup.law != LawKind::integrator) {
    root.check("modal_gains", fail(R"(they need law = "integrator")"));
  }
}

void describe_loop(ConfigTable& root, Setup& setup) {
  int version = kSetupVersion;
  root.read("version", version, 1, INT_MAX);
  if (version > kSetupVersion) root.check("version", fail("this needs a later release of Davit"));
  read_parsed(root, "name", setup.name, [](const std::string& name) {
    return check_name("loop", name).map([&] { return name; });
  });
  root.read("rate", setup.rate, 0.1, 1e6);
  describe_law(root, setup);
  root.read("reconstructor", setup.matrices.reconstructor);
  root.read("interaction", setup.matrices.interaction);
  read_parsed(root, "engine", setup.engine, parse_engine);
  std::optional<Precision> precision;
  read_parsed(root, "precision", precision, parse_precision);
  setup.precision = precision.value_or(setup.precision);
  setup.precision_given = precision.has_value();
  root.read("threads", setup.threads, 1, 1024);
  root.read("dedicated", setup.dedicated);
  if (setup.rate > 0) setup.frame_timeout = std::chrono::ceil<Duration>(10 * period_of(setup.rate));
  root.read("frame_timeout", setup.frame_timeout);
  if (setup.rate > 0 && setup.frame_timeout <= period_of(setup.rate)) {
    root.check("frame_timeout", fail("must be longer than a frame"));
  }
  root.read("dark_timeout", setup.dark_timeout);
  root.read("rank_timeout", setup.rank_timeout);
  if (setup.rank_timeout < 100ms) root.check("rank_timeout", fail("must be at least 100ms"));

  ConfigTable telemetry = root.table("telemetry");
  telemetry.read("folder", setup.telemetry.folder);
  telemetry.read("every", setup.telemetry.every, 1, INT_MAX);
  telemetry.read("frames_per_file", setup.telemetry.frames_per_file, 1, INT_MAX);
}

}  // namespace

Result<EngineKind> parse_engine(std::string_view name) {
  return parse_name<EngineKind>(kEngineNames, name);
}
std::string_view engine_name(EngineKind kind) { return kEngineNames.at(static_cast<int>(kind)); }

Result<Precision> parse_precision(std::string_view name) {
  return parse_name<Precision>(kPrecisionNames, name);
}
std::string_view precision_name(Precision precision) {
  return kPrecisionNames.at(static_cast<int>(precision));
}

Result<LawKind> parse_law(std::string_view name) { return parse_name<LawKind>(kLawNames, name); }
std::string_view law_name(LawKind law) { return kLawNames.at(static_cast<int>(law)); }

Result<Setup> Setup::load_settings(const Path& path) {
  std::error_code ignored;
  const Path whole = std::filesystem::absolute(path, ignored);
  const bool is_folder = std::filesystem::is_directory(whole, ignored);
  Setup setup;
  setup.file = (is_folder ? whole / "loop.toml" : whole).lexically_normal();
  const Path folder = setup.file.parent_path();
  setup.name = check_name("loop", folder.filename().native()) ? folder.filename() : "loop";
  setup.matrices = {folder / "R.fits", folder / "D.fits"};

  setup.mirror_files.folder = folder;
  const SensorPlace here{.files = {.folder = folder}};
  if (!is_folder || path_exists(setup.file)) {
    TRY(ConfigTable::load(setup.file, [&](ConfigTable& root) {
      describe_loop(root, setup);
      describe_mirror(root.table("mirror"), setup, setup.mirror_files);
      for (ConfigTable& table : root.tables("sensor"))
        describe_sensor(table, folder, setup.places.emplace_back(here));
    }));
    setup.text = TRY(read_text_file(setup.file));
  }
  if (setup.places.empty()) setup.places.push_back(here);
  if (std::ranges::any_of(setup.places, gives_floats)) setup.model.pixel_type = PixelType::float32;
  return setup;
}

Result<Setup> Setup::load(const Path& path) {
  Setup setup = TRY(load_settings(path));
  for (const SensorPlace& place : setup.places)
    setup.model.sensors.push_back(TRY(read_sensor(place.files)));
  setup.actuator_map = TRY(read_actuator_map(setup.file.parent_path()));
  setup.model.mirror = TRY(read_mirror(setup.mirror_files, setup.actuator_map,
                                       setup.matrices.reconstructor, setup.model.slopes()));
  return setup;
}

Result<> Setup::check_live() const {
  Strings missing;
  if (rate == 0) missing.emplace_back("rate");
  if (places.empty() || !std::ranges::all_of(places, [](auto& place) { return !!place.input; })) {
    missing.emplace_back("an input in each [[sensor]]");
  }
  if (!output) missing.emplace_back("mirror.output");
  if (model.mirror.min == Mirror().min) missing.emplace_back("mirror.min");
  if (model.mirror.max == Mirror().max) missing.emplace_back("mirror.max");
  if (model.pixel_type == PixelType::float32 && !std::ranges::all_of(places, gives_floats)) {
    missing.emplace_back("pixels from rings or UDP in all sensors or in none");
  }
  if (missing.empty()) return {};
  return fail(ErrorKind::invalid, "{}: a live loop needs {}", file.native(), join(missing, ", "));
}

}  // namespace davit::rtc
