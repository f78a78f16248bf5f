// The leader's loop on real sockets and rings, turned by hand, with a clock that the test moves.
#include "rtc/live/loop.h"

#include <fitsio.h>
#include <gmock/gmock.h>
#include <netinet/in.h>

#include <random>

#include "rtc/io/udp.h"
#include "rtc/live/engines.h"
#include "rtc/tools/invert.h"
#include "rtc/tools/plot.h"
#include "sim/rtc/rig.h"
#include "tests/support/scratch.h"

namespace {
thread_local long allocations = 0;
}

// All of the plain forms, or a sanitizer would see its own paired with these.
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(bytes);
}
void* operator new(std::size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept {
  std::free(memory);
}

namespace davit::rtc {
namespace {

using test::must;

class RtcLoop : public testing::Test {
 protected:
  void start(sim::FolderOptions options = {}) {
    options.loop =
        "frame_timeout = '20ms'\ndark_timeout = '40ms'\n[telemetry]\nfolder = "
        "'night'\nframes_per_file = 600\n";
    must(sim::write_folder(scratch.path(), optics, options));
    must(make_folder(scratch / "night"));
    setup = must(rtc::Setup::load(scratch.path()));
    hardware = must(sim::Hardware::connect(setup));
    plan.emplace(setup.model);
    inputs = must(Inputs::open(setup, *plan, shared.gauges.packets));
    output = must(Output::open(setup));
    setup.places[1].slopes_output = Endpoint{scratch / "slopes"};
    setup.places[1].flux_output = Endpoint{scratch / "flux"};
    monitors = must(Monitors::open(setup, *plan));
    telemetry.emplace(setup, *plan, Shard());
    engine = must(start_engine(engine_maker(EngineKind::cpu, {}), {*plan, inputs.rings()}));
    stage(1, 1);
    shared.controls.gain = 0.5;
    leader.emplace(
        LoopParts{setup, *plan, inputs, *engine, *telemetry, shared, monitors, {}, output});
    frames(1);
    EXPECT_FALSE(closed());
    close();
  }

  void stage(int bank, float strength) {
    Matrices matrices{must(reconstructor_for(optics.interaction(), 0.03)), optics.interaction()};
    for (float& value : matrices.reconstructor.values) value *= strength;
    const Folded folded = fold(setup.model, *plan, matrices, Precision::fp16);
    engine->load(bank, folded);
    shared.controls.terms[bank] = folded.terms;
  }
  void close() {
    shared.controls.close = true;
    ++shared.controls.revision;
    turn();
  }
  bool closed() const { return shared.gauges.opened == Opened::no; }

  // Until the loop has nothing to do. Every command that it sends must be within the limits.
  Turn turn() {
    const long before = allocations;
    Turn outcome = Turn::busy;
    while (outcome == Turn::busy) outcome = leader->turn(clock);
    EXPECT_EQ(allocations, before);
    const Mirror& limits = setup.model.mirror;
    for (const sim::Hardware::Command& command : hardware.receive()) {
      for (std::size_t i = 0; i < mirror.size(); ++i) {
        EXPECT_LE(std::abs(command.values[i]), limits.max);
        EXPECT_LE(std::abs(command.values[i] - mirror[i]), limits.slew + 1e-6);
        mirror[i] = command.values[i];
      }
    }
    return outcome;
  }
  sim::Images next_images() {
    clock += 2ms;
    return optics.expose(++number, mirror, 1, brightness);
  }
  // Loopback delivers before `send` returns, as a rule; the wait is for the exception.
  void frames(int count) {
    for (int i = 0; i < count; ++i) {
      const sim::Images images = next_images();
      hardware.send(number, images);
      ASSERT_TRUE(test::eventually([&] {
        turn();
        return hardware.newest().origin.frame == number;
      }));
    }
  }
  void idle(int periods) {
    for (int i = 0; i < periods; ++i) {
      clock += 2ms;
      turn();
    }
  }
  bool at_safe() const { return std::ranges::count(mirror, 0) == std::ssize(mirror); }
  double residual() const {
    double squares = 0;
    for (const float slope : engine->slopes()) squares += slope * slope;
    return std::sqrt(squares / plan->columns());
  }

  using Packet = std::pair<int, std::string>;  // With its sensor.
  std::vector<Packet> packets_of(const sim::Images& images, FrameNumber frame) const {
    std::vector<Packet> packets;
    for (std::uint32_t first = 0; first < 6400; first += 640) {
      for (int sensor = 0; sensor < 2; ++sensor) {
        const PacketHeader header{.value_bytes = 2, .frame = frame, .first = first, .total = 6400};
        const auto pixels = sim::digitised({&images[sensor][first], &images[sensor][first] + 640});
        packets.emplace_back(sensor,
                             std::string(reinterpret_cast<const char*>(&header), 32) +
                                 std::string(reinterpret_cast<const char*>(pixels.data()), 1280));
      }
    }
    return packets;
  }
  void deliver(const Packet& packet) {
    const sockaddr_in to{
        AF_INET, htons(setup.places[packet.first].input->port), {htonl(INADDR_LOOPBACK)}};
    ::sendto(socket.get(), packet.second.data(), packet.second.size(), 0,
             reinterpret_cast<const sockaddr*>(&to), sizeof to);
    turn();
  }

  test::Scratch scratch;
  const sim::Optics optics{{{}, {0.2, 0, 2, 1}}};
  const Fd socket{::socket(AF_INET, SOCK_DGRAM, 0)};
  rtc::Setup setup;
  sim::Hardware hardware;
  SharedState shared;
  std::optional<Plan> plan;
  Inputs inputs;
  Output output;
  Monitors monitors;
  std::optional<Telemetry> telemetry;
  std::unique_ptr<Engine> engine;
  std::optional<Leader> leader;

  Nanoseconds clock = 1h;
  FrameNumber number = 0;
  double brightness = 1;
  std::vector<double> mirror = std::vector<double>(optics.model().mirror.actuators());
};

TEST_F(RtcLoop, ClosingItTakesTheTurbulenceOut) {
  start();
  const double open = residual();
  frames(30);
  EXPECT_TRUE(hardware.newest().origin.closed);
  EXPECT_LT(residual(), open / 3);
}

TEST_F(RtcLoop, ABadNetworkCostsOnlyTheFramesThatLosePackets) {
  start({.udp = true, .mirror = "slew = 0.2\n"});
  const double open = residual();
  std::mt19937 random(1);
  std::vector<Packet> delayed;
  int spoiled = 0;
  for (int frame = 0; frame < 300; ++frame) {
    const sim::Images images = next_images();
    std::vector<Packet> packets = packets_of(images, number);
    std::ranges::shuffle(packets, random);
    packets.insert(packets.begin() + 5, packets.front());
    if (frame % 7 == 3) {
      delayed.push_back(packets.back());
      packets.pop_back();
      ++spoiled;
    } else if (frame % 7 == 6) {
      packets.insert(packets.begin() + 9, delayed[random() % delayed.size()]);
    } else if (frame % 7 == 0) {
      // A first block of another frame altogether, which must not hold the true ones up.
      const std::vector<Packet> stray =
          packets_of(images, number + 8 * (1000 + random() % 1000) + 5);
      packets.insert(packets.begin(), stray.begin(), stray.begin() + 4);
    }
    for (const Packet& packet : packets) deliver(packet);
  }
  EXPECT_TRUE(closed());
  EXPECT_EQ(shared.gauges.missed, spoiled);
  EXPECT_EQ(shared.gauges.frames, 301 - spoiled);
  EXPECT_EQ(shared.gauges.packets.doubled, 300);
  EXPECT_EQ(shared.gauges.packets.late, 42);
  EXPECT_LT(residual(), open / 3);
}

TEST_F(RtcLoop, MissingFramesOpenItAndItStaysOpen) {
  start({.mirror = "slew = 0.1\n"});
  frames(20);
  idle(9);
  EXPECT_TRUE(closed());
  idle(2);
  EXPECT_EQ(shared.gauges.opened, Opened::no_frames);
  EXPECT_FALSE(at_safe());
  idle(60);
  EXPECT_TRUE(at_safe());
  close();
  frames(5);
  EXPECT_FALSE(closed());
  EXPECT_TRUE(at_safe());
}

TEST_F(RtcLoop, ACameraThatCountsAnewIsFollowedAfterTheLoopHasOpened) {
  start({.udp = true});
  frames(40);
  for (number = 0; number < 12; turn()) {
    const sim::Images images = next_images();
    hardware.send(number, images);
  }
  frames(1);
  EXPECT_EQ(shared.gauges.opened, Opened::no_frames);
  close();
  frames(3);
  EXPECT_TRUE(closed());
}

TEST_F(RtcLoop, ABacklogIsPassedOverForTheNewestFrame) {
  start();
  for (int i = 0; i < 3; ++i) {
    const sim::Images images = next_images();
    hardware.send(number, images);
  }
  turn();
  EXPECT_EQ(hardware.newest().origin.frame, number);
  EXPECT_EQ(shared.gauges.missed, 2);
  EXPECT_TRUE(closed());
}

TEST_F(RtcLoop, LastingSaturationOpensIt) {
  start({.mirror = "saturation_share = 0\nsaturation_frames = 5\n"});
  frames(20);
  ASSERT_TRUE(closed());
  // The loop is told that the spots belong where no command can take them.
  std::ranges::fill(shared.controls.terms[1].bias, 100);
  frames(5);
  EXPECT_TRUE(closed());
  frames(2);
  EXPECT_EQ(shared.gauges.opened, Opened::saturated);
  EXPECT_TRUE(at_safe());
}

TEST_F(RtcLoop, WithoutLightItHoldsTheMirrorAndThenOpens) {
  start();
  frames(10);
  const std::vector<double> held = mirror;
  // Spots, but too faint to be the star.
  brightness = 0.01;
  frames(19);
  EXPECT_EQ(mirror, held);
  brightness = 0.2;
  frames(1);
  EXPECT_NE(mirror, held);
  brightness = 0;
  frames(19);
  EXPECT_TRUE(closed());
  frames(2);
  EXPECT_EQ(shared.gauges.opened, Opened::no_light);
  EXPECT_EQ(shared.gauges.dark, 39);
  EXPECT_TRUE(at_safe());
  close();
  EXPECT_FALSE(closed());
}

TEST_F(RtcLoop, CommandsThatGoNowhereAreCountedAndNotBuiltOn) {
  start();
  frames(5);
  // The driver still has the file mapped, and so can tell what would have been sent.
  remove_file(setup.output->ring);
  frames(1);
  const std::vector<double> lost = mirror;
  frames(9);
  EXPECT_EQ(mirror, lost);
  EXPECT_EQ(shared.gauges.unsent, 10);
  frames(1);
  EXPECT_EQ(shared.gauges.opened, Opened::unsent);
}

TEST_F(RtcLoop, SlopesAndFluxGoToTheirStreams) {
  start();
  const auto newest = [&](const char* name, FrameShape shape) {
    const auto receiver = must(Receiver::open({scratch / name}, shape, shared.gauges.packets));
    const auto* values = reinterpret_cast<float*>(receiver->ring().values(Ring::slot_of(number)));
    return std::vector(values, values + shape.values());
  };
  const auto column = std::ranges::find(plan->slope_of, 160 + 81) - plan->slope_of.begin();
  EXPECT_EQ(newest("slopes", {160, 1, 4})[81], engine->slopes()[column]);
  const std::vector<float> flux = newest("flux", {10, 10, 4});
  EXPECT_EQ(flux[0], 0);
  EXPECT_EQ(flux[3], engine->flux()[column / 2 - 1]);
}

TEST_F(RtcLoop, ASumThatIsNotFiniteOpensIt) {
  start();
  frames(5);
  Folded broken(*plan, Precision::fp16);
  broken.reconstructor.scales[3] = NAN;
  engine->load(1, broken);
  frames(1);
  EXPECT_EQ(shared.gauges.opened, Opened::not_finite);
  EXPECT_TRUE(at_safe());
}

TEST_F(RtcLoop, NewMatricesWaitForTheFrameBoundaryAndCostNoFrame) {
  start({.udp = true});
  frames(20);
  stage(0, 0);
  const sim::Images images = next_images();
  const std::vector<Packet> packets = packets_of(images, number);
  for (const Packet& packet : std::span(packets).first(10)) deliver(packet);
  shared.controls.matrices = 2;
  ++shared.controls.revision;
  for (const Packet& packet : std::span(packets).subspan(10, 9)) deliver(packet);
  EXPECT_EQ(shared.gauges.matrices, 1);
  deliver(packets.back());
  EXPECT_EQ(shared.gauges.matrices, 2);
  // With R = 0, each frame halves the command.
  const double before = mirror[50];
  frames(3);
  EXPECT_NEAR(mirror[50], before / 8, 1e-6);
  EXPECT_EQ(shared.gauges.frames, number);
}

TEST_F(RtcLoop, ItEndsOnlyWithTheMirrorSafe) {
  start({.mirror = "slew = 0.1\n"});
  frames(20);
  shared.controls.end = true;
  EXPECT_NE(turn(), Turn::ended);
  idle(60);
  EXPECT_EQ(turn(), Turn::ended);
  EXPECT_TRUE(at_safe());
}

std::vector<double> column_of(const Path& path, const char* name, long row, long count) {
  fitsfile* file = nullptr;
  int status = 0;
  int column = 0;
  std::vector<double> values(count);
  fits_open_table(&file, path.c_str(), READONLY, &status);
  fits_get_colnum(file, CASESEN, const_cast<char*>(name), &column, &status);
  fits_read_col(file, TDOUBLE, column, row + 1, 1, count, nullptr, values.data(), nullptr, &status);
  fits_close_file(file, &status);
  EXPECT_EQ(status, 0) << name;
  return values;
}

TEST_F(RtcLoop, AStalledDiskCostsTelemetryButNoFrame) {
  start();
  frames(699);
  const std::vector<double> command = mirror;
  frames(310);
  EXPECT_EQ(shared.gauges.frames, 1010);
  EXPECT_EQ(telemetry->dropped(), 10);
  must(telemetry->start());
  telemetry.reset();

  const std::vector<Path> files = list_folder(scratch / "night");
  ASSERT_EQ(files.size(), 2);
  EXPECT_THAT(column_of(files[0], "FRAME", 0, 3), testing::ElementsAre(1, 2, 3));
  EXPECT_THAT(column_of(files[0], "CLOSED", 0, 2), testing::ElementsAre(0, 1));
  EXPECT_THAT(column_of(files[1], "FRAME", 399, 1), testing::ElementsAre(1000));
  EXPECT_EQ(column_of(files[1], "COMMANDS", 99, std::ssize(command)), command);
  EXPECT_THAT(must(read_file(files[1])), testing::ContainsRegex("DROPPED = +10 "));
  EXPECT_THAT(column_of(files[1], "GAIN", 0, 1), testing::ElementsAre(0.5));
  EXPECT_THAT(must(read_file(files[1])), testing::HasSubstr("dark_timeout = '40ms'"));

  const TelemetrySummary summary = must(summarise_telemetry(files));
  EXPECT_LT(summary.samples.back().residual, summary.samples.front().residual / 2);
  const std::string svg = plot_svg(summary);
  EXPECT_THAT(svg, testing::HasSubstr("1000 frames over"));
  const Strings tags = split(svg, "< ");
  // Three maps of each sensor, the mirror, two frames for curves, and the background.
  EXPECT_EQ(std::ranges::count(tags, "rect"), 6 * 80 + 97 + 3);
}

}  // namespace
}  // namespace davit::rtc
