#include "rtc/io/matrix_files.h"

#include <cblas.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "rtc/core/matrix_checks.h"
#include "rtc/core/matrix_math.h"
#include "rtc/io/lapack.h"

namespace davit::rtc {
namespace {

std::vector<int> first_numbers(long count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

// Where each slope lies in a map of rows x columns. Empty if that is no map of these slopes.
std::vector<int> slope_places(const Model& model, long rows, long columns) {
  if (model.sensors.size() != 1) return {};
  const Sensor& sensor = model.sensors[0];
  std::vector<int> places = places_in(mask_of(sensor));
  if (sensor.ready_slopes)
    return rows == sensor.height && columns == sensor.width ? places : std::vector<int>();
  const bool side_by_side = rows == sensor.grid_y && columns == 2 * sensor.grid_x;
  const bool stacked = rows == 2 * sensor.grid_y && columns == sensor.grid_x;
  if (!side_by_side && !stacked) {
    return first_numbers(rows == 2 && 2 * columns == sensor.slopes() ? sensor.slopes() : 0);
  }
  const std::size_t half = places.size();
  for (std::size_t i = 0; i < half; ++i) {
    if (side_by_side) places[i] += places[i] / sensor.grid_x * sensor.grid_x;
    places.push_back(places[i] + sensor.grid_x * (side_by_side ? 1 : sensor.grid_y));
  }
  return places;
}

// As actuators x slopes. A cube may have a layer for each place in the mirror's map.
Result<Matrix> from_cube(const Setup& setup, const Path& path, const FitsArray& cube) {
  const int actuators = setup.model.mirror.actuators();
  const std::vector<int> places = slope_places(setup.model, cube.extents[1], cube.extents[2]);
  const bool mapped =
      cube.extents[0] != actuators && cube.extents[0] == std::ssize(setup.actuator_map.values);
  const std::vector<int> layers =
      mapped ? places_in(setup.actuator_map) : first_numbers(cube.extents[0]);
  if (places.empty() || std::ssize(layers) != actuators) {
    return fail(
        ErrorKind::invalid,
        "{} is {}, but a cube must have a layer for each of {} actuators, with the slopes of one "
        "sensor: two maps like valid.fits, x beside or above y, or one map of ready slopes",
        path.native(), extents_text(cube.extents), actuators);
  }
  Matrix matrix(actuators, setup.model.slopes());
  for (int row = 0; row < actuators; ++row) {
    const float* layer = &cube.values[layers[row] * cube.extents[1] * cube.extents[2]];
    std::ranges::transform(places, matrix[row], [&](int place) { return layer[place]; });
  }
  return matrix;
}

// A file with two axes, or three if it is a cube.
struct MatrixFile {
  static Result<MatrixFile> open(const Path& path) {
    FitsImage image = TRY(FitsImage::open(path));
    Extents extents = image.extents();
    for (auto one = std::ranges::find(extents, 1); extents.size() > 2 && one != extents.end();
         one = std::ranges::find(extents, 1)) {
      extents.erase(one);
    }
    if (extents.size() > 1 && extents.size() < 4 && std::ranges::max(extents) <= INT_MAX)
      return MatrixFile{path, std::move(image), extents};
    return fail(ErrorKind::invalid, "{} is {}, but must be a matrix or a cube", path.native(),
                extents_text(extents));
  }

  bool is_cube() const { return extents.size() == 3; }
  int rows() const { return static_cast<int>(extents[0]); }
  int columns() const { return static_cast<int>(extents[1]); }

  // Through a buffer that stays in the cache.
  template <class Take>
  Result<> read_rows(const Take& take) const {
    const std::size_t width = columns();
    std::vector<float> buffer(std::max<std::size_t>((64 << 10) / width, 1) * width);
    for (std::size_t first = 0; first < image.size(); first += buffer.size()) {
      buffer.resize(std::min(buffer.size(), image.size() - first));
      TRY(image.read(first, buffer));
      for (std::size_t at = 0; at < buffer.size(); at += width)
        take(std::span<const float>(buffer).subspan(at, width));
    }
    return {};
  }

  // A cube gives actuators x slopes.
  Result<Matrix> read(const Setup& setup) const {
    if (is_cube()) {
      FitsArray cube{extents, std::vector<float>(image.size())};
      TRY(image.read(0, cube.values));
      return from_cube(setup, path, cube);
    }
    Matrix matrix = reserve_matrix(rows(), columns());
    TRY(read_rows([&](std::span<const float> row) {
      matrix.values.insert(matrix.values.end(), row.begin(), row.end());
    }));
    return matrix;
  }

  Path path;
  FitsImage image;
  Extents extents;
};

// A sparse matrix never lies in memory with its zeros.
Result<Interaction> read_compactly(const Setup& setup, const Path& path) {
  const MatrixFile file = TRY(MatrixFile::open(path));
  if (file.is_cube()) return Interaction(TRY(read_interaction(setup, path)));
  Interaction interaction(file.rows(), file.columns());
  TRY(file.read_rows([&](std::span<const float> row) { interaction.add_row(row); }));
  return interaction;
}

Result<LawKind> law_for(const Setup& setup, const Path& reconstructor) {
  if (setup.law) return *setup.law;
  const std::string asked = TRY(FitsImage::open(reconstructor)).keyword("LAW");
  return asked.empty() ? LawKind::pseudo_open_loop
                       : about(reconstructor.native() + ": LAW", parse_law(asked));
}

// R += B' diag(gains - 1) (B B')^-1 B R, for modes B that need not be orthogonal.
Result<> apply_modal_gains(const Setup& setup, Matrix& reconstructor) {
  const std::vector<float> gains = TRY(read_fits(setup.modal_gains)).values;
  const FitsArray modes = TRY(read_fits(setup.modes));
  const auto count = static_cast<int>(gains.size());
  const int n = reconstructor.rows;
  const int slopes = reconstructor.columns;
  if (without_ones(modes.extents) != without_ones({count, n})) {
    return fail(ErrorKind::invalid,
                "{} is {}, but must be {} x {} (a mode for each gain x actuators)",
                setup.modes.native(), extents_text(modes.extents), count, n);
  }
  if (!std::ranges::all_of(gains, [](float gain) { return gain >= 0 && gain <= 100; })) {
    return fail(ErrorKind::invalid, "{} has a gain that is not between 0 and 100",
                setup.modal_gains.native());
  }
  // To LAPACK, which counts by columns, the modes are B'.
  const std::vector<double> basis(modes.values.begin(), modes.values.end());
  std::vector<double> gram(std::size_t(count) * count);
  cblas_dsyrk(CblasColMajor, CblasLower, CblasTrans, count, n, 1, basis.data(), n, 0, gram.data(),
              count);
  const std::vector<double> lengths = gram;
  std::vector<double> dual(basis.size());
  cblas_domatcopy(CblasColMajor, CblasTrans, n, count, 1, basis.data(), n, dual.data(), count);
  int info = 0;
  dposv_("L", &count, &n, gram.data(), &count, dual.data(), &count, &info, 1);
  for (std::size_t at = 0; at < gram.size(); at += count + 1) {
    if (info == 0 && gram[at] * gram[at] > 1e-8 * lengths[at]) continue;
    return fail(ErrorKind::invalid, "the modes in {} are not finite and independent",
                setup.modes.native());
  }
  std::vector<float> weighted(dual.size());
  for (std::size_t at = 0; at < dual.size(); ++at)
    weighted[at] = static_cast<float>(dual[at] * (gains[at % count] - 1));
  Matrix change(count, slopes);
  cblas_sgemm(CblasRowMajor, CblasTrans, CblasNoTrans, count, slopes, n, 1, weighted.data(), count,
              reconstructor[0], slopes, 0, change[0], slopes);
  cblas_sgemm(CblasRowMajor, CblasTrans, CblasNoTrans, n, slopes, count, 1, modes.values.data(), n,
              change[0], slopes, 1, reconstructor[0], slopes);
  return {};
}

}  // namespace

Result<Matrix> read_interaction(const Setup& setup, const Path& path) {
  const MatrixFile file = TRY(MatrixFile::open(path));
  Matrix layers = TRY(file.read(setup));
  if (!file.is_cube()) return layers;
  Matrix turned(layers.columns, layers.rows);
  cblas_somatcopy(CblasRowMajor, CblasTrans, layers.rows, layers.columns, 1, layers[0],
                  layers.columns, turned[0], turned.columns);
  return turned;
}

Result<Matrices> read_matrices(const Setup& setup, const MatrixFiles& files) {
  Matrices matrices;
  matrices.reconstructor = TRY(TRY(MatrixFile::open(files.reconstructor)).read(setup));
  matrices.interaction = TRY(read_compactly(setup, files.interaction));
  matrices.law = TRY(law_for(setup, files.reconstructor));
  Fault fault = check_values(setup.model, matrices);
  if (!fault && matrices.law == LawKind::integrator) fault = check_strength(matrices);
  if (fault) return refuse_matrices(*fault, files);
  if (!setup.modes.empty()) TRY(apply_modal_gains(setup, matrices.reconstructor));
  return matrices;
}

Failure refuse_matrices(const std::string& fault, const MatrixFiles& files) {
  return fail(ErrorKind::invalid, "{} (R is {}, D is {})", fault, files.reconstructor.native(),
              files.interaction.native());
}

FitsCard law_card(LawKind law) { return {"LAW", std::string(law_name(law)), "the control law"}; }

}  // namespace davit::rtc
