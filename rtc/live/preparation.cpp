#include "rtc/live/preparation.h"

#include <cblas.h>

#include "rtc/core/matrix_checks.h"
#include "rtc/io/matrix_files.h"
#include "rtc/io/pack_file.h"

namespace davit::rtc {
namespace {

void blas_product(int m, int n, int k, const double* a, const double* b, double* c) {
  cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, m, n, k, 1, a, k, b, n, 1, c, n);
}

// For each slope of `fewer`, its number among those of `all`.
std::vector<int> slopes_within(const Sensor& all, const Sensor& fewer) {
  const std::vector<int> cells = places_in(mask_of(all));
  std::vector<int> slopes;
  for (int slope = 0; slope < all.slopes(); ++slope) {
    if (fewer.valid[cells[slope % cells.size()]] != 0) slopes.push_back(slope);
  }
  return slopes;
}

void mute(Sensor& sensor, int cell) {
  const int corner = (sensor.first_y + cell / sensor.grid_x * sensor.size) * sensor.width +
                     sensor.first_x + cell % sensor.grid_x * sensor.size;
  for (int y = 0; y < sensor.size; ++y)
    std::fill_n(&sensor.weights[corner + y * sensor.width], sensor.size, 0.0F);
}

// Puts in zeros for the slopes that a smaller mask lacks.
void widen_to(const Model& model, const std::vector<Sensor>& sensors, Matrices& matrices) {
  if (matrices.interaction.rows() == model.slopes()) return;
  const int actuators = model.mirror.actuators();
  std::vector<int> given_as(model.slopes(), -1);
  for (int index = 0, next = 0; index < std::ssize(sensors); ++index) {
    for (const int slope : slopes_within(model.sensors[index], sensors[index]))
      given_as[model.first_slope(index) + slope] = next++;
  }
  Matrices wide{Matrix(actuators, model.slopes()), {model.slopes(), actuators}, matrices.law};
  for (int to = 0; to < model.slopes(); ++to) {
    std::vector<float> row(actuators);
    if (const int from = given_as[to]; from >= 0) {
      matrices.interaction.visit_row(from, [&](int i, float value) { row[i] = value; });
      for (int i = 0; i < actuators; ++i)
        wide.reconstructor[i][to] = matrices.reconstructor[i][from];
    }
    wide.interaction.add_row(row);
  }
  matrices = std::move(wide);
}

Result<Matrices> read_sources(const Setup& setup, const Model& model, const Sources& sources) {
  // OpenBLAS's own threads would run on the loop's CPUs.
  openblas_set_num_threads(1);
  Setup as_given = setup;
  as_given.model.sensors = sources.sensors;
  Matrices matrices = TRY(read_matrices(as_given, sources.files));
  widen_to(model, sources.sensors, matrices);
  return matrices;
}

Result<Compressed> fold_stably(const Model& model, const Plan& plan, const Matrices& matrices,
                               const MatrixFiles& files, Precision precision, double error,
                               int threads) {
  Compressed result{
      fold(model, plan, matrices, error > 0 ? Precision::fp32 : precision, blas_product, threads),
      {}};
  if (matrices.law == LawKind::pseudo_open_loop) {
    if (const Fault fault = check_strength(matrices, &result.folded))
      return refuse_matrices(*fault, files);
  }
  if (error > 0) {
    const Neighbours neighbours(model, plan, matrices.interaction);
    result = compress(result.folded, neighbours, precision, error, threads);
  }
  Folded& folded = result.folded;
  if (matrices.law == LawKind::integrator) folded.terms.strength = strength_of(matrices);
  const double feedback = rounding_feedback(model, plan, matrices, folded);
  if (feedback < kMostRoundingFeedback) return result;
  return fail(ErrorKind::invalid,
              "in {} the loop would be unstable: {} {} feeds {:.2g} times a command back in "
              "each frame; {}{}damp R's weakest modes, as with a larger --rcond",
              precision_name(precision), folded.compressed() ? "compressing" : "rounding",
              files.reconstructor.native(), feedback,
              folded.compressed() ? "lower --error, or " : "",
              precision == Precision::fp32 ? "" : "choose a finer precision, or ");
}

Result<Folded> read_pack_for(const Setup& setup, const Model& model, const Plan& plan, Shard rank,
                             const Path& path) {
  Folded folded = TRY(read_pack(path, model, plan, rank));
  const Precision precision = folded.reconstructor.precision;
  const LawKind law = folded.terms.law;
  if (precision == setup.precision && setup.law.value_or(law) == law) return folded;
  return fail(ErrorKind::conflict,
              "{} is packed in {} for the {} law, but the loop runs in {} with the {} law",
              path.native(), precision_name(precision), law_name(law),
              precision_name(setup.precision), law_name(setup.law.value_or(law)));
}

}  // namespace

