#include "rtc/live/cores.h"

#include <sched.h>
#include <sys/mman.h>

#include "common/log.h"
#include "common/os/files.h"
#include "common/text.h"

namespace davit::rtc {
namespace {

// Under the kernel's interrupt threads, which have 50 and bring the pixels.
constexpr int kPriority = 49;

Result<> run_on(std::span<const int> cpus) {
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int cpu : cpus) CPU_SET(cpu, &set);
  if (::sched_setaffinity(0, sizeof set, &set) == 0) return {};
  return fail_errno("cannot pin a thread to CPU {}", cpus.front());
}

Result<> take_priority(bool has_spare) {
  if (!has_spare) return fail("no CPU is left for the other threads");
  if (trim(read_file("/proc/sys/kernel/sched_rt_runtime_us").value_or("-1")) != "-1") {
    return fail("the kernel would pause the loop each second; set kernel.sched_rt_runtime_us = -1");
  }
  const sched_param parameters{kPriority};
  if (::sched_setscheduler(0, SCHED_FIFO, &parameters) == 0) return {};
  return fail_errno("it takes `ulimit -r {}`", kPriority);
}

}  // namespace

Result<Cores> Cores::divide(int threads, bool dedicated, Shard on_host) {
  Cores cores;
  cores.threads_ = threads;
  cores.dedicated_ = dedicated;
  cpu_set_t set;
  if (::sched_getaffinity(0, sizeof set, &set) != 0) return fail_errno("cannot list the CPUs");
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) cores.spare_.push_back(cpu);
  }
  if (!dedicated) return cores;
  const auto allowed = static_cast<int>(cores.spare_.size());
  if (threads > allowed) {
    return fail(ErrorKind::invalid, "{} threads need a CPU each, but this process may use {}",
                threads, allowed);
  }
  // With so few, each rank must have been given CPUs of its own.
  if (threads * on_host.count > allowed) on_host = {};
  const int spare = allowed - threads * on_host.count;
  const auto first = cores.spare_.begin() + spare + threads * on_host.index;
  cores.own_.assign(first, first + threads);
  cores.spare_.resize(spare);
  return cores;
}

void Cores::enlist(int member, bool urgent) const {
  if (!dedicated_) return;
  log::if_failed(run_on({&own_[member], 1}));
  if (!urgent) return;
  const Result<> taken = take_priority(!spare_.empty());
  if (!taken && member == 0) {
    log::warning("the loop runs without real-time priority: {}", taken.error().message);
  }
}

ThreadOptions Cores::thread_options(bool urgent) const {
  return {threads_, [cores = *this, urgent](int member) { cores.enlist(member, urgent); }};
}

void Cores::step_aside() const {
  if (dedicated_ && !spare_.empty()) log::if_failed(run_on(spare_));
}

// The loop has touched all its memory. MCL_ONFAULT leaves out what libraries have only reserved.
void Cores::lock_memory() const {
  if (!dedicated_ || ::mlockall(MCL_CURRENT | MCL_ONFAULT) == 0) return;
  log::warning("{}; raise `ulimit -l`",
               fail_errno("the loop's memory is not locked").value().message);
}

}  // namespace davit::rtc
