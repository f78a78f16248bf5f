// What a capture shifts over JTAG, what windows cost in memory, and how fast a .ll file is read.
// It needs 2 GB in $TMPDIR, and exits 1 if a figure misses its limit.

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "common/os/subprocess.h"
#include "fpga/state/jtag_access.h"
#include "fpga/state/map_maker.h"
#include "sim/fpga/xvc_server.h"
#include "sim/image_builder.h"
#include "tests/support/scratch.h"

namespace davit::test {
namespace {

using sim::Generation;

// A card whose memory has no end, and is nowhere.
class EndlessCard : public fpga::JtagAccess {
 public:
  using JtagAccess::JtagAccess;
  Result<> read_memory(std::uint64_t address, std::span<char> bytes) override {
    std::ranges::fill(bytes, static_cast<char>(address >> 22));
    return {};
  }
  Result<> write_memory(std::uint64_t address, std::string_view bytes) override {
    return bytes.back() == static_cast<char>(address >> 22) ? Result<>() : fail("wrong data");
  }
};

// The example design on a simulated device, with its memory bank grown to 16 GiB.
struct Rig {
  explicit Rig(const sim::Silicon& device, const std::string& windows = "") : fabric(device) {
    const sim::CounterFiles files = sim::counter_files(device);
    std::string xclbin = must(sim::build_image({.design = "counter", .bitstream = files.bit}));
    xclbin.replace(xclbin.rfind("bank0") - 16, 4, std::string("\0\0\0\1", 4));
    inputs = {scratch.write("plain", xclbin), scratch.write("cells", files.cells),
              scratch.write("ll", files.locations),
              windows.empty() ? Path() : scratch.write("windows", windows)};
    map = must(fpga::add_state_map(inputs, image)).map;
    scratch.write("geometry", geometry_json(device));
    profile = must(fpga::read_profile(scratch.write(
        "profile", fmt::format("board = 'b'\npart = '{}'\ngeometry = 'geometry'", device.part))));
  }

  // Returns the JTAG bits of the capture.
  std::uint64_t capture_and_restore() {
    const auto cable = must(sim::XvcServer::start(fabric));
    EndlessCard card(must(fpga::XvcAddress::parse(cable->address())));
    const auto plan = must(fpga::StatePlan::make(image, profile));
    const fpga::StateJob job{
        plan, card, {scratch / "approval"}, scratch / "patched", now() + 10min};
    must(job.approval.grant(profile));
    must(card.load(image, job.deadline));
    const Fd snapshot = must(open_file(scratch / "snapshot", O_RDWR | O_CREAT, 0600));
    const std::uint64_t before = cable->bits_shifted();
    must(capture_state(job, snapshot));
    const std::uint64_t bits = cable->bits_shifted() - before;
    must(restore_state(job, snapshot));
    return bits;
  }

