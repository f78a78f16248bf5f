#include <deque>
#include <thread>

#include "cli/framework/command_spec.h"
#include "cli/framework/output.h"
#include "sim/rtc/rig.h"

namespace davit::sim {
namespace {

struct OpticsOptions {
  std::string folder;
  int sensors = 1;
  bool udp = false;
  bool milk = false;
  double seeing = 1;
};

Result<> make_bench(const OpticsOptions& options, const cli::Arguments& arguments) {
  const Path file = Path(options.folder) / "loop.toml";
  if (path_exists(file)) return fail(ErrorKind::conflict, "{} exists", file.native());
  const Optics optics(std::vector<rtc::Alignment>(options.sensors));
  TRY(write_folder(options.folder, optics,
                   {options.udp, "frame_timeout = \"5s\"\n", "", options.milk}));
  cli::print_change(arguments, "Wrote " + file.native(), {{"file", file.native()}});
  return {};
}

Result<> run_bench(const OpticsOptions& options) {
  const rtc::Setup setup = TRY(rtc::Setup::load(options.folder));
  std::vector<rtc::Alignment> alignments;
  alignments.reserve(setup.model.sensors.size());
  for (const rtc::Sensor& sensor : setup.model.sensors) alignments.push_back(sensor.alignment);
  const Optics optics(alignments);
  const auto alike = [](const rtc::Sensor& a, const rtc::Sensor& b) {
    return shape_of(a) == shape_of(b);
  };
  if (!std::ranges::equal(setup.model.sensors, optics.model().sensors, alike) ||
      setup.model.mirror.actuators() != optics.model().mirror.actuators()) {
    return fail(ErrorKind::invalid, "{} does not have the sizes that `make` gives", options.folder);
  }
  Hardware hardware = TRY(Hardware::connect(setup));
  std::vector<double> shape(setup.model.mirror.actuators());
  const auto whole = static_cast<std::size_t>(setup.model.delay);
  std::deque<std::vector<float>> commands(whole + 2, setup.model.mirror.safe);  // Newest first.
  Instant due = now();
  for (rtc::FrameNumber frame = 1;; ++frame) {
    hardware.receive();
    commands.push_front(hardware.newest().values);
    commands.pop_back();
    for (std::size_t i = 0; i < shape.size(); ++i) {
      shape[i] =
          std::lerp(commands[whole][i], commands[whole + 1][i], std::fmod(setup.model.delay, 1)) -
          setup.model.mirror.safe[i];
    }
    hardware.send(frame, optics.expose(frame, shape, options.seeing));
    // On a busy host the whole telescope slows down, rather than send frames in bursts.
    due = std::max(due + rtc::period_of(setup.rate), now() + rtc::period_of(setup.rate) / 2);
    std::this_thread::sleep_until(due);
  }
}

}  // namespace
}  // namespace davit::sim

int main(int argc, char** argv) try {
  using namespace davit;
  sim::OpticsOptions options;
  const auto declare = [&](cli::CommandSpec root) {
    const auto make = root.command("make", "Write a loop's folder, without matrices",
                                   [&](auto& arguments) { return make_bench(options, arguments); });
    make.option("folder", options.folder, "A new folder").required();
    make.option("--sensors", options.sensors, "Cameras").within(1, 16).shows_default();
    make.flag("--udp", options.udp, "Use UDP on the loopback interface instead of rings");
    make.flag("--milk", options.milk, "Use ImageStreamIO streams instead of rings");
    const auto run = root.command("run", "Be the folder's cameras and mirror, until killed",
                                  [&](auto&) { return run_bench(options); });
    run.option("folder", options.folder, "One that make wrote").required();
    run.option("--seeing", options.seeing, "The turbulence's strength; 0 to calibrate")
        .within(0, 100)
        .shows_default();
  };
  return cli::run_command_line("davit-sim-optics", "A simulated telescope for davit rtc", argc,
                               argv, declare);
} catch (const std::exception& error) {
  std::fprintf(stderr, "davit-sim-optics: %s\n", error.what());
  return 1;
}
