#include "agent/job/false_holds.h"

#include "common/log.h"

namespace davit::agent {
namespace {

// For the prolog's end to reach slurmctld, and for the other nodes' features to come back.
constexpr Duration kWatchTime = 1min;
// An agent checks its leases well within this time of a start. A later hold may be a real one.
constexpr Duration kLatestFalseHold = 15min;

}  // namespace

void FalseHolds::start() {
  thread_.start([this] { return step(); });
}

void FalseHolds::watch(JobId id, std::uint32_t run) {
  const MutexLock lock(mutex_);
  watched_[id] = {run, clock_.now() + kWatchTime};
  thread_.wake();
}

Duration FalseHolds::step() {
  MutexLock lock(mutex_);
  std::map<JobId, Watch> open = std::exchange(watched_, {});
  lock.unlock();
  std::erase_if(open, [&](const auto& entry) {
    return settle(entry.first, entry.second.run) || clock_.now() >= entry.second.until;
  });
  lock.lock();
  watched_.merge(open);
  return watched_.empty() ? Duration(1h) : 2s;
}

bool FalseHolds::settle(JobId id, std::uint32_t run) {
  const auto job = batch_.job(id, "");
  if (!job) return false;
  if (job->state != batch::Job::State::pending || job->run != run) return true;
  if (!job->held_without_cause) return false;
  const auto controller = batch_.controller();
  if (!controller) return false;
  if (clock_.wall_now() >= controller->started_at + kLatestFalseHold) return true;
  log::info("job {}: releasing it, since slurmctld has forgotten its start", number(id));
  // Another node's prolog may yet end.
  log::if_failed(batch_.release(id));
  return false;
}

}  // namespace davit::agent
