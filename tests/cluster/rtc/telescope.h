#pragma once

#include "sim/rtc/rig.h"

namespace davit::test {

// The hardware of a loop that runs in another process. It sends a frame only when the last has
// its command, so that what happens does not depend on how busy the host is.
class Telescope {
 public:
  // Writes the folder, with true matrices, and -R as wrong.fits. Every other sensor is askew.
  Telescope(const Path& folder, int sensors, sim::FolderOptions options = {});

  // Until the loop answers, and with it is running.
  void await_loop();
  // Returns the commands, one after another. The sky starts anew with each call.
  std::vector<float> observe(int frames);
  // Until the newest command is the safe one, from an open loop.
  void await_safe();
  bool closed() const { return hardware_.newest().origin.closed; }

 private:
  bool answered(Duration patience);

  sim::Optics optics_;
  sim::Hardware hardware_;
  rtc::FrameNumber number_ = 0;
};

// Moves this thread, and all that it starts, to a network with only a loopback interface. Open MPI
// listens on every interface that there is.
void enter_own_network();

double relative_error(std::span<const float> found, const std::vector<float>& expected);

}  // namespace davit::test
