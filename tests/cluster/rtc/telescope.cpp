#include "tests/cluster/rtc/telescope.h"

#include <sched.h>

#include <algorithm>
#include <thread>

#include "common/os/subprocess.h"
#include "rtc/check/reference.h"
#include "rtc/tools/invert.h"
#include "tests/support/scratch.h"

namespace davit::test {
namespace {

std::vector<rtc::Alignment> alignments_of(int sensors) {
  std::vector<rtc::Alignment> alignments(sensors);
  for (int i = 1; i < sensors; i += 2) alignments[i] = {0.2, -0.1, 1.0 * i, 1};
  return alignments;
}

}  // namespace

Telescope::Telescope(const Path& folder, int sensors, sim::FolderOptions options)
    : optics_(alignments_of(sensors)) {
  options.loop = "frame_timeout = '10m'\n" + options.loop;
  must(sim::write_folder(folder, optics_, options));
  rtc::Matrix reconstructor = must(rtc::reconstructor_for(optics_.interaction(), 0.03));
  must(rtc::write_matrix(folder / "D.fits", optics_.interaction()));
  must(rtc::write_matrix(folder / "R.fits", reconstructor));
  for (float& value : reconstructor.values) value = -value;
  must(rtc::write_matrix(folder / "wrong.fits", reconstructor));
  hardware_ = must(sim::Hardware::connect(must(rtc::Setup::load(folder))));
}

bool Telescope::answered(Duration patience) {
  for (const Instant deadline = now() + patience; now() < deadline;) {
    hardware_.receive();
    if (hardware_.newest().origin.frame == number_) return true;
    std::this_thread::sleep_for(200us);
  }
  return false;
}

void Telescope::await_loop() {
  for (Duration patience = 50ms; patience < 20s; patience = patience * 5 / 4) {
    hardware_.send(++number_, optics_.expose(0, {}));
    if (answered(patience)) return;
  }
  throw std::runtime_error("the loop does not start");
}

std::vector<float> Telescope::observe(int frames) {
  std::vector<float> commands;
  for (int frame = 0; frame < frames; ++frame) {
    const std::vector<float>& mirror = hardware_.newest().values;
    hardware_.send(++number_,
                   optics_.expose(frame, std::vector<double>(mirror.begin(), mirror.end())));
    if (!answered(60s)) throw std::runtime_error("a frame got no command");
    commands.insert(commands.end(), mirror.begin(), mirror.end());
  }
  return commands;
}

void Telescope::await_safe() {
  const bool safe = eventually([&] {
    hardware_.receive();
    return !closed() && hardware_.newest().values == optics_.model().mirror.safe;
  });
  if (!safe) throw std::runtime_error("the mirror is not made safe");
}

void enter_own_network() {
  if (::unshare(CLONE_NEWNET) != 0) must<void>(fail_errno("cannot make a network namespace"));
  // With 127.0.0.1 alone, Slurm takes the host to have no IPv4.
  must(output_of({{"sh", "-c", "ip link set lo up && ip address add 127.0.0.2/8 dev lo"}},
                 now() + 1min));
}

double relative_error(std::span<const float> found, const std::vector<float>& expected) {
  if (found.size() != expected.size()) throw std::runtime_error("the sizes differ");
  rtc::RelativeError error;
  error.add(found, std::vector<double>(expected.begin(), expected.end()));
  return error.value();
}

}  // namespace davit::test
