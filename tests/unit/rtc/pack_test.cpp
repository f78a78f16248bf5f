#include <fcntl.h>
#include <gmock/gmock.h>

#include "rtc/check/synthetic.h"
#include "rtc/core/compress.h"
#include "rtc/io/pack_file.h"
#include "rtc/io/setup.h"
#include "tests/support/scratch.h"

namespace davit::rtc {
namespace {

using test::error_of;
using test::must;
using testing::HasSubstr;

class RtcPack : public testing::Test {
 protected:
  Compressed compressed(Precision precision, double error, int threads = 1) const {
    return compress(fold(model, plan, matrices, Precision::fp32),
                    Neighbours(model, plan, matrices.interaction), precision, error, threads);
  }

  // Of R, as `compress` defines it.
  double error_in(const Folded& folded) const {
    const Matrix& r = matrices.reconstructor;
    std::vector<double> errors(r.rows);
    std::vector<double> lengths(r.rows);
    const std::vector<double> flat(r.rows);
    for (int column = 0; column < r.columns; ++column) {
      std::vector<double> unit(r.columns);
      unit[column] = 1;
      for (int row = 0; const double found : folded.times(unit, flat)) {
        const double wanted = r[row][plan.slope_of[column]];
        errors[row] += (found - wanted) * (found - wanted);
        lengths[row++] += wanted * wanted;
      }
    }
    double sum = 0;
    for (int row = 0; row < r.rows; ++row) sum += lengths[row] > 0 ? errors[row] / lengths[row] : 0;
    return std::sqrt(sum / r.rows);
  }

  std::vector<double> product(const Folded& folded) const {
    return folded.times(std::vector<double>(plan.columns(), 1), std::vector<double>(150, 2));
  }

  Path written(const Folded& folded) const {
    PackWriter writer = must(PackWriter::create(scratch / "pack"));
    must(writer.append(model, {}, folded));
    must(writer.commit());
    return scratch / "pack";
  }

