// davit-rtc as a user runs it on a bench, with no Slurm.
#include <gmock/gmock.h>

#include <csignal>
#include <future>

#include "common/json.h"
#include "rtc/check/reference.h"
#include "tests/cluster/rtc/telescope.h"
#include "tests/support/test_sandbox.h"

namespace davit::test {
namespace {

using testing::HasSubstr;

class RtcBench : public testing::Test {
 protected:
  RtcBench() { enter_own_network(); }
  void TearDown() override {
    if (!background.valid()) return;
    if (background.wait_for(0s) != std::future_status::ready) ::kill(pid("main"), SIGTERM);
    if (HasFailure()) fmt::print("{}", background.get().err);
  }

  Finished sh(const std::string& command) const {
    const Strings environment{
        fmt::format("PATH={}:{}", (test_prefix() / "bin").native(), std::getenv("PATH")),
        "DAVIT_RTC_DIR=" + (scratch / "sockets").native(), "TMPDIR=" + scratch.path().native(),
        "MILK_SHM_DIR=" + scratch.path().native()};
    return must(run_command(
        {{"sh", "-c", fmt::format("cd {} && {}", scratch.path().native(), command)}, environment},
        now() + 5min));
  }
  Json json(const std::string& command) const {
    const Finished done = sh("davit-rtc --json " + command);
    if (done.status != 0) throw std::runtime_error(command + ": " + done.err);
    return Json::parse(done.out);
  }
  std::string refused(const std::string& command, int status = 1) const {
    const Finished done = sh("davit-rtc " + command);
    EXPECT_EQ(done.status, status) << command;
    return done.err;
  }
  void start(const std::string& command) {
    background = std::async(std::launch::async,
                            [this, command] { return sh("echo $$ >main.pid && exec " + command); });
  }
  static std::string as_ranks(int ranks, const std::string& command, const char* options = "") {
    if (ranks == 1) return command;
    return fmt::format(
        "env {} mpirun --allow-run-as-root --oversubscribe --bind-to none --mca btl self,vader "
        "--mca pml ob1 --mca oob_tcp_if_include lo --mca mpi_yield_when_idle 1 {} -n {} "
        "sh -c 'echo $$ >$OMPI_COMM_WORLD_RANK.pid && exec {}'",
        loopback_only(), options, ranks, command);
  }
  pid_t pid(const std::string& name) const {
    return parse_integer<pid_t>(trim(must(read_file(scratch / (name + ".pid"))))).value();
  }
  void await_status() const {
    ASSERT_TRUE(eventually([&] { return sh("davit-rtc status loop").status == 0; }));
  }
  std::vector<float> values(const Path& file) const {
    return must(rtc::read_fits(scratch / file)).values;
  }

