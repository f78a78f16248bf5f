#include "rtc/core/law.h"

#include <gmock/gmock.h>

#include <random>

#include "rtc/check/synthetic.h"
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

std::string refusal(const std::function<void(Matrices&)>& spoil) {
  const Model model = synthetic_model({400, 20, 2});
  Matrices matrices = synthetic_matrices(model, 1);
  spoil(matrices);
  return check_matrices(model, matrices).value_or("accepted");
}

auto scaled(Range rows, Range columns, float factor) {
  return [=](Matrices& matrices) {
    for (int i = rows.first; i < rows.end; ++i) {
      for (int j = columns.first; j < columns.end; ++j) matrices.reconstructor[i][j] *= factor;
    }
  };
}

TEST(RtcMatrices, WrongOnesAreRefusedWithTheCause) {
  EXPECT_EQ(refusal([](Matrices&) {}), "accepted");
  EXPECT_THAT(refusal(scaled({0, 20}, {0, 400}, -1)), HasSubstr("negate R"));
  EXPECT_THAT(refusal(scaled({0, 20}, {0, 400}, 0)), HasSubstr("R or D is all zeros"));
  EXPECT_THAT(refusal(scaled({0, 20}, {300, 400}, -1)), HasSubstr("y slopes of sensor 1"));
  EXPECT_THAT(refusal(scaled({7, 8}, {0, 400}, -1)), HasSubstr("sign for actuator 7"));
  EXPECT_THAT(refusal(scaled({0, 20}, {0, 400}, 1e6)), HasSubstr("same units"));
  EXPECT_EQ(refusal(scaled({3, 4}, {5, 6}, NAN)), "R is not finite in row 3, column 5");
  EXPECT_EQ(refusal([](Matrices& both) { both.reconstructor = both.interaction; }),
            "R is 400 x 20, but must be 20 x 400 (actuators x slopes); transpose it");
  EXPECT_THAT(refusal([](Matrices& both) { both.interaction = Matrix(400, 21); }),
              HasSubstr("D is 400 x 21, but must be 400 x 20"));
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
