#pragma once

#include "common/result.h"
#include "rtc/cpu/team.h"

namespace davit::rtc {

// Divides the CPUs that this process may use, as taskset or Slurm set them: the loop gets the last
// ones, and all else the rest. Whatever the host does not allow is a warning.
class Cores {
 public:
  // `on_host` tells ranks that share their CPUs apart. Unless `dedicated`, nothing is divided.
  static Result<Cores> divide(int threads, bool dedicated, Shard on_host = {});

  // Pins the calling thread as the loop's thread `member`, at real-time priority if `urgent`.
  void enlist(int member, bool urgent) const;
  ThreadOptions thread_options(bool urgent) const;
  // Keeps the calling thread, and those that it starts, off the loop's CPUs.
  void step_aside() const;
  // Call it once all that the loop needs is allocated, and after each load.
  void lock_memory() const;

  Nanoseconds patience() const { return dedicated_ ? kDedicatedPatience : kSharedPatience; }
  int cpu_of(int member) const { return own_.at(member); }
  int spare_count() const { return std::max(1, static_cast<int>(spare_.size())); }

 private:
  int threads_ = 1;
  bool dedicated_ = false;
  std::vector<int> own_, spare_;
};

}  // namespace davit::rtc
