#include "agent/fpga/device_watch.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>

#include <array>

#include "common/clock.h"
#include "common/log.h"

namespace davit::agent {

DeviceWatch::DeviceWatch(Path dev, std::function<void()> changed)
    : dev_(std::move(dev)),
      changed_(std::move(changed)),
      events_(::inotify_init1(IN_CLOEXEC)),
      stop_(::eventfd(0, EFD_CLOEXEC)) {
  if (!events_ || !stop_) {
    log::if_failed(fail_errno("cannot watch {}, so it is only polled", dev_.native()));
    return;
  }
  thread_ = std::thread([this] { watch(); });
}

DeviceWatch::~DeviceWatch() {
  if (!thread_.joinable()) return;
  ::eventfd_write(stop_.get(), 1);
  thread_.join();
}

void DeviceWatch::watch() const {
  // A lessee can touch its own files without pause.
  constexpr Duration kShortestPause = 10ms;
  ::inotify_add_watch(events_.get(), dev_.c_str(), IN_CREATE | IN_DELETE);
  for (bool first = true;; first = false) {
    // These come and go with their files.
    for (const char* folder : {"dri", "xfpga"}) {
      ::inotify_add_watch(events_.get(), (dev_ / folder).c_str(),
                          IN_CREATE | IN_DELETE | IN_ATTRIB);
    }
    if (!first) changed_();
    std::this_thread::sleep_for(kShortestPause);
    std::array<pollfd, 2> watched{{{events_.get(), POLLIN}, {stop_.get(), POLLIN}}};
    ::poll(watched.data(), watched.size(), -1);
    if (watched[1].revents != 0) return;
    std::array<char, 16384> discarded{};
    if (watched[0].revents != 0) std::ignore = read_some(events_, discarded);
  }
}

}  // namespace davit::agent
