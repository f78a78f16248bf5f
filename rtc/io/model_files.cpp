#include "rtc/io/model_files.h"

#include <algorithm>
#include <cmath>

#include "common/log.h"
#include "common/text.h"
#include "rtc/core/arithmetic.h"
#include "rtc/io/pack_file.h"

namespace davit::rtc {
namespace {

Result<std::vector<float>> read_shaped(const Path& path, const Extents& wanted,
                                       std::string_view meaning) {
  FitsArray array = TRY(read_fits(path));
  if (without_ones(array.extents) == without_ones(wanted)) return std::move(array.values);
  return fail(ErrorKind::invalid, "{} is {}, but must be {} ({})", path.native(),
              extents_text(array.extents), extents_text(wanted), meaning);
}

// The mean of the file's frames.
Result<FitsArray> read_plane(const Path& path) {
  const FitsImage image = TRY(FitsImage::open_frames(path));
  const Extents& found = image.extents();
  if (found[1] > 0x7fff || found[2] > (found[1] == 1 ? 1 << 24 : 0x7fff)) {
    return fail(ErrorKind::invalid, "{} has frames of {} x {}, which is too large", path.native(),
                found[1], found[2]);
  }
  FitsArray plane{{found[1], found[2]}, std::vector<float>(found[1] * found[2])};
  std::vector<double> sums(plane.values.size());
  for (long frame = 0; frame < found[0]; ++frame) {
    TRY(image.read(frame * sums.size(), plane.values));
    std::ranges::transform(sums, plane.values, sums.begin(), std::plus());
  }
  std::ranges::transform(sums, plane.values.begin(), [&](double sum) {
    return static_cast<float>(sum / static_cast<double>(found[0]));
  });
  return plane;
}

Result<std::vector<float>> read_like_dark(const Path& path, const Extents& frame) {
  FitsArray plane = TRY(read_plane(path));
  if (plane.extents == frame) return std::move(plane.values);
  return fail(ErrorKind::invalid, "{} is {}, but must be {} (as dark.fits)", path.native(),
              extents_text(plane.extents), extents_text(frame));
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

Result<long> count_actuators(const MirrorFiles& files, const FitsArray& map,
                             const Path& reconstructor, int slopes) {
  if (files.actuators > 0) return files.actuators;
  if (!map.values.empty()) return std::ssize(places_in(map));
  if (!path_exists(find_fits(reconstructor))) {
    return fail(ErrorKind::not_found, "there is no {}, so mirror.actuators must give their number",
                reconstructor.native());
  }
  if (is_pack(reconstructor)) return TRY(summarise_pack(reconstructor)).actuators;
  // A transposed matrix is refused later, as such.
  const FitsImage image = TRY(FitsImage::open(reconstructor));
  const Extents extents = without_ones(image.extents());
  if (image.size() == static_cast<std::size_t>(slopes) || extents.empty()) return 1;
  return extents.size() == 2 && extents.front() == slopes ? extents.back() : extents.front();
}

// A row, or an image like `map`, of which the marked values count.
Result<std::vector<float>> read_masked(const Path& path, const FitsArray& map, long count,
                                       std::string_view meaning) {
  Result<std::vector<float>> row = read_shaped(path, {count}, meaning);
  const std::vector<int> places = places_in(map);
  if (row || std::ssize(places) != count) return row;
  const auto image = read_shaped(path, map.extents, "");
  if (!image) return row;
  std::vector<float> values(count);
  std::ranges::transform(places, values.begin(), [&](int place) { return (*image)[place]; });
  return values;
}

Result<std::vector<float>> read_reference(const Path& path, const Sensor& sensor) {
  const long count = std::ranges::count(sensor.valid, 1);
  if (!sensor.ready_slopes) {
    auto slopes = read_shaped(path, {2, count}, "");
    return slopes ? slopes : read_shaped(path, {2 * count}, "x, then y, of the valid subapertures");
  }
  if (!path_exists(find_fits(path))) return std::vector<float>(count);
  return read_masked(path, mask_of(sensor), count, "one for each valid slope");
}

}  // namespace

FitsArray mask_of(const Sensor& sensor) {
  return {{sensor.grid_y, sensor.grid_x}, {sensor.valid.begin(), sensor.valid.end()}};
}

std::vector<int> places_in(const FitsArray& mask) {
  std::vector<int> places;
  for (int at = 0; at < std::ssize(mask.values); ++at) {
    if (mask.values[at] != 0) places.push_back(at);
  }
  return places;
}

Result<Sensor> read_pixel_files(const SensorFiles& files) {
  Sensor sensor = files.settings;
  FitsArray dark = TRY(read_plane(files.folder / "dark.fits"));
  const Extents frame = dark.extents;
  sensor.height = static_cast<int>(frame[0]);
  sensor.width = static_cast<int>(frame[1]);
  sensor.dark = std::move(dark.values);
  sensor.flat = TRY(read_like_dark(files.folder / "flat.fits", frame));
  sensor.background = TRY(read_like_dark(files.folder / "background.fits", frame));
  sensor.weights.assign(sensor.dark.size(), 1);
  if (!files.weights.empty()) sensor.weights = TRY(read_like_dark(files.weights, frame));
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
  return sensor;
}

Result<> read_mask(const SensorFiles& files, Sensor& sensor) {
  const Path mask = files.folder / "valid.fits";
  const FitsArray valid = TRY(read_plane(mask));
  sensor.grid_y = static_cast<int>(valid.extents[0]);
  sensor.grid_x = static_cast<int>(valid.extents[1]);
  sensor.valid = TRY(to_mask(mask, valid.values));
  if (places_in(valid).empty())
    return fail(ErrorKind::invalid, "{} marks no subaperture", mask.native());
  if (!sensor.ready_slopes) return fit_grid(mask, sensor);
  sensor.height = sensor.grid_y;
  sensor.width = sensor.grid_x;
  return {};
}

Result<Sensor> read_sensor(const SensorFiles& files) {
  Sensor sensor = files.settings;
  if (!sensor.ready_slopes) sensor = TRY(read_pixel_files(files));
  TRY(read_mask(files, sensor));
  const Path reference = files.folder / "ref_slopes.fits";
  sensor.reference = TRY(read_reference(reference, sensor));
  TRY(check_finite(reference, sensor.reference));
  return sensor;
}

Result<FitsArray> read_actuator_map(const Path& folder) {
  const Path path = find_fits(folder / "actuators.fits");
  if (!path_exists(path)) return FitsArray();
  FitsArray map = TRY(read_fits(path));
  TRY(check_finite(path, map.values));
  if (places_in(map).empty())
    return fail(ErrorKind::invalid, "{} marks no actuator", path.native());
  map.extents = without_ones(map.extents);
  return map;
}

Result<Mirror> read_mirror(const MirrorFiles& files, const FitsArray& map,
                           const Path& reconstructor, int slopes) {
  Mirror mirror = files.settings;
  const long count = TRY(count_actuators(files, map, reconstructor, slopes));
  mirror.safe.resize(count);
  mirror.dead.resize(count);
  constexpr std::string_view kMeaning = "one for each actuator";
  if (!files.safe.empty()) mirror.safe = TRY(read_masked(files.safe, map, count, kMeaning));
  if (!files.dead.empty()) {
    mirror.dead = TRY(to_mask(files.dead, TRY(read_masked(files.dead, map, count, kMeaning))));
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
