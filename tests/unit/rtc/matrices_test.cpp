#include <gmock/gmock.h>

#include "rtc/check/synthetic.h"
#include "rtc/core/matrix_checks.h"
#include "rtc/io/matrix_files.h"
#include "rtc/live/preparation.h"
#include "sim/rtc/rig.h"
#include "tests/unit/rtc/pipeline.h"

namespace davit::rtc {
namespace {

using test::error_of;
using test::must;
using testing::HasSubstr;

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
  EXPECT_EQ(refusal([](Matrices& both) { both.reconstructor = *both.interaction.dense(); }),
            "R is 400 x 20, but must be 20 x 400 (actuators x slopes); transpose it");
  EXPECT_THAT(refusal([](Matrices& both) { both.interaction = Matrix(400, 21); }),
              HasSubstr("D is 400 x 21, but must be 400 x 20"));
  for (const float others : {0.0F, 1.0F}) {
    Matrix d(400, 20);
    std::ranges::fill(d.values, others);
    d[390][7] = INFINITY;
    EXPECT_EQ(refusal([&](Matrices& both) { both.interaction = d; }),
              "D is not finite in row 390, column 7");
  }
}

TEST(RtcMatrices, OnlyAnIntegratorMakesUpForAWeakReconstructor) {
  const sim::Optics optics({Alignment{}});
  const auto verdict = [&, right = true_matrices(optics)](float factor, LawKind law,
                                                          int rows = 97) {
    Matrices matrices = right;
    matrices.law = law;
    scaled({0, 97}, {0, 160}, factor)(matrices);
    scaled({rows, 97}, {0, 160}, 0)(matrices);
    return check_matrices(optics.model(), matrices).value_or("accepted");
  };
  EXPECT_THAT(verdict(0.9F, LawKind::pseudo_open_loop), HasSubstr("R is too weak"));
  EXPECT_EQ(verdict(0.3F, LawKind::integrator), "accepted");
  EXPECT_THAT(verdict(1e-6F, LawKind::integrator), HasSubstr("same units"));
  // One that corrects few modes, but those fully, is not weak.
  EXPECT_EQ(verdict(1, LawKind::pseudo_open_loop, 10), "accepted");
}

TEST(RtcMatrices, ASparseInteractionGivesTheSameFeedbackAsADenseOne) {
  const Model model = synthetic_model({4200, 45, 2, 2});
  Matrices sparse = synthetic_matrices(model, 1);
  Matrices dense = sparse;
  const auto thinned = [d = *dense.interaction.dense()](float rest) {
    Matrix thin = d;
    for (std::size_t at = 0; at < thin.values.size(); ++at) {
      if (at % 31 != 0) thin.values[at] = rest;
    }
    return thin;
  };
  sparse.interaction = thinned(0);
  dense.interaction = thinned(1e-30F);
  const Plan plan(model, {1, 2});
  const std::vector<double> ones(plan.feedback.size(), 1);
  const auto no_product = [](int, int, int, const double*, const double*, double*) {
    ADD_FAILURE();
  };
  EXPECT_THAT(fold(model, plan, sparse, Precision::fp32, no_product).feedback.times(ones),
              testing::Pointwise(testing::DoubleNear(1e-12),
                                 fold(model, plan, dense, Precision::fp32).feedback.times(ones)));
  EXPECT_THAT(fold(model, plan, sparse, Precision::fp32).terms.diagonal,
              testing::Pointwise(testing::DoubleNear(1e-12),
                                 fold(model, plan, dense, Precision::fp32).terms.diagonal));
  EXPECT_THAT(fold(model, plan, sparse, Precision::fp16, no_product).feedback.times(ones),
              testing::Pointwise(testing::DoubleNear(1e-4),
                                 fold(model, plan, dense, Precision::fp32).feedback.times(ones)));
  EXPECT_NEAR(strength_of(sparse), strength_of(dense), 1e-12);
}

class RtcMatrixFiles : public testing::Test {
 protected:
  RtcMatrixFiles() {
    must(sim::write_folder(scratch.path(), optics));
    setup = must(rtc::Setup::load(scratch.path()));
    must(write_matrix(setup.matrices.reconstructor, right.reconstructor));
    must(write_matrix(setup.matrices.interaction, true_d));
  }

  Result<Folded> prepared() const {
    return prepare(setup, {}, {setup.matrices, setup.model.sensors}, 1);
  }

