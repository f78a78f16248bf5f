#include <gmock/gmock.h>

#include "rtc/io/fits_calls.h"
#include "sim/rtc/rig.h"
#include "tests/support/scratch.h"

namespace davit::rtc {
namespace {

using test::error_of;
using test::must;
using testing::ElementsAre;
using testing::HasSubstr;

Path sample(const char* name) { return test::source_dir() / "tests/unit/rtc/formats" / name; }

// astropy 5.2.1 wrote them all from the same array.
TEST(RtcFits, FilesLoadAsAstropyWritesThem) {
  const std::vector<Path> files = list_folder(sample("astropy"));
  ASSERT_EQ(files.size(), 14);
  for (const Path& file : files) {
    SCOPED_TRACE(file);
    const FitsArray array = must(read_fits(file));
    EXPECT_THAT(array.extents, ElementsAre(2, 3));
    EXPECT_THAT(array.values, ElementsAre(0, 1, 2, 3, 4, 127));
  }
}

TEST(RtcFits, BrokenFilesAreNamedWithTheCause) {
  const test::Scratch scratch;
  const std::string whole = must(read_file(sample("astropy/float32.fits")));
  const auto error = [&](const std::string& bytes) {
    return error_of(read_fits(scratch.write("f.fits", bytes)));
  };
  EXPECT_THAT(error(whole.substr(0, 2884)), HasSubstr("f.fits is cut short"));
  EXPECT_THAT(error("1,2,3\n"), HasSubstr("f.fits as FITS"));
  std::string boastful = whole;
  boastful.replace(boastful.find("          3", boastful.find("NAXIS1")), 11, "99999999999");
  EXPECT_THAT(error(boastful), HasSubstr("promises 2 x 99999999999"));
  EXPECT_THAT(error_of(read_fits(scratch / "none.fits")), HasSubstr("No such file"));
  EXPECT_THAT(error_of(read_fits(scratch.path())), HasSubstr("is not a file"));
}

TEST(RtcFits, BracketsInANameMeanNothing) {
  const test::Scratch scratch;
  must(write_fits(scratch / "run[1].fits", {1}, std::vector{2.5F}));
  EXPECT_THAT(must(read_fits(scratch / "run[1].fits")).values, ElementsAre(2.5));
}

// Each HDU is a frame of 2 x 2 that holds its number.
Path write_hdus(const Path& path, const Strings& names) {
  FitsHandle file = must(create_fits(path));
  int status = 0;
  float number = 0;
  for (const std::string& name : names) {
    append_image(raw(file), {2, 2}, std::vector(4, ++number), status);
    if (!name.empty()) write_cards(raw(file), {{"EXTNAME", name, ""}}, status);
  }
  must(commit_fits(std::move(file), status, path));
  return path;
}

TEST(RtcFits, HdusThatAreNamedAlikeAreFrames) {
  const test::Scratch scratch;
  for (const Strings& names : {Strings{"", "", ""}, {"", "FRAME9", "FRAME10"}}) {
    const FitsImage frames = must(FitsImage::open_frames(write_hdus(scratch / "f.fits", names)));
    EXPECT_THAT(frames.extents(), ElementsAre(3, 2, 2));
    std::vector<float> second(4);
    must(frames.read(4, second));
    EXPECT_THAT(second, testing::Each(2));
  }
  const FitsImage science =
      must(FitsImage::open_frames(write_hdus(scratch / "f.fits", {"", "ERR", "DQ"})));
  EXPECT_THAT(science.extents(), ElementsAre(1, 2, 2));
  EXPECT_TRUE(science.has_strays());
}

TEST(RtcFits, ACompressedFileStandsInForAPlainOne) {
  const test::Scratch scratch;
  scratch.write("a.fits.gz", must(read_file(sample("astropy/whole.fits.gz"))));
  scratch.write("b.fits.fz", must(read_file(sample("astropy/tiles.fits"))));
  for (const char* name : {"a.fits", "b.fits"})
    EXPECT_THAT(must(read_fits(scratch / name)).values, ElementsAre(0, 1, 2, 3, 4, 127));
}

class RtcFolder : public testing::Test {
 protected:
  RtcFolder() { must(sim::write_folder(scratch.path(), sim::Optics({Alignment{}}))); }
  std::string error_with(const std::string& lines) const {
    return error_of(rtc::Setup::load(scratch.write("other.toml", lines + kRest)));
  }
  std::string error_with_file(const char* name, const Extents& extents, float value) const {
    const std::vector<float> values(extents[0] * extents[1], value);
    must(write_fits(scratch / "sensor0" / name, extents, values));
    return error_of(rtc::Setup::load(scratch.path()));
  }

