#pragma once

#include "rtc/io/setup.h"

namespace davit::rtc {

struct Replayed {
  bool leads = true;  // Other ranks have nothing to tell.
  int frames = 0;
  int slopes = 0;
  int actuators = 0;
  int dark = 0;  // Frames without light, in which the command was held.
};

// Runs each sensor's frames.fits through a closed loop that starts at the safe command, and writes
// slopes.fits and commands.fits into `out`. `adjust` can overrule the folder's settings.
Result<Replayed> replay(const Path& path, const std::function<void(Setup&)>& adjust,
                        const Path& out);

}  // namespace davit::rtc