  Scratch scratch;
  std::future<Finished> background;
};

class RtcRecording : public RtcBench {
 protected:
  const Path data = source_dir() / "tests/data/sh10";
};

TEST_F(RtcRecording, ReplayGivesHcipysSlopesAndTheCommands) {
  for (const auto& [option, tolerance] : {std::pair{"", 1e-5}, {"--precision fp16", 1e-3}}) {
    json(fmt::format("replay {} --gain 0.5 --delay 0.3 {} --out out", data.native(), option));
    EXPECT_THAT(
        values("out/slopes.fits"),
        testing::Pointwise(testing::FloatNear(1e-4F), values(data / "expected_slopes.fits")));
    EXPECT_LT(relative_error(values("out/commands.fits"), values(data / "expected_commands.fits")),
              tolerance);
  }
}

TEST_F(RtcRecording, TheInverseIsHcipys) {
  json(fmt::format("calibrate {0} --interaction {0}/D.fits --rcond 0.03 --out out", data.native()));
  EXPECT_LT(relative_error(values("out/R.fits"), values(data / "R.fits")), 1e-5);
  EXPECT_LT(relative_error(values("out/D.fits"), values(data / "D.fits")), 1e-6);
}

TEST_F(RtcBench, ReplayGivesTheSameOnThreeRanksAndNeverFallsBackFromCuda) {
  const Telescope telescope(scratch / "loop", 3);
  const sim::Optics optics(std::vector<rtc::Alignment>(3));
  for (int sensor = 0; sensor < 3; ++sensor) {
    std::vector<float> frames;
    for (int frame = 0; frame < 4; ++frame) {
      std::ranges::copy(optics.expose(frame, {})[sensor], std::back_inserter(frames));
    }
    frames[3000] = NAN;
    must(rtc::write_fits(scratch / fmt::format("loop/sensor{}/frames.fits", sensor), {4, 80, 80},
                         frames));
  }
  EXPECT_EQ(json("replay loop --out one")["frames"], 4);
  ASSERT_EQ(sh(as_ranks(3, "davit-rtc replay loop --out three")).status, 0);
  EXPECT_EQ(values("three/slopes.fits"), values("one/slopes.fits"));
  EXPECT_LT(relative_error(values("three/commands.fits"), values("one/commands.fits")), 1e-5);

  const Finished cuda = sh("CUDA_VISIBLE_DEVICES= davit-rtc replay loop --engine cuda --out gpu");
  EXPECT_EQ(cuda.status, 1);
  EXPECT_THAT(cuda.err, HasSubstr("CUDA"));
  EXPECT_FALSE(path_exists(scratch / "gpu"));
  EXPECT_THAT(refused("replay loop --gain 2 --out out", 2), HasSubstr("--gain"));
}

TEST_F(RtcBench, BenchTimesALoopsOwnPack) {
  const Telescope telescope(scratch / "loop", 1, {});
  json("pack loop --precision int8 --out R.pack");
  const Json result = json("bench loop --reconstructor R.pack --frames 20 --rate 200");
  EXPECT_NEAR(result["matrix_bytes"], 97 * (160 + 97), 2000);
  EXPECT_THAT(refused("bench --reconstructor R.pack"), HasSubstr("needs the folder"));
}

TEST_F(RtcBench, SizeAndBenchReport) {
  EXPECT_EQ(json("size")[0]["fp32"], 29);
  EXPECT_EQ(json("size --bandwidth 3000")[0]["folded_fp16"], 1);
  const Json result =
      json("bench --slopes 200 --actuators 50 --frames 50 --rate 200 --svg out.svg");
  EXPECT_GE(result["latency_us"]["max"], result["latency_us"]["p50"]);
  EXPECT_GT(result["step_us"], 0);
  EXPECT_THAT(must(read_file(scratch / "out.svg")), HasSubstr("200 x 50 in fp16"));
}

TEST_F(RtcBench, PushAndPullFindsTheMirrorsInfluence) {
  const sim::Optics optics({rtc::Alignment()});
  ASSERT_EQ(sh("davit-sim-optics make loop --udp").status, 0);
  start("davit-sim-optics run loop --seeing 0");
  json("calibrate loop --average 1");
  EXPECT_LT(relative_error(values("loop/D.fits"), optics.interaction().values), 0.05);
  EXPECT_THAT(refused("calibrate loop"), HasSubstr("R.fits exists"));
  EXPECT_THAT(refused("calibrate loop --force --amplitude 11"), HasSubstr("overrun"));
}

TEST_F(RtcBench, ALabStartsFromMilkStreamsAndCalibratesWithHadamardPatterns) {
  ASSERT_EQ(sh("davit-sim-optics make loop --milk && echo subaperture = 8 >>loop/loop.toml").status,
            0);
  start("davit-sim-optics run loop --seeing 0");
  ASSERT_TRUE(eventually([&] { return path_exists(scratch / "loop-mirror.im.shm"); }));
  const std::vector<float> mask = values("loop/sensor0/valid.fits");
  ASSERT_EQ(sh("rm loop/sensor0/valid.fits loop/sensor0/ref_slopes.fits").status, 0);
  json("take loop mask --frames 3");
  EXPECT_EQ(values("loop/sensor0/valid.fits"), mask);
  EXPECT_THAT(refused("take loop reference"), HasSubstr("give --force"));
  json("take loop reference --frames 3 --force");
  // The weights pull each centroid aside by about 0.01 pixel.
  const sim::Optics optics({rtc::Alignment()});
  rtc::Reference still(optics.model());
  still.step(optics.expose(0, {}, 0), {{97, 160}, rtc::Matrix(160, 97)}, 0);
  EXPECT_THAT(values("loop/sensor0/ref_slopes.fits"),
              testing::Pointwise(testing::DoubleNear(0.003), still.slopes()));

  json("calibrate loop --hadamard --average 1");
  EXPECT_LT(relative_error(values("loop/D.fits"), optics.interaction().values), 0.05);
  // With the shutter open, the dark has the spots, and nothing is left of them.
  json("take loop dark --frames 3 --force");
  EXPECT_THAT(refused("calibrate loop --force"), HasSubstr("sensor 0 has no light"));
}

TEST_F(RtcBench, AMirrorThatDoesNotMoveGivesNoCalibration) {
  ASSERT_EQ(
      sh("davit-sim-optics make loop && sed s/mirror.ring/unplugged/ loop/loop.toml >loop/off.toml")
          .status,
      0);
  start("davit-sim-optics run loop --seeing 0");
  EXPECT_THAT(refused("calibrate loop/off.toml --settle 0 --average 1"),
              HasSubstr("do not see the mirror move"));
  EXPECT_FALSE(path_exists(scratch / "loop/D.fits"));
}

TEST_F(RtcBench, ALoopOpensForAStreamThatIsReplacedAndTakesNewReferences) {
  std::optional<Telescope> telescope(std::in_place, scratch / "loop", 1);
  start("davit-rtc run loop");
  await_status();
  telescope->await_loop();
  json("set --state closed");
  const std::vector<float> before = telescope->observe(1);

  remove_file(scratch / "loop/sensor0.ring");
  EXPECT_TRUE(eventually([&] { return json("status loop")["tripped"] == true; }));
  EXPECT_THAT(refused("set --state closed"), HasSubstr("sensor0.ring was removed"));
  telescope.emplace(scratch / "loop", 1);
  EXPECT_TRUE(eventually(
      [&] { return json("status loop")["reason"].get<std::string>().ends_with("was replaced"); }));
  telescope->await_safe();
  telescope->await_loop();
  EXPECT_TRUE(eventually([&] { return sh("davit-rtc set --state closed").status == 0; }));
  EXPECT_EQ(telescope->observe(1), before);

  must(rtc::write_fits(scratch / "loop/sensor0/ref_slopes.fits", {160}, std::vector(160, 50.0F)));
  EXPECT_EQ(json("load --sensors")["state"], "closed");
  EXPECT_TRUE(eventually([&] {
    telescope->observe(25);
    return json("status loop")["residual"] > 40;
  }));
  EXPECT_GT(json("plot --out loop.svg")["frames"], 0);
  EXPECT_THAT(must(read_file(scratch / "loop.svg")), HasSubstr("Sensor 0: flux"));
}

TEST_F(RtcBench, ALoopIsSteeredAndKeepsItsMatricesWhenNewOnesAreWrong) {
  Telescope telescope(scratch / "loop", 2,
                      {.loop = "threads = 2\n[telemetry]\nfolder = 'night'\n"});
  start("davit-rtc run loop");
  await_status();
  EXPECT_THAT(refused("set --state closed"), HasSubstr("no whole frames arrive"));
  EXPECT_THAT(refused("run loop"), HasSubstr("runs here already"));
  telescope.await_loop();
  EXPECT_FALSE(telescope.closed());
  EXPECT_EQ(json("set --state closed --gain 0.4")["gain"], 0.4);
  const std::vector<float> commands = telescope.observe(20);
  EXPECT_TRUE(telescope.closed());

  EXPECT_THAT(refused("load --reconstructor loop/wrong.fits"), HasSubstr("R has the wrong sign"));
  EXPECT_THAT(refused("load --reconstructor loop/D.fits"), HasSubstr("transpose it"));
  EXPECT_THAT(refused("load --reconstructor none.fits"), HasSubstr("No such file"));
  EXPECT_EQ(json("status loop/")["name"], "loop");
  EXPECT_EQ(json("set --state open")["matrices"], 1);
  telescope.await_safe();
  telescope.observe(1);
  json("set --state closed");
  EXPECT_EQ(telescope.observe(20), commands);

  const Json before = json("status loop");
  EXPECT_EQ(json("pack loop --error 0.01 --out R.pack")["tiles"]["empty"], 0);
  EXPECT_THAT(refused("pack loop --out loop/R.fits"), HasSubstr("is no pack"));
  auto loaded = std::async(std::launch::async, [&] { return json("load --reconstructor R.pack"); });
  while (loaded.wait_for(0s) != std::future_status::ready) telescope.observe(1);
  const Json after = loaded.get();
  EXPECT_EQ(after["matrices"], 2);
  EXPECT_EQ(after["missed"], before["missed"]);
  EXPECT_EQ(after["state"], "closed");
  std::filesystem::resize_file(scratch / "R.pack", 1000);
  EXPECT_THAT(refused("load --reconstructor R.pack"), HasSubstr("cut short or damaged"));
  telescope.observe(5);
  EXPECT_TRUE(telescope.closed());

  ::kill(pid("main"), SIGTERM);
  telescope.await_safe();
  EXPECT_EQ(background.get().status, 0);
  EXPECT_THAT(list_folder(scratch / "loop/night").back().native(), testing::EndsWith(".fits"));
}

TEST_F(RtcBench, TwoThreeAndSixRanksGiveOneRanksCommands) {
  Telescope telescope(scratch / "loop", 6, {.loop = "rank_timeout = '1m'\n"});
  std::vector<float> alone;
  for (const int ranks : {1, 2, 3, 6}) {
    SCOPED_TRACE(ranks);
    start(as_ranks(ranks, "davit-rtc run loop"));
    await_status();
    telescope.await_loop();
    EXPECT_THAT(refused("load --reconstructor loop/wrong.fits"), HasSubstr("wrong sign"));
    EXPECT_EQ(json("load --reconstructor loop/R.fits")["ranks"], ranks);
    json("set --state closed");
    const std::vector<float> commands = telescope.observe(40);
    if (ranks == 1) alone = commands;
    fmt::print("{} ranks: {:.1e}\n", ranks, relative_error(commands, alone));
    // A rounding in one command can tip a pixel of the next frame by a count.
    EXPECT_LT(relative_error(commands, alone), 1e-4);
    EXPECT_LT(relative_error(std::span(commands).first(97), {&alone[0], &alone[97]}), 1e-6);
    EXPECT_EQ(json("stop")["state"], "stopped");
    telescope.await_safe();
    ASSERT_EQ(background.get().status, 0);
  }
}

TEST_F(RtcBench, ALostRankOpensTheLoopAndIsReportedEvenIfItIsTheLeader) {
  Telescope telescope(scratch / "loop", 3, {true, "rank_timeout = '4s'\n", "slew = 0.1\n"});
  for (const std::string rank : {"2", "0"}) {
    start(as_ranks(3, "davit-rtc run loop", "--enable-recovery"));
    await_status();
    telescope.await_loop();
    json("set --state closed");
    telescope.observe(10);
    ASSERT_TRUE(telescope.closed());
    ::kill(pid(rank), SIGKILL);
    telescope.await_safe();
    EXPECT_THAT(background.get().err, HasSubstr("rank " + rank + " is lost"));
  }
}

}  // namespace
}  // namespace davit::test