  static constexpr const char* kRest = "\nactuators = 2\n[[sensor]]\nfolder = 'sensor0'\n";
  test::Scratch scratch;
};

TEST_F(RtcFolder, VersionOneStillReads) {
  scratch.write("loop.toml", must(read_file(sample("1/loop.toml"))));
  must(write_fits(scratch / "safe.fits", {2, 1}, std::vector{0.0625F, 0.0F}));
  must(write_fits(scratch / "dead.fits", {2}, std::vector{0.0F, 1.0F}));
  const rtc::Setup setup = must(rtc::Setup::load(scratch.path()));
  EXPECT_TRUE(setup.check_live());
  EXPECT_EQ(std::tie(setup.name, setup.rate, setup.gain, setup.model.delay, setup.threads),
            std::tuple("bench", 1000, 0.25, 1, 3));
  EXPECT_EQ(setup.engine, EngineKind::cuda_plain);
  EXPECT_EQ(setup.frame_timeout, 7ms);
  EXPECT_EQ(setup.matrices.interaction, scratch / "d.fits");
  EXPECT_THAT(setup.model.mirror.safe, ElementsAre(0.0625, 0));
  EXPECT_THAT(setup.model.mirror.dead, ElementsAre(0, 1));
  EXPECT_LE(setup.model.mirror.max, 0.1);  // Which 0.1F is not.
  const Sensor& sensor = setup.model.sensors.at(0);
  EXPECT_EQ(std::tie(sensor.size, sensor.first_x, sensor.first_y), std::tuple(7, 3, 4));
  EXPECT_EQ(sensor.alignment, (Alignment{0.5, -0.5, 2, 1.01}));
}

TEST_F(RtcFolder, ACubeOfDarksIsAveraged) {
  std::vector<float> cube(6400, 100);
  cube.resize(12800, 103);
  must(write_fits(scratch / "sensor0/dark.fits", {2, 80, 80}, cube));
  EXPECT_THAT(must(rtc::Setup::load(scratch.path())).model.sensors[0].dark, testing::Each(101.5));
}

TEST_F(RtcFolder, MistakesInTheSettingsAreNamed) {
  EXPECT_EQ(error_with("[mirror]"), "(no error)");
  EXPECT_THAT(error_with("gian = 1\n[mirror]"), HasSubstr(R"(other.toml:1: unknown key "gian")"));
  EXPECT_THAT(error_with("gain = nan\n[mirror]"), HasSubstr("gain: expected a number"));
  EXPECT_THAT(error_with("law = 'pid'\n[mirror]"), HasSubstr("pseudo-open-loop or integrator"));
  EXPECT_THAT(error_with("modes = 'm'\nmodal_gains = 'g'\n[mirror]"), HasSubstr("need law"));
  EXPECT_THAT(error_with("version = 2\n[mirror]"), HasSubstr("later release"));
  EXPECT_THAT(error_with("[mirror]\nmin = 1\nmax = -1"), HasSubstr("must be above min"));
  EXPECT_THAT(error_with("[mirror]\nmin = 1\nmax = 2"), HasSubstr("safe command of actuator 0"));
  error_with("[mirror]");
  EXPECT_THAT(error_of(must(rtc::Setup::load(scratch / "other.toml")).check_live()),
              HasSubstr("needs rate, an input in each [[sensor]], mirror.output, mirror.min"));
}

TEST_F(RtcFolder, MistakesInTheFilesAreNamed) {
  EXPECT_THAT(error_with_file("ref_slopes.fits", {2, 80}, NAN), HasSubstr("value 0 is not finite"));
  EXPECT_THAT(error_with_file("ref_slopes.fits", {80, 2}, 0),
              HasSubstr("is 80 x 2, but must be 160"));
  EXPECT_THAT(error_with_file("valid.fits", {9, 9}, 1),
              HasSubstr("do not fill a frame of 80 x 80"));
  EXPECT_THAT(error_with_file("valid.fits", {10, 10}, 0), HasSubstr("marks no subaperture"));
  EXPECT_THAT(error_with_file("weights.fits", {80, 80}, -1), HasSubstr("negative weight"));
  EXPECT_THAT(error_with_file("flat.fits", {80, 79}, 1),
              HasSubstr("is 80 x 79, but must be 80 x 80"));
}

}  // namespace
}  // namespace davit::rtc
