// A sensor's files, from its camera. Rings and milk streams can be read beside a running loop.
#pragma once

#include "rtc/io/setup.h"

namespace davit::rtc {

struct Take {
  enum class What { dark, mask, reference };

  What what = What::dark;
  int frames = 100;    // Are averaged.
  double share = 0.5;  // Of a fully lit subaperture's flux, which a valid one needs.
  bool force = false;  // Replace files that exist.
};

// For all sensors of `setup`, which needs only its settings. Returns the files that it has written.
Result<std::vector<Path>> take(const Setup& setup, const Take& request,
                               const std::atomic<bool>& signalled);

}  // namespace davit::rtc