  test::Scratch scratch;
  const sim::Optics optics{{Alignment{}}};
  const Matrices right = true_matrices(optics);
  const Matrix true_d = optics.interaction();
  rtc::Setup setup;
};

TEST_F(RtcMatrixFiles, TheLawIsThatOfTheSettingsOrElseOfTheHeaderOrElseThePapers) {
  EXPECT_EQ(must(prepared()).terms.law, LawKind::pseudo_open_loop);
  must(write_matrix(setup.matrices.reconstructor, right.reconstructor,
                    {law_card(LawKind::integrator)}));
  EXPECT_EQ(must(prepared()).terms.law, LawKind::integrator);
  setup.law = LawKind::pseudo_open_loop;
  EXPECT_EQ(must(prepared()).terms.law, LawKind::pseudo_open_loop);
}

TEST_F(RtcMatrixFiles, TheStrengthIsCheckedForEitherLawAndEachRank) {
  const auto error_with = [&](float factor, LawKind law, Shard rank) {
    Matrices matrices = right;
    scaled({0, 97}, {0, 160}, factor)(matrices);
    must(write_matrix(setup.matrices.reconstructor, matrices.reconstructor, {law_card(law)}));
    return error_of(prepare(setup, rank, {setup.matrices, setup.model.sensors}, 1));
  };
  for (const Shard rank : {Shard{0, 1}, Shard{1, 2}})
    EXPECT_THAT(error_with(0.94F, LawKind::pseudo_open_loop, rank), HasSubstr("R is too weak"));
  EXPECT_EQ(error_with(0.97F, LawKind::pseudo_open_loop, {}), "(no error)");
  EXPECT_THAT(error_with(2.1F, LawKind::pseudo_open_loop, {}), HasSubstr("R is too strong"));
  EXPECT_THAT(error_with(1e-3F, LawKind::integrator, {}), HasSubstr("R is too weak"));
}

TEST_F(RtcMatrixFiles, AnIntegratorsGainIsLimitedByTheDelay) {
  setup.model.delay = 3;
  EXPECT_TRUE(check_gain(setup.model, must(prepared()).terms, 1));
  setup.law = LawKind::integrator;
  const Terms terms = must(prepared()).terms;
  EXPECT_TRUE(check_gain(setup.model, terms, 0.4));
  EXPECT_THAT(error_of(check_gain(setup.model, terms, 0.5)),
              HasSubstr("unstable from a gain of 0.44"));
}

TEST_F(RtcMatrixFiles, APrecisionTooCoarseForTheMatricesIsRefused) {
  // Two actuators that the sensor can hardly tell apart.
  Matrix twins = true_d;
  for (int slope = 0; slope < twins.rows; ++slope)
    twins[slope][41] = twins[slope][40] + 3e-5F * twins[slope][41];
  must(write_matrix(setup.matrices.interaction, twins));
  must(write_matrix(setup.matrices.reconstructor, must(reconstructor_for(twins, 1e-7))));
  EXPECT_THAT(error_of(prepared()), HasSubstr("in fp16 the loop would be unstable"));
  setup.precision = Precision::fp32;
  EXPECT_EQ(error_of(prepared()), "(no error)");
}

TEST_F(RtcMatrixFiles, AnErrorTooLargeForTheMatricesIsRefused) {
  EXPECT_THAT(error_of(pack(setup, {.error = 0.5}, scratch / "pack")), HasSubstr("lower --error"));
  EXPECT_FALSE(path_exists(scratch / "pack"));
}

TEST_F(RtcMatrixFiles, EachModeGetsItsGainAndTheRestKeepTheirs) {
  // Actuator 0, and actuators 0 and 1 together.
  Matrix modes(2, 97);
  modes[0][0] = modes[1][0] = modes[1][1] = 1;
  must(write_matrix(setup.modes = scratch / "modes.fits", modes));
  must(write_fits(setup.modal_gains = scratch / "gains.fits", {2}, std::vector{0.5F, 0.25F}));
  setup.law = LawKind::integrator;
  const Matrix found = must(read_matrices(setup, setup.matrices)).reconstructor;
  const Matrix& r = right.reconstructor;
  for (int j = 0; j < 160; ++j) {
    EXPECT_NEAR(found[0][j], 0.5 * (r[0][j] - r[1][j]) + 0.25 * r[1][j], 1e-6);
    EXPECT_NEAR(found[1][j], 0.25 * r[1][j], 1e-6);
    EXPECT_EQ(found[2][j], r[2][j]);
  }
  modes[1][1] = 0;
  must(write_matrix(setup.modes, modes));
  EXPECT_THAT(error_of(prepared()), HasSubstr("not finite and independent"));
}

TEST_F(RtcMatrixFiles, APackGivesEachRankTheBitsThatItWouldHaveFolded) {
  const sim::Optics two({{}, {0.2, 0, 2, 1}});
  must(sim::write_folder(scratch.path(), two));
  setup = must(rtc::Setup::load(scratch.path()));
  setup.precision = Precision::int8;
  must(write_matrix(setup.matrices.reconstructor, true_matrices(two).reconstructor));
  must(write_matrix(setup.matrices.interaction, two.interaction()));
  must(pack(setup, {.ranks = 2}, scratch / "pack"));
  const auto from = [&](const Path& file, Shard rank) {
    return prepare(setup, rank, {{file, setup.matrices.interaction}, setup.model.sensors}, 1);
  };
  const Folded folded = must(from(setup.matrices.reconstructor, {1, 2}));
  const Folded packed = must(from(scratch / "pack", {1, 2}));
  const std::vector<double> ones(160, 1);
  EXPECT_EQ(packed.reconstructor.times(ones), folded.reconstructor.times(ones));
  EXPECT_EQ(packed.feedback.times(ones), folded.feedback.times(ones));
  EXPECT_EQ(packed.terms.diagonal, folded.terms.diagonal);

  EXPECT_THAT(error_of(from(scratch / "pack", {})), HasSubstr("--ranks 1"));
  setup.precision = Precision::fp16;
  EXPECT_THAT(error_of(from(scratch / "pack", {0, 2})), HasSubstr("packed in int8"));
  setup.model.sensors[1].reference[0] = 1;
  EXPECT_THAT(error_of(from(scratch / "pack", {0, 2})), HasSubstr("packed for another"));
  setup.matrices.reconstructor = scratch / "pack";
  EXPECT_THAT(error_of(pack(setup, {}, scratch / "again")), HasSubstr("is a pack already"));
}

TEST_F(RtcMatrixFiles, ACubeOfSlopeMapsIsAMatrix) {
  const std::vector<int> cells = places_in(mask_of(setup.model.sensors[0]));
  const std::vector<int> layers = places_in(setup.actuator_map);
  std::vector<float> beside(std::size_t{121} * 200, NAN);
  std::vector<float> above(std::size_t{97} * 200);
  for (int i = 0; i < 97; ++i) {
    for (int j = 0; j < 160; ++j) {
      const int cell = cells[j % 80];
      beside[layers[i] * 200 + cell / 10 * 20 + cell % 10 + j / 80 * 10] =
          above[i * 200 + j / 80 * 100 + cell] = true_d[j][i];
    }
  }
  const auto read = [&](const Extents& extents, std::span<const float> values) {
    must(write_fits(scratch / "cube.fits", extents, values));
    return read_interaction(setup, scratch / "cube.fits");
  };
  // Subnormal values are read as 0.
  const auto is_d = testing::Pointwise(testing::FloatNear(1e-37F), true_d.values);
  EXPECT_THAT(must(read({121, 10, 20}, beside)).values, is_d);
  EXPECT_THAT(must(read({97, 20, 10}, above)).values, is_d);
  EXPECT_THAT(must(read({1, 160, 97}, true_d.values)).values, is_d);
  EXPECT_THAT(error_of(read({97, 8, 25}, above)), HasSubstr("x beside or above y"));
}

TEST_F(RtcMatrixFiles, ASmallerMaskFitsARunningLoopAndALargerOneDoesNot) {
  Sensor fewer = setup.model.sensors[0];
  fewer.valid[places_in(mask_of(fewer))[0]] = 0;
  fewer.reference.assign(158, 0.25F);
  Matrix d(158, 97);
  for (int j = 0; j < 158; ++j) std::copy_n(true_d[j + 1 + j / 79], 97, d[j]);
  const Matrix r = must(reconstructor_for(d, 0.03));
  must(write_matrix(setup.matrices.interaction, d));
  must(write_matrix(setup.matrices.reconstructor, r));
  setup.precision = Precision::fp32;
  const Folded folded = must(prepare(setup, {}, {setup.matrices, {fewer}}, 1));
  // The plan's columns are x and y by turns.
  std::vector<double> slopes(160);
  slopes[0] = slopes[1] = slopes[3] = 1;
  EXPECT_EQ(folded.reconstructor.times(slopes)[5], r[5][79]);
  EXPECT_THAT(std::span(folded.calibration.reference).first(3), testing::ElementsAre(0, 0, 0.25));
  EXPECT_THAT(std::span(folded.calibration.gain).first(8), testing::Each(0));

  fewer.valid[0] = 1;
  fewer.reference.resize(160);
  EXPECT_THAT(error_of(model_with(setup, {fewer})), HasSubstr("did not start with"));
}

}  // namespace
}  // namespace davit::rtc
