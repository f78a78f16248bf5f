#pragma once

#include <unistd.h>

#include "common/text.h"
#include "tests/support/scratch.h"

namespace davit::test {

// What a daemon of a sandbox has cost so far.
class Process {
 public:
  explicit Process(const Path& pid_file) : pid_(std::stoi(must(read_file(pid_file)))) {}

  // With that of the children that it has waited for.
  double cpu_seconds() const {
    clockid_t clock = 0;
    timespec own{};
    if (::clock_getcpuclockid(pid_, &clock) != 0 || ::clock_gettime(clock, &own) != 0)
      throw std::runtime_error("a daemon has died");
    const std::string stat = proc("stat");
    const Strings fields = split(stat.substr(stat.rfind(')') + 1), " ");
    const double child_ticks = std::stod(fields.at(13)) + std::stod(fields.at(14));
    return static_cast<double>(own.tv_sec) + (static_cast<double>(own.tv_nsec) / 1e9) +
           (child_ticks / static_cast<double>(::sysconf(_SC_CLK_TCK)));
  }
  double peak_megabytes() const { return status("VmHWM:") * 1024 / 1e6; }
  double threads() const { return status("Threads:"); }

 private:
  std::string proc(const char* name) const {
    return must(read_file(fmt::format("/proc/{}/{}", pid_, name)));
  }
  double status(std::string_view key) const {
    const std::string text = proc("status");
    return std::stod(text.substr(text.find(key) + key.size()));
  }

  pid_t pid_;
};

}  // namespace davit::test