  test::Scratch scratch;
  const Model model = synthetic_model({.slopes = 480, .actuators = 150, .pixels = 2});
  const Plan plan{model};
  Matrices matrices = tiled_matrices(model, 0);
};

TEST_F(RtcPack, TheErrorIsUsedButNotExceededWhateverTheRowsUnits) {
  for (int row = 0; row < 150; row += 2) {
    for (float& value : std::span(matrices.reconstructor[row], 480)) value *= 1e-6F;
  }
  std::size_t bytes = SIZE_MAX;
  for (const double error : {0.05, 0.2}) {
    const Folded folded = compressed(Precision::fp16, error).folded;
    EXPECT_THAT(error_in(folded), testing::AllOf(testing::Gt(error / 2), testing::Le(error)));
    EXPECT_LT(folded.bytes(), bytes);
    bytes = folded.bytes();
  }
}

TEST_F(RtcPack, EachTileGetsTheSmallestFormThatHoldsIt) {
  matrices = tiled_matrices(model, 1);
  matrices.law = LawKind::integrator;
  const auto [folded, forms] = compressed(Precision::fp32, 1e-4);
  // They were made with the ranks 1, 0, 3, 45, 0, 7, 130, 0, 2 and 0. Every other one has 22 rows.
  EXPECT_EQ(forms.nothing, 4);
  EXPECT_EQ(forms.low_rank, 5);
  EXPECT_EQ(forms.dense, 1);
  int ranks = 0;
  for (const Slab& slab : folded.reconstructor.slabs)
    ranks += slab.reads_coefficients * slab.columns;
  EXPECT_EQ(ranks, 1 + 3 + 22 + 7 + 2);
}

TEST_F(RtcPack, NoiseStaysDense) {
  matrices = synthetic_matrices(model, 1);
  const auto [folded, forms] = compressed(Precision::int8, 0.01);
  EXPECT_EQ(forms.nothing + forms.low_rank, 0);
  EXPECT_EQ(product(folded), product(fold(model, plan, matrices, Precision::int8)));
}

TEST_F(RtcPack, ItReadsAsItWasMadeOnAnyNumberOfThreads) {
  const Folded read =
      must(read_pack(written(compressed(Precision::int8, 0.05, 3).folded), model, plan, {}));
  EXPECT_TRUE(read.compressed());
  EXPECT_EQ(product(read), product(compressed(Precision::int8, 0.05).folded));
}

TEST_F(RtcPack, ItIsMappedAndOutlastsWhatIsDoneToItsFile) {
  const Folded folded = compressed(Precision::int8, 0.05).folded;
  const auto is_mapped = [&] {
    return must(read_file("/proc/self/maps")).find(scratch / "pack") != std::string::npos;
  };
  for (const bool cuts : {true, false}) {
    const Path path = written(folded);
    const bool has_leases =
        ::fcntl(must(open_file(path, O_RDONLY)).get(), F_SETLEASE, F_RDLCK) == 0;
    const Folded read = must(read_pack(path, model, plan, {}));
    EXPECT_EQ(is_mapped(), has_leases);
    if (cuts) {
      std::filesystem::resize_file(path, 0);
    } else {
      must(write_all(must(open_file(path, O_WRONLY)), std::string(folded.bytes(), 'x')));
    }
    EXPECT_FALSE(is_mapped());
    EXPECT_EQ(product(read), product(folded));
  }
}

TEST_F(RtcPack, OneThatIsOpenForWritingIsCopied) {
  const Folded folded = fold(model, plan, matrices, Precision::fp16);
  const Fd writer = must(open_file(written(folded), O_WRONLY));
  const Folded read = must(read_pack(scratch / "pack", model, plan, {}));
  ASSERT_EQ(::ftruncate(writer.get(), 1000), 0);
  EXPECT_EQ(product(read), product(folded));
  EXPECT_THAT(error_of(read_pack(scratch / "pack", model, plan, {})), HasSubstr("cut short"));
}

TEST_F(RtcPack, TablesThatLeadOutsideAreRefusedEvenWithARightChecksum) {
  const Folded folded = compressed(Precision::int8, 0.05).folded;
  const auto refused_with = [&]<class T>(T& field, std::type_identity_t<T> value) {
    const T right = std::exchange(field, value);
    const bool refused = !read_pack(written(folded), model, plan, {});
    field = right;
    return refused;
  };
  const Packed& r = folded.reconstructor;
  Slab& first = r.slabs.front();
  EXPECT_FALSE(refused_with(first.output, first.output));
  EXPECT_TRUE(refused_with(first.output, static_cast<int>(r.counts.coefficients)));
  EXPECT_TRUE(refused_with(first.first_value, r.counts.values));
  EXPECT_TRUE(refused_with(first.first_source, -1));
  EXPECT_TRUE(refused_with(first.rows, 160));
  EXPECT_TRUE(refused_with(r.slabs.back().output, 160));
  EXPECT_TRUE(refused_with(r.sources.front().index, 480));
  EXPECT_TRUE(refused_with(r.stages.back().end, r.stages.back().end + 2));
  Folded twice = folded;
  twice.actuator_of[0] = twice.actuator_of[1];
  EXPECT_THAT(error_of(read_pack(written(twice), model, plan, {})), HasSubstr("damaged"));
}

// matrices.pack has R = -I / 2 for four subapertures and eight actuators, as an integrator in int8.
// compressed.pack has R[i][j] = i for 64 slopes and 40 actuators, and D = 0, in fp16.
TEST(RtcPackFormat, VersionOneStillReadsAndNoChangeToItGoesUnnoticed) {
  const Path samples = test::source_dir() / "tests/unit/rtc/formats/1";
  const Model larger = synthetic_model({.slopes = 64, .actuators = 40});
  const Folded compressed = must(read_pack(samples / "compressed.pack", larger, Plan(larger), {}));
  EXPECT_TRUE(compressed.compressed());
  EXPECT_NEAR(compressed.times(std::vector<double>(64, 1), std::vector<double>(40))[35], 64 * 35,
              1);

  const Model model = synthetic_model({.slopes = 8, .actuators = 8, .grid = 2});
  const Plan plan(model);
  const Folded folded = must(read_pack(samples / "matrices.pack", model, plan, {}));
  EXPECT_EQ(folded.terms.law, LawKind::integrator);
  EXPECT_NEAR(folded.terms.strength, 0.5, 1e-9);
  EXPECT_NEAR(folded.reconstructor.times(std::vector<double>{1, 2, 3, 4, 5, 6, 7, 8})[5], -2, 1e-6);

  const test::Scratch scratch;
  const std::string whole = must(read_file(samples / "matrices.pack"));
  for (std::size_t at = 0; at < whole.size(); at += at < 192 ? 1 : 5) {
    std::string changed = whole;
    ++changed[at];
    EXPECT_FALSE(read_pack(scratch.write("pack", changed), model, plan, {})) << at;
  }
  for (const std::size_t bytes : {100, 300}) {
    EXPECT_THAT(error_of(read_pack(scratch.write("pack", whole.substr(0, bytes)), model, plan, {})),
                HasSubstr("cut short"));
  }
}

}  // namespace
}  // namespace davit::rtc
