#include "rtc/tools/take.h"

#include <algorithm>
#include <cmath>

#include "rtc/tools/slope_reader.h"

namespace davit::rtc {
namespace {

// Nothing is written until all sensors have been measured.
using NewFiles = std::vector<std::pair<Path, FitsArray>>;

// Adds a whole frame that `seen` does not have, if there is one.
bool add_new_frame(const Ring& ring, std::array<FrameNumber, Ring::kSlots>& seen,
                   std::vector<double>& sums) {
  for (int slot = 0; slot < Ring::kSlots; ++slot) {
    const auto [frame, rows] = ring.progress(slot);
    if (std::cmp_not_equal(rows, ring.shape().height) || std::exchange(seen[slot], frame) == frame)
      continue;
    const auto* words = reinterpret_cast<const std::uint16_t*>(ring.values(slot));
    const auto* floats = reinterpret_cast<const float*>(ring.values(slot));
    const std::vector<float> image = ring.shape().value_bytes == 2
                                         ? std::vector<float>(words, words + sums.size())
                                         : std::vector<float>(floats, floats + sums.size());
    if (!ring.still_holds(frame)) continue;
    std::ranges::transform(sums, image, sums.begin(), std::plus());
    return true;
  }
  return false;
}

std::vector<float> mean_of(const std::vector<double>& sums, int count) {
  std::vector<float> mean(sums.size());
  std::ranges::transform(sums, mean.begin(),
                         [&](double sum) { return static_cast<float>(sum / count); });
  return mean;
}

Result<FitsArray> mean_frame(const Endpoint& input, FrameShape shape, int frames,
                             const std::atomic<bool>& signalled) {
  PacketCounts counts;
  const auto receiver = TRY(Receiver::open(input, shape, counts));
  const Ring ring = receiver->ring();
  std::array<FrameNumber, Ring::kSlots> seen{};
  for (int slot = 0; slot < Ring::kSlots; ++slot) seen[slot] = ring.progress(slot).frame;
  std::vector<double> sums(shape.values());
  for (int frame = 0; frame < frames; ++frame) {
    for (Backoff backoff(kSharedPatience); !add_new_frame(ring, seen, sums); backoff.pause()) {
      receiver->receive({});
      if (signalled) return fail("interrupted");
      if (backoff.waited() > kCameraPatience)
        return fail(ErrorKind::timeout, "no whole frames arrive from {}", input.text());
    }
    TRY(receiver->follow());
  }
  return FitsArray{{shape.height, shape.width}, mean_of(sums, frames)};
}

// A new sensor also gets a flat and a background that do nothing.
Result<> take_dark(const SensorPlace& place, const Take& request,
                   const std::atomic<bool>& signalled, NewFiles& files) {
  const Path& folder = place.files.folder;
  const Result<FrameShape> shape =
      Receiver::shape_at(*place.input).or_else([&](const Error& error) {
        return read_pixel_files(place.files)
            .map([](const Sensor& sensor) { return shape_of(sensor); })
            .map_error([&](const Error& other) {
              return Error{error.kind, fmt::format("{}, and {}", error.message, other.message)};
            });
      });
  const FitsArray dark = TRY(mean_frame(*place.input, TRY(shape), request.frames, signalled));
  files.emplace_back(folder / "dark.fits", dark);
  for (const auto& [name, value] : {std::pair("flat.fits", 1.0F), {"background.fits", 0.0F}}) {
    if (path_exists(find_fits(folder / name))) continue;
    files.emplace_back(folder / name,
                       FitsArray{dark.extents, std::vector(dark.values.size(), value)});
  }
  return {};
}

std::vector<double> flux_by_cell(const Sensor& sensor, const std::vector<float>& image) {
  std::vector<double> flux(std::size_t(sensor.grid_x) * sensor.grid_y);
  for (int y = 0; y < sensor.grid_y * sensor.size; ++y) {
    for (int x = 0; x < sensor.grid_x * sensor.size; ++x) {
      const int at = (sensor.first_y + y) * sensor.width + sensor.first_x + x;
      const double light = (image[at] - sensor.dark[at]) * sensor.flat[at] - sensor.background[at];
      if (std::isfinite(light)) flux[y / sensor.size * sensor.grid_x + x / sensor.size] += light;
    }
  }
  return flux;
}

// The references follow the mask: a subaperture keeps its own, and a new one gets 0.
FitsArray references_for(const FitsArray& mask, const Result<Sensor>& old) {
  const std::vector<int> cells = places_in(mask);
  FitsArray reference{{2, std::ssize(cells)}, std::vector<float>(2 * cells.size())};
  const std::vector<int> before = old ? places_in(mask_of(*old)) : std::vector<int>();
  for (std::size_t i = 0; i < before.size(); ++i) {
    const auto found = std::ranges::lower_bound(cells, before[i]);
    if (found == cells.end() || *found != before[i]) continue;
    for (const std::size_t axis : {0, 1}) {
      reference.values[axis * cells.size() + (found - cells.begin())] =
          old->reference[axis * before.size() + i];
    }
  }
  return reference;
}

Result<> take_mask(const SensorPlace& place, const Take& request,
                   const std::atomic<bool>& signalled, NewFiles& files) {
  const Path& folder = place.files.folder;
  Sensor sensor = TRY(read_pixel_files(place.files));
  if (path_exists(find_fits(folder / "valid.fits"))) {
    TRY(read_mask(place.files, sensor));
  } else if (sensor.size > 0) {
    sensor.grid_x = (sensor.width - sensor.first_x) / sensor.size;
    sensor.grid_y = (sensor.height - sensor.first_y) / sensor.size;
  }
  if (sensor.grid_x < 1 || sensor.grid_y < 1)
    return fail(ErrorKind::invalid,
                "a first mask needs a subaperture in [[sensor]] that fits the frame");
  const FitsArray image =
      TRY(mean_frame(*place.input, shape_of(sensor), request.frames, signalled));
  const std::vector<double> flux = flux_by_cell(sensor, image.values);
  // Not the brightest, which may hold a hot pixel.
  std::vector<double> sorted = flux;
  std::ranges::sort(sorted);
  const double full = sorted[sorted.size() * 9 / 10];
  // Only noise gives a flux under zero.
  if (full <= 0 || full < -5 * sorted[sorted.size() / 10])
    return fail("{} shows no light", place.input->text());
  FitsArray mask{{sensor.grid_y, sensor.grid_x}, {}};
  for (const double own : flux) mask.values.push_back(own >= request.share * full ? 1 : 0);
  const Result<Sensor> old = read_sensor(place.files);
  if (!old && path_exists(find_fits(folder / "ref_slopes.fits"))) return fail(old.error());
  files.emplace_back(folder / "ref_slopes.fits", references_for(mask, old));
  files.emplace_back(folder / "valid.fits", std::move(mask));
  return {};
}

Result<> take_references(Setup setup, const Take& request, const std::atomic<bool>& signalled,
                         NewFiles& files) {
  setup.model.sensors.clear();
  for (const SensorPlace& place : setup.places) {
    Sensor sensor = place.files.settings;
    if (!sensor.ready_slopes) sensor = TRY(read_pixel_files(place.files));
    TRY(read_mask(place.files, sensor));
    sensor.reference.resize((sensor.ready_slopes ? 1 : 2) * places_in(mask_of(sensor)).size());
    setup.model.sensors.push_back(std::move(sensor));
  }
  const auto reader = TRY(SlopeReader::open(setup, signalled));
  std::vector<double> sums(setup.model.slopes());
  for (int frame = 0; frame < request.frames; ++frame) {
    const std::span<const float> slopes = TRY(reader->next());
    std::ranges::transform(sums, slopes, sums.begin(), std::plus());
  }
  const std::vector<float> mean = mean_of(sums, request.frames);
  for (int i = 0; i < std::ssize(setup.places); ++i) {
    const std::vector<float> own(mean.begin() + setup.model.first_slope(i),
                                 mean.begin() + setup.model.first_slope(i + 1));
    files.emplace_back(setup.places[i].files.folder / "ref_slopes.fits",
                       FitsArray{{std::ssize(own)}, own});
  }
  return {};
}

Result<> check_takeable(const Setup& setup, const Take& request) {
  constexpr std::array kNames{"dark.fits", "valid.fits", "ref_slopes.fits"};
  for (const SensorPlace& place : setup.places) {
    if (!place.input)
      return fail(ErrorKind::invalid, "{} needs an input in each [[sensor]]", setup.file.native());
    if (place.files.settings.ready_slopes && request.what != Take::What::reference) {
      return fail(ErrorKind::invalid, "{} gives ready slopes, which have only a reference to take",
                  place.input->text());
    }
    const Path& folder = place.files.folder;
    if (std::ranges::count(setup.places, folder,
                           [](const SensorPlace& other) { return other.files.folder; }) > 1) {
      return fail(ErrorKind::invalid, "several sensors share {}; give each a folder",
                  folder.native());
    }
    const Path file = find_fits(folder / kNames.at(static_cast<int>(request.what)));
    if (!request.force && path_exists(file))
      return fail(ErrorKind::conflict, "{} exists; give --force", file.native());
  }
  return {};
}

}  // namespace

Result<std::vector<Path>> take(const Setup& setup, const Take& request,
                               const std::atomic<bool>& signalled) {
  TRY(check_takeable(setup, request));
  NewFiles files;
  if (request.what == Take::What::reference) TRY(take_references(setup, request, signalled, files));
  for (const SensorPlace& place : setup.places) {
    if (request.what == Take::What::dark) TRY(take_dark(place, request, signalled, files));
    if (request.what == Take::What::mask) TRY(take_mask(place, request, signalled, files));
  }
  std::vector<Path> written;
  for (const auto& [path, array] : files) {
    TRY(make_folder(path.parent_path()));
    TRY(write_fits(path, array.extents, array.values));
    written.push_back(path);
  }
  return written;
}

}  // namespace davit::rtc
