#include "rtc/core/law.h"

#include <gmock/gmock.h>

#include <random>

#include "rtc/tools/bench.h"
#include "rtc/tools/sizing.h"

namespace davit::rtc {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const Model kThreeActuators{.mirror = {{0, 0, 0.5F}, {0, 0, 1}, -1, 1, 0.25}};
const Terms kNoTerms{{0, 0, 0}, {0, 0, 0}};

TEST(RtcLaw, NoSumsGiveACommandBeyondTheLimits) {
  const std::vector<float> nasty{NAN, INFINITY, -INFINITY, 3e38F, -3e38F, 1e-44F, 0.1F, -7};
  std::mt19937 random(1);
  Law law(kThreeActuators);
  for (int frame = 0; frame < 5000; ++frame) {
    const std::vector<float> before(law.command().begin(), law.command().end());
    std::vector<float> sums(3);
    for (float& sum : sums) sum = nasty[random() % nasty.size()];
    law.prepare(kNoTerms, 1);
    const bool finite = std::ranges::all_of(sums, [](float sum) { return std::isfinite(sum); });
    ASSERT_EQ(law.close(sums), finite);
    for (int i = 0; i < 3; ++i) {
      ASSERT_LE(std::abs(law.command()[i]), 1);
      ASSERT_LE(std::abs(law.command()[i] - before[i]), finite ? 0.250001 : 0);
    }
    ASSERT_EQ(law.command()[2], 0.5F);
  }
}

TEST(RtcLaw, ASaturatedActuatorDoesNotWindUp) {
  Law law(kThreeActuators);
  const auto push = [&](float sum) {
    law.prepare(kNoTerms, 1);
    law.close(std::vector{sum, 0.0F, 0.0F});
  };
  for (int frame = 0; frame < 100; ++frame) push(5);
  EXPECT_EQ(law.saturation(), 0.5);
  push(-0.125);
  EXPECT_EQ(law.command()[0], 0.875);
}

TEST(RtcLaw, TheWayToTheSafeCommandKeepsTheSlewLimit) {
  Law law(kThreeActuators);
  law.assume(std::vector<float>{0.375, NAN, 0});
  law.relax();
  EXPECT_THAT(law.command(), ElementsAre(0.125, 0, 0.5));
  law.relax();
  EXPECT_TRUE(law.safe());
}

TEST(RtcLaw, BothLawsRestAtTheSafeCommand) {
  const Model biased{.mirror = {{0.5F, 0.25F}, {0, 0}, 0, 1}};
  for (const LawKind kind : {LawKind::pseudo_open_loop, LawKind::integrator}) {
    Law law(biased);
    law.assume(std::vector{0.5F, 0.75F});
    for (int frame = 0; frame < 20000; ++frame) {
      law.prepare({{1, 1}, {0, 0}, kind}, 0.5);
      law.close(std::vector{0.0F, 0.0F});
    }
    EXPECT_THAT(law.command(), ElementsAre(0.5, 0.25));
  }
}

TEST(RtcLaw, AnIntegratorLeaksTheGivenShare) {
  Law law({.mirror = {{1}, {0}}, .leak = 0.25});
  for (int frame = 0; frame < 2; ++frame) {
    law.prepare({{1}, {0}, LawKind::integrator}, 0.5);
    law.close(std::vector{8.0F});
  }
  EXPECT_EQ(law.command()[0], 1 + 0.75 * 4 + 4);
}

TEST(RtcLaw, TheShapeLagsByTheDelayAndByOneFrameLessAfterAGap) {
  Law law({.mirror = {{0}, {0}}, .delay = 2.25});
  for (const float command : {8.0F, 16.0F, 32.0F, 64.0F}) law.approach({&command, 1});
  EXPECT_THAT(law.prepare({{0}, {0}}, 0, true), ElementsAre(28));
  EXPECT_THAT(law.shapes(), ElementsAre(14, 28));
  law.close(std::vector{0.0F});
  EXPECT_THAT(law.prepare({{0}, {0}}, 0), ElementsAre(56));
}

TEST(RtcTools, SizingGivesThePapersTwoTables) {
  const auto table = [](Precision precision) {
    std::vector<long> cells;
    cells.reserve(kPaperGpus.size());
    for (const PaperGpu& gpu : kPaperGpus) {
      cells.push_back(gpus_needed(Demand::kPapersElt, gpu.bandwidth, precision));
    }
    return cells;
  };
  EXPECT_THAT(table(Precision::fp32), ElementsAre(29, 34, 22, 25, 14, 15, 21));
  EXPECT_THAT(table(Precision::fp16), ElementsAre(15, 17, 11, 13, 7, 8, 11));
  EXPECT_EQ(gpus_needed(Demand().folded(), 3000, Precision::fp16), 1);
}

TEST(RtcTools, PercentilesAndTheHistogramShowASingleSlowFrame) {
  Samples samples;
  for (int i = 0; i < 999; ++i) samples.add(10us);
  samples.add(5ms);
  EXPECT_EQ(samples.percentile(0.999), 10);
  EXPECT_EQ(samples.percentile(1), 5000);
  EXPECT_THAT(histogram_svg(samples, 2000, "title"),
              testing::AllOf(HasSubstr("<title>999</title>"), HasSubstr("<title>1</title>")));
}

}  // namespace
}  // namespace davit::rtc
