#include "rtc/io/model_files.h"

#include <algorithm>
#include <cmath>

#include "common/log.h"
#include "common/text.h"
#include "rtc/core/arithmetic.h"

namespace davit::rtc {
namespace {

Extents without_ones(Extents extents) {
  std::erase(extents, 1);
  return extents;
}

// Axes of length 1 do not count, so a column is as good as a row.
Result<std::vector<float>> read_shaped(const Path& path, const Extents& wanted,
                                       std::string_view meaning) {
  FitsArray array = TRY(read_fits(path));
  if (without_ones(array.extents) == without_ones(wanted)) return std::move(array.values);
  return fail(ErrorKind::invalid, "{} is {}, but must be {} ({})", path.native(),
              extents_text(array.extents), extents_text(wanted), meaning);
}

Result<FitsArray> read_plane(const Path& path) {
  FitsArray array = TRY(read_fits(path));
  if (array.extents.size() == 3 && array.extents[0] == 1)
    array.extents.erase(array.extents.begin());
  if (array.extents.size() == 2 && std::ranges::max(array.extents) <= 0x7fff) return array;
  return fail(ErrorKind::invalid, "{} is {}, but must be one image, at most 32767 on a side",
              path.native(), extents_text(array.extents));
}

Result<> check_finite(const Path& path, const std::vector<float>& values) {
  const auto bad = std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
  if (bad == values.end()) return {};
  return fail(ErrorKind::invalid, "{}: value {} is not finite", path.native(),
              bad - values.begin());
}

Result<std::vector<std::uint8_t>> to_mask(const Path& path, const std::vector<float>& values) {
  TRY(check_finite(path, values));
  std::vector<std::uint8_t> mask(values.size());
  std::ranges::transform(values, mask.begin(), [](float value) { return value != 0; });
  return mask;
}

Result<> read_pixel_files(const SensorFiles& files, Sensor& sensor) {
  FitsArray dark = TRY(read_plane(files.folder / "dark.fits"));
  const Extents frame = dark.extents;
  sensor.height = static_cast<int>(frame[0]);
  sensor.width = static_cast<int>(frame[1]);
  sensor.dark = std::move(dark.values);
  sensor.flat = TRY(read_shaped(files.folder / "flat.fits", frame, "as dark.fits"));
  sensor.background = TRY(read_shaped(files.folder / "background.fits", frame, "as dark.fits"));
  sensor.weights.assign(sensor.dark.size(), 1);
  if (!files.weights.empty())
    sensor.weights = TRY(read_shaped(files.weights, frame, "as dark.fits"));
  if (std::ranges::any_of(sensor.weights, [](float weight) { return weight < 0; })) {
    return fail(ErrorKind::invalid, "{} has a negative weight", files.weights.native());
  }
  std::size_t bad = 0;
  for (std::size_t i = 0; i < sensor.dark.size(); ++i) {
    const float any = sensor.dark[i] + sensor.flat[i] + sensor.background[i] + sensor.weights[i];
    bad += std::isfinite(any) ? 0 : 1;
  }
  if (bad > 0) {
    log::warning("{}: leaving out {} whose calibration is not finite", files.folder.native(),
                 counted(bad, "pixel"));
  }
  return {};
}

Result<> fit_grid(const Path& path, Sensor& sensor) {
  const bool fills = sensor.size == 0;
  if (fills) sensor.size = (sensor.width - sensor.first_x) / sensor.grid_x;
  const int right = sensor.first_x + sensor.size * sensor.grid_x;
  const int bottom = sensor.first_y + sensor.size * sensor.grid_y;
  const bool fits = fills ? right == sensor.width && bottom == sensor.height
                          : right <= sensor.width && bottom <= sensor.height;
  if (fits && sensor.size >= 1 && sensor.size <= kTileWidth) return {};
  return fail(
      ErrorKind::invalid,
      "{}: {} x {} square subapertures of at most {} pixels a side do not {} a frame of {} x "
      "{}; see subaperture, first_x and first_y in [[sensor]]",
      path.native(), sensor.grid_y, sensor.grid_x, kTileWidth, fills ? "fill" : "fit",
      sensor.height, sensor.width);
}

Result<long> count_actuators(const MirrorFiles& files, const Path& reconstructor, int slopes) {
  if (files.actuators > 0) return files.actuators;
  if (const Path map = files.folder / "actuators.fits"; path_exists(map)) {
    const long count = std::ranges::count(TRY(to_mask(map, TRY(read_fits(map)).values)), 1);
    if (count == 0) return fail(ErrorKind::invalid, "{} marks no actuator", map.native());
    return count;
  }
  if (!path_exists(reconstructor)) {
    return fail(ErrorKind::not_found, "there is no {}, so mirror.actuators must give their number",
                reconstructor.native());
  }
  // A transposed matrix is refused later, as such.
  const Extents extents = TRY(FitsImage::open(reconstructor)).extents();
  return extents.front() == slopes ? extents.back() : extents.front();
}

}  // namespace

Result<Sensor> read_sensor(const SensorFiles& files) {
  Sensor sensor = files.settings;
  TRY(read_pixel_files(files, sensor));
  const Path mask = files.folder / "valid.fits";
  const FitsArray valid = TRY(read_plane(mask));
  sensor.grid_y = static_cast<int>(valid.extents[0]);
  sensor.grid_x = static_cast<int>(valid.extents[1]);
  sensor.valid = TRY(to_mask(mask, valid.values));
  const long count = std::ranges::count(sensor.valid, 1);
  if (count == 0) return fail(ErrorKind::invalid, "{} marks no subaperture", mask.native());
  TRY(fit_grid(mask, sensor));

  const Path reference = files.folder / "ref_slopes.fits";
  auto slopes = read_shaped(reference, {2, count}, "");
  if (!slopes) slopes = read_shaped(reference, {2 * count}, "x, then y, of the valid subapertures");
  sensor.reference = TRY(std::move(slopes));
  TRY(check_finite(reference, sensor.reference));
  return sensor;
}

Result<Mirror> read_mirror(const MirrorFiles& files, const Path& reconstructor, int slopes) {
  Mirror mirror = files.settings;
  const long count = TRY(count_actuators(files, reconstructor, slopes));
  mirror.safe.resize(count);
  mirror.dead.resize(count);
  constexpr std::string_view kMeaning = "one for each actuator";
  if (!files.safe.empty()) mirror.safe = TRY(read_shaped(files.safe, {count}, kMeaning));
  if (!files.dead.empty()) {
    mirror.dead = TRY(to_mask(files.dead, TRY(read_shaped(files.dead, {count}, kMeaning))));
  }
  for (long i = 0; i < count; ++i) {
    if (mirror.safe[i] >= mirror.min && mirror.safe[i] <= mirror.max) continue;
    return fail(ErrorKind::invalid,
                "the safe command of actuator {} is {}, which is not between mirror.min and "
                "mirror.max; see mirror.safe",
                i, mirror.safe[i]);
  }
  return mirror;
}

}  // namespace davit::rtc
