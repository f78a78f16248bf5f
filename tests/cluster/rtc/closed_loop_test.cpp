// These need no cluster. They are here because they are too long to repeat under a sanitizer.
#include <cblas.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "rtc/check/reference.h"
#include "rtc/check/synthetic.h"
#include "rtc/core/compress.h"
#include "rtc/core/matrix_checks.h"
#include "rtc/core/matrix_math.h"
#include "rtc/io/telemetry_file.h"
#include "sim/rtc/large_telescope.h"
#include "tests/unit/rtc/pipeline.h"

namespace davit::rtc {
namespace {

// What the mirror is during the next frame, given each command in turn and its unit.
struct MirrorShape {
  template <class Command>
  void follow(const Command& command, double unit) {
    for (std::size_t i = 0; i < shape.size(); ++i) {
      shape[i] = 0.3 * last[i] + 0.7 * command[i] / unit;
      last[i] = command[i] / unit;
    }
  }
  std::vector<double> last;
  std::vector<double> shape = last;
};

// The reference and both precisions each close a loop of their own on the same sky.
void expect_agreement_in_closed_loop(double unit) {
  const sim::Optics optics({{}, {0.3, -0.2, 3, 1.02}});
  Model model = with_float_pixels(optics.model());
  model.mirror.min = static_cast<float>(-1.5 * unit);
  model.mirror.max = static_cast<float>(1.5 * unit);
  model.mirror.slew = 0.3 * unit;
  model.mirror.dead[40] = 1;
  model.sensors[1].reference = synthetic_model({160, 1}).sensors[0].reference;
  Matrices matrices = true_matrices(optics);
  for (float& value : matrices.reconstructor.values) value *= static_cast<float>(unit);
  Matrix d = optics.interaction();
  for (float& value : d.values) value /= static_cast<float>(unit);
  matrices.interaction = d;
  ASSERT_EQ(check_matrices(model, matrices), Fault());

  Reference reference(model);
  Pipeline pipelines[] = {{model, matrices, Precision::fp32}, {model, matrices, Precision::fp16}};
  std::vector<MirrorShape> mirrors(3, {std::vector<double>(model.mirror.actuators())});
  RelativeError errors[2];
  double slope_error = 0;
  int clipped_frames = 0;
  for (int frame = 0; frame < 4000; ++frame) {
    reference.step(optics.expose(frame, mirrors[2].shape), matrices, 0.5);
    mirrors[2].follow(reference.command(), unit);
    for (int i = 0; i < 2; ++i) {
      pipelines[i].step(optics.expose(frame, mirrors[i].shape), 0.5);
      mirrors[i].follow(pipelines[i].law.command(), unit);
      errors[i].add(pipelines[i].law.command(), reference.command());
    }
    for (int i = 0; i < model.slopes(); ++i) {
      slope_error = std::max(slope_error, std::abs(pipelines[0].slopes[i] - reference.slopes()[i]));
    }
    clipped_frames += pipelines[0].law.saturation() > 0 ? 1 : 0;
  }
  fmt::print("commands: fp32 {:.1e}, fp16 {:.1e}; slopes {:.1e}; {} frames clipped\n",
             errors[0].value(), errors[1].value(), slope_error, clipped_frames);
  EXPECT_LT(errors[0].value(), 1e-5);
  EXPECT_LT(errors[1].value(), 1e-3);
  EXPECT_LT(slope_error, 1e-4);
  EXPECT_GT(clipped_frames, 400);
}

// The RMS of the slopes that are left, with commands that arrive `delay` whole frames late.
double residual_of(Precision precision, LawKind law, int delay) {
  const sim::Optics optics({Alignment{}});
  Model model = with_float_pixels(optics.model());
  model.delay = delay;
  Matrices matrices = true_matrices(optics);
  matrices.law = law;
  Pipeline pipeline(model, matrices, precision);
  std::deque<std::vector<double>> on_the_way(delay + 1, std::vector<double>(97));
  double sum = 0;
  for (int frame = 0; frame < 300; ++frame) {
    pipeline.step(optics.expose(frame, on_the_way.front()), 0.9);
    on_the_way.pop_front();
    on_the_way.emplace_back(pipeline.law.command().begin(), pipeline.law.command().end());
    if (frame >= 100) sum += rms(pipeline.slopes) / 200;
  }
  return sum;
}

TEST(RtcClosedLoop, Int8LeavesUnderOnePerCentMoreThanFp32) {
  for (const LawKind law : {LawKind::pseudo_open_loop, LawKind::integrator}) {
    EXPECT_LT(residual_of(Precision::int8, law, 0), 1.01 * residual_of(Precision::fp32, law, 0));
  }
}

TEST(RtcClosedLoop, CompressedMatricesAreAThirdOfTheSizeAndLeaveUnderOnePerCentMore) {
  openblas_set_num_threads(1);  // Its threads spin, which beside other tests takes far longer.
  sim::LargeTelescope telescope(sim::TelescopeDesign::one_mirror(40));
  telescope.record_sky(100);
  Model model = synthetic_model(
      {.slopes = telescope.slopes(), .actuators = telescope.actuators(), .pixels = 2, .grid = 40});
  const Matrix mask = telescope.mask();
  model.sensors[0].valid.assign(mask.values.begin(), mask.values.end());
  const Plan plan(model);
  const Matrix d = telescope.interaction();
  const Matrices matrices{test::must(reconstructor_for(d, 3e-3)), d};
  const auto residual = [&](const Folded& folded) {
    Law law(model);
    double sum = 0;
    for (int frame = 0; frame < 100; ++frame) {
      const std::span<const float> shape = law.prepare(folded.terms, 0.5);
      if (frame >= 30) sum += telescope.variance(frame, shape);
      const std::vector<float> slopes = telescope.measure(frame, shape);
      std::vector<double> by_column(slopes.size());
      std::ranges::transform(plan.slope_of, by_column.begin(), [&](int at) { return slopes[at]; });
      const auto sums = folded.times(by_column, std::vector<double>(shape.begin(), shape.end()));
      EXPECT_TRUE(law.close(std::vector<float>(sums.begin(), sums.end())));
    }
    return std::sqrt(sum / 70);
  };
  const Folded exact = fold(model, plan, matrices, Precision::fp32);
  const Neighbours neighbours(model, plan, matrices.interaction);
  const Folded small = compress(exact, neighbours, Precision::int8, 0.01).folded;
  EXPECT_LT(small.bytes(), Folded(plan, Precision::int8).bytes() / 3);
  EXPECT_LT(residual(exact), 0.1);  // Micrometres, of about 1 in open loop.
  EXPECT_LT(residual(small), 1.01 * residual(exact));
}

TEST(RtcClosedLoop, ThePapersLawIsStableAtADelayThatAnIntegratorIsNot) {
  const double prompt = residual_of(Precision::fp16, LawKind::pseudo_open_loop, 0);
  EXPECT_LT(residual_of(Precision::fp16, LawKind::pseudo_open_loop, 3), 2 * prompt);
  EXPECT_GT(residual_of(Precision::fp16, LawKind::integrator, 3), 5 * prompt);
}

// The largest command of an integrator with the inverse of a D that has this much noise. The sensor
// has an offset that no shape of the mirror can cancel, as real ones do.
float stroke_with(double noise, std::optional<double> rcond, bool noise_is_known) {
  const sim::Optics optics({Alignment{}});
  Model model = with_float_pixels(optics.model());
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  for (float& offset : model.sensors[0].reference) offset = 0.05F * normal(random);
  Matrix d = optics.interaction();
  for (float& value : d.values) value += static_cast<float>(noise) * normal(random);
  const Matrix r = test::must(reconstructor_for(d, rcond, noise_is_known ? noise : 0));
  Pipeline pipeline(model, {r, d, LawKind::integrator}, Precision::fp16);
  MirrorShape mirror{std::vector<double>(d.columns)};
  float stroke = 0;
  for (int frame = 0; frame < 3000; ++frame) {
    pipeline.step(optics.expose(frame, mirror.shape), 0.5);
    mirror.follow(pipeline.law.command(), 1);
    for (const float value : pipeline.law.command()) stroke = std::max(stroke, std::abs(value));
  }
  return stroke;
}

TEST(RtcClosedLoop, TheNoiseOfACalibrationDoesNotWindUpWhatTheSensorCannotSee) {
  const float needed = stroke_with(0, std::nullopt, false);
  EXPECT_GT(stroke_with(0.004, 0.03, false), 2 * needed);
  EXPECT_LT(stroke_with(0.004, std::nullopt, false), 1.1 * needed);
  EXPECT_LT(stroke_with(0.004, 0.03, true), 1.1 * needed);
  EXPECT_LT(stroke_with(0.025, std::nullopt, false), 1.1 * needed);
}

TEST(RtcClosedLoop, TheDefaultInverseKeepsTheTiltOfALargeMirror) {
  openblas_set_num_threads(1);
  const Matrix d = sim::LargeTelescope(sim::TelescopeDesign::one_mirror(40)).interaction();
  const Matrix r = test::must(reconstructor_for(d, std::nullopt));
  std::vector<double> slopes(d.rows);
  std::fill_n(slopes.begin(), d.rows / 2, 1.0);
  for (int frame = 0; frame < 60; ++frame) {
    const std::vector<double> change = matrix_times(d, matrix_times(r, slopes));
    for (int i = 0; i < d.rows; ++i) slopes[i] += 0.5 * change[i];
  }
  EXPECT_LT(std::reduce(slopes.begin(), slopes.begin() + d.rows / 2), 0.01 * d.rows / 2);
}

TEST(RtcClosedLoop, FourThousandFramesStayWithFloat64) { expect_agreement_in_closed_loop(1); }

TEST(RtcClosedLoop, SoTheyDoWithCommandsInMetres) { expect_agreement_in_closed_loop(1e-6); }

}  // namespace
}  // namespace davit::rtc
