#pragma once

#include <functional>
#include <thread>

#include "common/os/files.h"

namespace davit::agent {

// Calls back soon after a device file that could be a card's has come, gone or changed its mode.
// A job that resets its own card would otherwise be locked out of it until the next poll.
class DeviceWatch {
 public:
  DeviceWatch(Path dev, std::function<void()> changed);
  ~DeviceWatch();

 private:
  void watch() const;

  const Path dev_;
  const std::function<void()> changed_;
  const Fd events_;
  const Fd stop_;
  std::thread thread_;
};

}  // namespace davit::agent