Result<Model> model_with(const Setup& setup, const std::vector<Sensor>& sensors) {
  Model model = setup.model;
  for (std::size_t index = 0; index < sensors.size(); ++index) {
    const Sensor& running = setup.model.sensors[index];
    const Sensor& fresh = sensors[index];
    if (shape_of(fresh) != shape_of(running) ||
        mask_of(fresh).extents != mask_of(running).extents) {
      return fail(ErrorKind::invalid,
                  "the frame or grid of sensor {} has another size; restart the loop", index);
    }
    const std::vector<int> slopes = slopes_within(running, fresh);
    if (std::ssize(slopes) != fresh.slopes()) {
      return fail(
          ErrorKind::invalid,
          "the mask of sensor {} has subapertures that the loop did not start with; restart it",
          index);
    }
    Sensor& sensor = model.sensors[index] = fresh;
    sensor.valid = running.valid;
    sensor.reference = running.reference;
    for (std::size_t i = 0; i < slopes.size(); ++i)
      sensor.reference[slopes[i]] = fresh.reference[i];
    for (const int cell : places_in(mask_of(running))) {
      if (fresh.valid[cell] == 0) mute(sensor, cell);
    }
  }
  return model;
}

Result<Folded> prepare(const Setup& setup, Shard rank, const Sources& sources, int threads) {
  const Model model = TRY(model_with(setup, sources.sensors));
  const Plan plan(model, rank);
  const Path& file = sources.files.reconstructor;
  if (is_pack(file)) return read_pack_for(setup, model, plan, rank, file);
  const Matrices matrices = TRY(read_sources(setup, model, sources));
  return TRY(fold_stably(model, plan, matrices, sources.files, setup.precision, 0, threads)).folded;
}

Result<Terms> load_matrices(const Setup& setup, Shard rank, const Sources& sources, int threads,
                            Engine& engine, int bank) try {
  Folded folded = TRY(prepare(setup, rank, sources, threads));
  if (const Fault fault = engine.load(bank, folded)) return fail("{}", *fault);
  return std::move(folded.terms);
} catch (const std::bad_alloc&) {
  return fail("there is not enough memory to load {}", sources.files.reconstructor.native());
}

Result<TileForms> pack(const Setup& setup, const PackOptions& options, const Path& path) {
  const Model& model = setup.model;
  const Path& file = setup.matrices.reconstructor;
  if (is_pack(file)) {
    return fail(ErrorKind::invalid, "{} is a pack already; name R's FITS file with --reconstructor",
                file.native());
  }
  PackWriter writer = TRY(PackWriter::create(path));
  const Matrices matrices = TRY(read_sources(setup, model, {setup.matrices, model.sensors}));
  TileForms forms;
  for (Shard rank{0, options.ranks}; rank.index < rank.count; ++rank.index) {
    const auto [folded, own] = TRY(fold_stably(model, Plan(model, rank), matrices, setup.matrices,
                                               setup.precision, options.error, setup.threads));
    TRY(writer.append(model, rank, folded));
    forms = {forms.nothing + own.nothing, forms.low_rank + own.low_rank, forms.dense + own.dense};
  }
  TRY(writer.commit());
  return forms;
}

Result<> check_gain(const Model& model, const Terms& terms, double gain) {
  if (gain < gain_limit(model, terms)) return {};
  return fail(ErrorKind::invalid,
              "with this R and a delay of {:g}, an integrator is unstable from a gain of {:.3g}; "
              "lower the gain, which is {:g}",
              model.delay, gain_limit(model, terms), gain);
}

}  // namespace davit::rtc
