#include <gmock/gmock.h>
#include <hwy/targets.h>

#include "rtc/check/engine_check.h"
#include "rtc/check/reference.h"
#include "rtc/check/timing.h"
#include "rtc/core/light_meter.h"
#include "rtc/cpu/kernels.h"
#include "rtc/live/engines.h"
#include "tests/support/scratch.h"
#include "tests/unit/rtc/pipeline.h"
#include "tests/unit/rtc/thread_device.h"

namespace davit::rtc {
namespace {

constexpr Precision kPrecisions[] = {Precision::fp32, Precision::fp16, Precision::int8};

EngineMaker cpu(int threads = 1) { return engine_maker(EngineKind::cpu, {threads}); }

std::vector<float> checked(const EngineMaker& make, const Dimensions& size, Precision precision,
                           std::optional<int> compressed_bank = {}) {
  const EngineCheck check = check_engine(make, size, precision, compressed_bank);
  EXPECT_EQ(check.fault, Fault()) << size.slopes << " x " << size.actuators << " in "
                                  << precision_name(precision) << ": slopes " << check.slope_error
                                  << ", commands " << check.command_error;
  return check.last_command;
}

TEST(RtcEngine, TheCpuMatchesFloat64WithTheSameBitsOnAnyNumberOfThreads) {
  for (const Precision precision : kPrecisions) {
    for (const Dimensions& size : kOddSizes) {
      EXPECT_EQ(checked(cpu(1), size, precision), checked(cpu(3), size, precision));
    }
  }
}

TEST(RtcEngine, EveryInstructionSetOfThisCpuMatchesFloat64) {
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    for (const Precision precision : kPrecisions) checked(cpu(), kOddSizes[2], precision);
    checked(cpu(), {402, 157, 1, 2, 4}, Precision::int8, 1);
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(RtcEngine, HowTheCpuReadsAMatrixChangesNoBit) {
  const Plan plan(synthetic_model({.slopes = 46, .actuators = 23 * kPanelRows}));
  const std::vector<float>& x = plan.calibration.reference;
  for (const Precision precision : kPrecisions) {
    const Packed r = synthetic_folded(plan, precision).reconstructor;
    for (std::size_t i = 0; i < r.strip_scales.size(); i += 7) r.strip_scales[i] *= 2;
    const auto product = [&](Sweep sweep) {
      std::vector<float> sums(r.rows);
      multiply_panels(r, {0, 23}, sweep, plan.edges, x.data(), sums.data());
      return sums;
    };
    EXPECT_THAT(product(Sweep::cached),
                testing::Pointwise(testing::DoubleNear(1e-9),
                                   r.times(std::vector<double>(x.begin(), x.end()))));
    EXPECT_EQ(product(Sweep::few_streams), product(Sweep::cached));
    EXPECT_EQ(product(Sweep::many_streams), product(Sweep::cached));
  }
}

TEST(RtcEngine, TheGpuKernelsMatchFloat64WithTheSameBitsHoweverTheyAreLaunched) {
  using gpu::Mode;
  for (const Precision precision : kPrecisions) {
    for (const Dimensions& size : kOddSizes) {
      const auto plain = checked(test::gpu_on_threads(Mode::plain, 0), size, precision);
      // With the fewest groups there can be, and with more than the small sizes can use.
      const int groups = precision == Precision::fp32 ? 5 : 15;
      EXPECT_EQ(checked(test::gpu_on_threads(Mode::resident, groups), size, precision), plain);
    }
  }
}

TEST(RtcEngine, BothEnginesRunTilesOfEveryFormAndSwapThemWithDenseMatrices) {
  using gpu::Mode;
  // Banks 0 and 1 have the two laws by turns, as the number of sensors has it.
  for (const auto& [precision, size, bank] : {std::tuple(Precision::fp32, kTiledSizes[0], 1),
                                              {Precision::fp16, kTiledSizes[1], 1},
                                              {Precision::int8, kTiledSizes[0], 0}}) {
    EXPECT_EQ(checked(cpu(1), size, precision, bank), checked(cpu(3), size, precision, bank));
    EXPECT_EQ(checked(test::gpu_on_threads(Mode::resident, 9), size, precision, bank),
              checked(test::gpu_on_threads(Mode::plain, 0), size, precision, bank));
  }
}

TEST(RtcEngine, AGpuThatAllowsNoResidentKernelSaysSo) {
  const EngineCheck check =
      check_engine(test::gpu_on_threads(gpu::Mode::resident, 0), kOddSizes[0], Precision::fp16);
  EXPECT_EQ(check.fault, "no kernel may stay on this GPU");
}

// An engine of one small problem, with its first frame begun.
struct GpuBench {
  GpuBench(gpu::Mode mode, std::unique_ptr<gpu::Device> device, Nanoseconds timeout)
      : engine(
            gpu::make_gpu_engine({plan, rings.rings(), Precision::fp16, kSharedPatience, timeout},
                                 {std::move(device), {}}, mode)
                .engine) {
    rings.put(0, 0, synthetic_image(model.sensors[0], 1));
    engine->load(0, fold(model, plan, synthetic_matrices(model, 1), Precision::fp16));
    engine->begin(0, model.mirror.safe);
  }

  Model model = synthetic_model({158, 33});
  Plan plan{model};
  LocalRings rings{model, plan};
  std::unique_ptr<Engine> engine;
};

TEST(RtcEngine, AFrameThatIsGivenUpCostsTheGpuNoWork) {
  for (const gpu::Mode mode : {gpu::Mode::resident, gpu::Mode::plain}) {
    const GpuBench bench(mode, test::thread_device(6), 1min);
    bench.engine->begin(0, bench.model.mirror.safe);
    EXPECT_THAT(bench.engine->slopes(), testing::Each(0));
    EXPECT_THAT(bench.engine->sums(), testing::Each(0));
    bench.engine->advance(0, bench.plan.block_count());
    ASSERT_TRUE(bench.engine->finish());
    EXPECT_THAT(bench.engine->flux(), testing::Each(testing::Gt(0)));
  }
}

TEST(RtcEngine, AHungGpuFailsTheFrameAndDoesNotHoldUpTheExit) {
  for (const gpu::Mode mode : {gpu::Mode::resident, gpu::Mode::plain}) {
    const GpuBench bench(mode, test::hung_device(), 10ms);
    bench.engine->advance(0, bench.plan.block_count());
    EXPECT_FALSE(bench.engine->finish());
    EXPECT_EQ(bench.engine->fault(), "the GPU does not answer");
  }
}

TEST(RtcEngine, RanksMayNotShareAGpu) {
  EXPECT_TRUE(check_distinct_gpus({"a", "b", "c"}));
  EXPECT_THAT(test::error_of(check_distinct_gpus({"a", "b", "a"})),
              testing::HasSubstr("ranks 0 and 2 have the same GPU"));
}

TEST(RtcEngine, TheCheckNoticesAnEngineThatIgnoresALoad) {
  const auto forgetful = [](const EngineSetup& setup) {
    struct Wrapper : Engine {
      Fault load(int bank, const Folded& folded) override { return inner->load(bank, folded); }
      void begin(int /*bank*/, std::span<const float> shape) override { inner->begin(0, shape); }
      void advance(int slot, int blocks) override { inner->advance(slot, blocks); }
      bool finish() override { return inner->finish(); }
      std::span<const float> sums() const override { return inner->sums(); }
      std::span<const float> slopes() const override { return inner->slopes(); }
      std::span<const float> flux() const override { return inner->flux(); }
      std::unique_ptr<Engine> inner;
    };
    auto wrapper = std::make_unique<Wrapper>();
    wrapper->inner = cpu()(setup).engine;
    return EngineOrFault{std::move(wrapper), {}};
  };
  EXPECT_EQ(check_engine(forgetful, kOddSizes[1], Precision::fp16).fault, "the commands are wrong");
}

TEST(RtcEngine, ThePacedRunOfTheSelfCheckFeedsTheResidentKernelAcrossASwap) {
  TestBench bench({240, 40, 2, 4, 4}, Precision::fp16);
  ASSERT_EQ(bench.start(test::gpu_on_threads(gpu::Mode::resident, 6), kSharedPatience), Fault());
  int swaps = 0;
  EXPECT_TRUE(
      test::eventually([&] { return (swaps += bench.run_paced(100, 20, true).swaps) > 0; }));
  EXPECT_EQ(bench.fault(), Fault());
}

TEST(RtcEngine, EveryHalfSurvivesTheRoundTripAndTiesGoToEven) {
  for (std::uint16_t bits = 0; bits < 0x7bff; ++bits) {
    const auto half = static_cast<Half>(bits);
    const float middle = (to_float(half) + to_float(static_cast<Half>(bits + 1))) / 2;
    ASSERT_EQ(to_half(to_float(half)), half);
    ASSERT_EQ(to_half(-middle), static_cast<Half>(0x8000 | (bits + bits % 2)));
  }
  EXPECT_EQ(to_float(Half{0x3c00}), 1);
}

TEST(RtcEngine, RegistrationUndoesARealMisalignment) {
  const sim::Optics aligned({Alignment{}});
  const sim::Optics askew({{0.4, -0.3, 8, 1.03}});
  const auto slopes = [&](const sim::Optics& sky, const sim::Optics& assumed) {
    Pipeline pipeline(with_float_pixels(assumed.model()), true_matrices(aligned), Precision::fp32);
    pipeline.step(sky.expose(0, {}), 0);
    return pipeline.slopes;
  };
  const std::vector<float> truth = slopes(aligned, aligned);
  const auto error = [&](const sim::Optics& assumed) {
    RelativeError sum;
    sum.add(slopes(askew, assumed), std::vector<double>(truth.begin(), truth.end()));
    return sum.value();
  };
  EXPECT_LT(error(askew), error(aligned) / 2);
}

TEST(RtcEngine, WithoutAThresholdNoiseAloneGivesNoSlopes) {
  const sim::Optics optics({Alignment{}});
  Model model = with_float_pixels(optics.model());
  Sensor& sensor = model.sensors[0];
  sensor.threshold = 0;
  Pipeline pipeline(model, true_matrices(optics), Precision::fp16);
  LightMeter light(model, pipeline.plan);
  // How many subapertures, with the star at `brightness` in the first `rows` and gone from the
  // rest.
  const auto lit = [&](double brightness, int rows) {
    sim::Images images = optics.expose(0, {}, 1, brightness);
    std::ranges::copy(std::span(optics.expose(1, {}, 1, 0).at(0)).subspan(80 * rows),
                      images[0].begin() + 80 * rows);
    pipeline.step(images, 0);
    return std::ranges::count_if(pipeline.engine->flux(), [](float flux) { return flux > 0; });
  };
  EXPECT_EQ(lit(0.01, 80), 80);
  EXPECT_EQ(lit(1, 40), 40);
  EXPECT_EQ(light.dark_sensor(pipeline.engine->flux(), false), std::nullopt);
  EXPECT_EQ(lit(0, 80), 0);
  EXPECT_THAT(pipeline.slopes, testing::Each(0));
  EXPECT_EQ(light.dark_sensor(pipeline.engine->flux(), false), 0);
}

TEST(RtcEngine, DarkAndBrokenSubaperturesReadAsTheirReference) {
  const Model model = with_float_pixels(synthetic_model({8, 3, 1, 16, 1, 2}));
  Pipeline pipeline(model, synthetic_matrices(model, 1), Precision::fp16);
  std::vector<float> image = synthetic_image(model.sensors[0], 1);
  for (int y = 0; y < 16; ++y) {
    std::fill_n(&image[y * 32], 16, 0);
    std::fill_n(&image[y * 32 + 16], 16, NAN);
  }
  image[20 * 32 + 3] = INFINITY;
  image[20 * 32 + 20] = NAN;  // One bad pixel leaves its subaperture working.
  pipeline.step({image}, 1);
  const auto measured = testing::AllOf(testing::Ne(0), testing::Gt(-1), testing::Lt(1));
  EXPECT_THAT(pipeline.slopes, testing::ElementsAre(0, 0, 0, measured, 0, 0, 0, measured));
}

}  // namespace
}  // namespace davit::rtc