  Scratch scratch;
  Path image = scratch / "image";
  sim::Fabric fabric;
  fpga::MapInputs inputs;
  fpga::StateMap map;
  fpga::Profile profile;
};

struct Cost {
  double seconds = 0;
  double megabytes = 0;
};

Cost cost_in_child(const std::function<void()>& work) {
  std::fflush(stdout);
  const Instant start = now();
  const pid_t child = ::fork();
  if (child == 0) {
    work();
    ::_exit(0);
  }
  int status = 0;
  rusage usage{};
  ::wait4(child, &status, 0, &usage);
  if (status != 0) throw std::runtime_error("a measured process failed");
  return {std::chrono::duration<double>(now() - start).count(),
          static_cast<double>(usage.ru_maxrss) * 1024 / 1e6};
}

// The best of three.
Cost cost_of_command(const Strings& arguments) {
  Cost best{1e9};
  for (int round = 0; round < 3; ++round) {
    const Cost cost = cost_in_child([&] {
      ::dup2(::open("/dev/null", O_WRONLY), STDOUT_FILENO);
      ::execvp(arguments[0].c_str(), exec_array(arguments).data());
      ::_exit(127);
    });
    best = {std::min(best.seconds, cost.seconds), std::max(best.megabytes, cost.megabytes)};
  }
  return best;
}

// Against the frames' bare bits, which no full readback can undercut. No added frame has a mapped
// neighbour, so each costs a read of its own.
bool measure_jtag_bits(Generation generation, const char* name) {
  sim::Silicon device = sim::small_silicon(generation, 1);
  for (int row = 0; row < 2; ++row) device.dies[0].rows[row].minors.resize(400, 76);
  std::vector<std::uint32_t> frames = device.sequence(device.dies[0]);
  std::erase(frames, sim::Silicon::kFiller);
  Rig rig(device);
  const fpga::Words none(device.frame_words());
  fpga::Words one = none;
  one[9] = 1;
  for (std::size_t i = 100; rig.map.frames.size() < frames.size() / 100; i += 97) {
    rig.map.frames.push_back({{0, 0, frames.at(i)}, one, none});
  }
  std::ranges::sort(rig.map.frames, {}, &fpga::MappedFrame::place);
  must(attach_state_map(must(fpga::open_bitstream(rig.inputs.image)), state_map_text(rig.map),
                        rig.image));
  const double share = 100.0 * static_cast<double>(rig.capture_and_restore()) /
                       static_cast<double>(frames.size() * device.frame_words() * 32);
  fmt::print("{}: {} of {} frames cost {:.2f}% of a full readback's bits (limit 3%)\n", name,
             rig.map.frames.size(), frames.size(), share);
  return share <= 3;
}

bool measure_windows() {
  const auto peak = [](const char* windows) {
    return cost_in_child([&] {
             Rig(sim::small_silicon(Generation::ultra_plus, 1), windows).capture_and_restore();
           })
        .megabytes;
  };
  const double small = peak("0 16M");
  const double large = peak("0 1G");
  fmt::print("capture and restore peak at {:.0f} MB for a 16 MiB window, and {:.0f} MB for 1 GiB\n",
             small, large);
  return large < small + 10;
}

// As in a real file, most lines are bits of block RAMs, and every tenth a flip-flop with its net.
void grow_to_a_gigabyte(const Path& file) {
  const Fd out = must(open_file(file, O_WRONLY | O_APPEND));
  std::string text;
  for (std::uint64_t line = 0, size = 0; size < 1'000'000'000; ++line) {
    const std::uint64_t frame = line / 144;
    const std::uint64_t bit = line % 144 * 9;
    fmt::format_to(std::back_inserter(text), "Bit {:10} 0x{:08x} {:4} SLR0 0 ",
                   (frame * 2976) + bit, frame, bit);
    text += line / 36864 % 10 == 0
                ? fmt::format("Block=SLICE_X{}Y{} Latch=AQ Net=top/core/stage[{}]/q\n",
                              2 + (line / 4800), line / 16 % 300, line % 999)
                : fmt::format("Block=RAMB36_X1Y{} RAM=B:BIT{}\n", line / 36864, line % 36864);
    if (text.size() < 1 << 20) continue;
    must(write_all(out, text));
    size += text.size();
    text.clear();
  }
}

bool measure_location_file() {
  const Rig rig(sim::small_silicon(Generation::ultra_plus, 1));
  const fpga::MapInputs& in = rig.inputs;
  grow_to_a_gigabyte(in.locations);
  const Cost ours =
      cost_of_command({build_dir() / "bin/davit", "fw", "state-map", in.image, "--cells", in.cells,
                       "--ll", in.locations, "--out", rig.image});
  const Cost by_site = cost_of_command(
      {"awk", R"(NR == FNR { want["Block=" $2]; next } $7 in want)", in.cells, in.locations});
  const Cost by_pattern = cost_of_command({"awk", "/Block=RAMB36_X0Y0 /", in.locations});
  fmt::print(
      "a 1 GB .ll file takes {:.2f} s and {:.0f} MB (limit 200 MB)\n"
      "  awk picking the same sites' lines: {:.2f} s, so {:.2f} times as long\n"
      "  awk picking one site by a pattern: {:.2f} s, so {:.2f} times as long\n",
      ours.seconds, ours.megabytes, by_site.seconds, by_site.seconds / ours.seconds,
      by_pattern.seconds, by_pattern.seconds / ours.seconds);
  return ours.seconds <= by_site.seconds && ours.megabytes < 200;
}

}  // namespace
}  // namespace davit::test

int main() try {
  using namespace davit::test;
  // The memory figures come first, while this process is small.
  bool met = measure_windows();
  met &= measure_location_file();
  met &= measure_jtag_bits(Generation::seven, "7 series");
  met &= measure_jtag_bits(Generation::ultra, "UltraScale");
  met &= measure_jtag_bits(Generation::ultra_plus, "UltraScale+");
  return met ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
