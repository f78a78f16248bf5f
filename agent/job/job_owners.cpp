#include "agent/job/job_owners.h"

namespace davit::agent {

void JobOwners::remember(JobId job, uid_t user) {
  const MutexLock lock(mutex_);
  owners_[job] = user;
}

void JobOwners::forget(JobId job) {
  const MutexLock lock(mutex_);
  owners_.erase(job);
}

Result<> JobOwners::check(JobId job, uid_t user) {
  if (is_known_owner(job, user)) return {};
  const Result<batch::Job> found = batch_.job(job, node_);
  if (!found && found.error().kind != ErrorKind::not_found) return fail(found.error());
  if (!found || found->user != user) {
    return fail(ErrorKind::denied, "job {} is not a job of yours: {}", number(job),
                found ? "it belongs to another user" : "there is no such job");
  }
  // It began before this agent did. A process of a lone host has no start, and no epilog either.
  const bool will_have_epilog = found->on_node && found->state == batch::Job::State::running &&
                                found->started_at != WallTime();
  if (will_have_epilog) remember(job, user);
  return {};
}

bool JobOwners::is_known_owner(JobId job, uid_t user) const {
  const auto is_theirs = [&](const fpga::Card& card) {
    return card.in_use() && card.lease->job == job && card.lease->user == user;
  };
  if (std::ranges::any_of(store_.cards(), is_theirs)) return true;
  const MutexLock lock(mutex_);
  const auto owner = owners_.find(job);
  return owner != owners_.end() && owner->second == user;
}

}  // namespace davit::agent
