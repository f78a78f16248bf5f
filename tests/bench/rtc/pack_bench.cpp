// Makes the large loops with which docs/rtc-engines.md measures packs, and measures them.
#include <fcntl.h>

#include <algorithm>
#include <random>

#include "rtc/check/timing.h"
#include "rtc/core/matrix_checks.h"
#include "rtc/cpu/cpu_engine.h"
#include "rtc/live/preparation.h"
#include "rtc/tools/invert.h"
#include "sim/rtc/large_telescope.h"

namespace davit::rtc {
namespace {

using sim::LargeTelescope;
using sim::TelescopeDesign;

constexpr int kSpotPixels = 8;
constexpr int kSkyFrames = 500;
constexpr int kSettlingFrames = 100;

Result<> write_sensors(const Path& folder, const LargeTelescope& telescope) {
  TRY(make_folder(folder));
  const Matrix mask = telescope.mask();
  TRY(write_matrix(folder / "valid.fits", mask));
  TRY(write_matrix(folder / "ref_slopes.fits",
                   Matrix(1, telescope.slopes() / telescope.sensors())));
  Matrix frame(mask.rows * kSpotPixels, mask.columns * kSpotPixels);
  for (const char* name : {"dark.fits", "background.fits"}) TRY(write_matrix(folder / name, frame));
  std::ranges::fill(frame.values, 1);
  TRY(write_matrix(folder / "flat.fits", frame));
  std::string settings = "precision = 'int8'\ndelay = 0.3\n";
  for (int i = 0; i < telescope.sensors(); ++i) settings += "[[sensor]]\n";
  return replace_file(folder / "loop.toml", settings);
}

// Each spot is shared among four pixels so that its centre of gravity is the slope.
std::vector<float> spots(const Sensor& sensor, std::span<const float> slopes) {
  std::vector<float> image(sensor.dark.size());
  for (std::size_t i = 0; const int cell : places_in(mask_of(sensor))) {
    const auto place = [&](std::size_t slope) {
      return std::clamp(slopes[slope] + (kSpotPixels - 1) / 2.0F, 0.0F, kSpotPixels - 1.001F);
    };
    const float x = place(i);
    const float y = place(i++ + slopes.size() / 2);
    for (const float row : {std::floor(y), std::floor(y) + 1}) {
      for (const float column : {std::floor(x), std::floor(x) + 1}) {
        image[(cell / sensor.grid_x * kSpotPixels + static_cast<int>(row)) * sensor.width +
              cell % sensor.grid_x * kSpotPixels + static_cast<int>(column)] =
            60000 * (1 - std::abs(x - column)) * (1 - std::abs(y - row));
      }
    }
  }
  return image;
}

// Closes the loop through the CPU engine, and gives the RMS wavefront in nanometres.
double residual(const LargeTelescope& telescope, const Model& model, const Folded& folded) {
  const Plan plan(model);
  const LocalRings rings(model, plan);
  const auto engine = make_cpu_engine({plan, rings.rings()});
  engine->load(0, folded);
  Law law(model);
  double sum = 0;
  for (int frame = 0; frame < kSkyFrames; ++frame) {
    const std::span<const float> shape = law.prepare(folded.terms, 0.5);
    const std::vector<float> slopes = telescope.measure(frame, shape);
    if (frame >= kSettlingFrames) sum += telescope.variance(frame, shape);
    for (int i = 0; i < telescope.sensors(); ++i) {
      const Sensor& sensor = model.sensors[i];
      rings.put(i, 0,
                spots(sensor, std::span(slopes).subspan(model.first_slope(i), sensor.slopes())));
    }
    engine->begin(0, shape);
    engine->advance(0, plan.block_count());
    if (!engine->finish() || !law.close(engine->sums())) return NAN;
  }
  return 1e3 * std::sqrt(sum / (kSkyFrames - kSettlingFrames));
}

Result<Folded> prepare_from(const Setup& setup, const Path& reconstructor) {
  return prepare(setup, {}, {{reconstructor, setup.matrices.interaction}, setup.model.sensors}, 1);
}

Result<> measure_compression(const TelescopeDesign& design, const Path& folder, double error) {
  LargeTelescope telescope(design);
  if (!path_exists(folder / "R.fits")) {
    TRY(write_sensors(folder, telescope));
    const Matrix d = telescope.interaction();
    TRY(write_matrix(folder / "D.fits", d));
    const Matrix r =
        TRY(telescope.sensors() > 1 ? telescope.minimum_variance() : reconstructor_for(d, 3e-3));
    TRY(write_matrix(folder / "R.fits", r));
  }
  Setup setup = TRY(Setup::load(folder));
  const Instant start = now();
  const TileForms tiles = TRY(pack(setup, {.error = error}, folder / "R.pack"));
  const std::chrono::duration<double> took = now() - start;
  const Folded packed = TRY(prepare_from(setup, folder / "R.pack"));
  const auto dense = static_cast<double>(Folded(Plan(setup.model), setup.precision).bytes());
  fmt::print(
      "{} x {}, error {:g}: packed in {:.1f} s into {:.1f} MB, {:.1f} times less than dense\n",
      telescope.slopes(), telescope.actuators(), error, took.count(),
      static_cast<double>(packed.bytes()) / 1e6, dense / static_cast<double>(packed.bytes()));
  fmt::print("tiles: {} empty, {} of low rank, {} dense\n", tiles.nothing, tiles.low_rank,
             tiles.dense);

  telescope.record_sky(kSkyFrames);
  setup.precision = Precision::fp32;
  const double exact =
      residual(telescope, setup.model, TRY(prepare_from(setup, setup.matrices.reconstructor)));
  const double found = residual(telescope, setup.model, packed);
  fmt::print("residual: {:.2f} nm in fp32, {:.2f} nm packed, {:+.2f}%\n", exact, found,
             100 * (found / exact - 1));
  return {};
}

// To invert D would take an hour, so R is its scaled transpose, with a little of every slope.
Result<> write_largest(const Path& folder, const LargeTelescope& telescope) {
  TRY(write_sensors(folder, telescope));
  Matrices matrices;
  {
    const Matrix d = telescope.interaction();
    TRY(write_matrix(folder / "D.fits", d));
    matrices.interaction = d;
  }
  Matrix& r = matrices.reconstructor = Matrix(telescope.actuators(), telescope.slopes());
  std::minstd_rand random(1);
  for (float& value : r.values) value = 1e-13F * (static_cast<float>(random()) - 0x1p30F);
  for (int slope = 0; slope < r.columns; ++slope)
    matrices.interaction.visit_row(slope, [&](int i, float value) { r[i][slope] -= value; });
  const auto strength = static_cast<float>(strength_of(matrices));
  for (float& value : r.values) value /= strength;
  return write_matrix(folder / "R.fits", r);
}

// Into fresh huge pages, with no conversion. Only the reading is timed.
Result<Nanoseconds> time_reading(const Path& path) {
  const Fd file = TRY(open_file(path, O_RDONLY));
  const std::size_t bytes = std::filesystem::file_size(path);
  const Nanoseconds start = monotonic();
  const auto memory = std::make_unique_for_overwrite<char[]>(bytes);
  advise_huge_pages(memory.get(), bytes);
  for (std::span room(memory.get(), bytes); !room.empty();) {
    const std::size_t count = TRY(read_some(file, room)).size();
    if (count == 0) return fail("{} has shrunk", path.native());
    room = room.subspan(count);
  }
  return monotonic() - start;
}

Result<> measure_packing(const Path& folder, int rounds) {
  TelescopeDesign design = TelescopeDesign::tomography(96);
  design.mirrors[1].pitch = 1.37;
  design.mirrors[2].pitch = 1.62;
  if (!path_exists(folder / "R.fits")) TRY(write_largest(folder, LargeTelescope(design)));
  Setup setup = TRY(Setup::load(folder));
  fmt::print("{} x {}\n", setup.model.slopes(), setup.model.mirror.actuators());
  for (int round = 0; round < rounds; ++round) {
    for (const Precision precision : {Precision::fp16, Precision::int8}) {
      setup.precision = precision;
      const Nanoseconds read = TRY(time_reading(setup.matrices.reconstructor)) +
                               TRY(time_reading(setup.matrices.interaction));
      const Nanoseconds start = monotonic();
      TRY(pack(setup, {}, folder / "R.pack"));
      const Nanoseconds packed = monotonic();
      TRY(prepare_from(setup, folder / "R.pack"));
      fmt::print("{}: read {:.2f} s, pack {:.2f} s, {:.2f} times as long; load {:.2f} s\n",
                 precision_name(precision), microseconds(read) / 1e6,
                 microseconds(packed - start) / 1e6,
                 microseconds(packed - start) / microseconds(read),
                 microseconds(monotonic() - packed) / 1e6);
      remove_file(folder / "R.pack");
    }
  }
  return {};
}

Result<> run_pack_bench(const std::vector<std::string>& words) {
  const std::string what = words.size() == 2 || words.size() == 3 ? words[0] : "";
  const auto number_or = [&](double usual) {
    return words.size() == 3 ? std::stod(words[2]) : usual;
  };
  const auto folder = [&] { return std::filesystem::absolute(words[1]); };
  if (what == "tomography")
    return measure_compression(TelescopeDesign::tomography(48), folder(), number_or(0.01));
  if (what == "mirror")
    return measure_compression(TelescopeDesign::one_mirror(90), folder(), number_or(0.01));
  if (what == "elt") return measure_packing(folder(), static_cast<int>(number_or(3)));
  return fail("usage: rtc-pack-bench tomography|mirror FOLDER [ERROR], or elt FOLDER [ROUNDS]");
}

}  // namespace
}  // namespace davit::rtc

int main(int argc, char** argv) try {
  const davit::Result<> done = davit::rtc::run_pack_bench({argv + 1, argv + argc});
  if (!done) fmt::print(stderr, "{}\n", done.error().message);
  return done ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
