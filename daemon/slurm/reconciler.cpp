#include "daemon/slurm/reconciler.h"

#include "daemon/slurm/job_moves.h"
#include "daemon/store/drain_tables.h"
#include "daemon/store/event_log.h"

namespace davit::manager {
namespace {

// A list of all nodes costs slurmctld and the manager in step with their number.
constexpr std::size_t kNodesAPollInterval = 250;

// Whether some node may now serve a job that it could not before.
bool supply_changed(const SlurmNodes& slurm, const SlurmNodes& before) {
  return std::ranges::any_of(slurm, [&](const auto& entry) {
    const auto earlier = before.find(entry.first);
    if (earlier == before.end()) return true;
    const batch::Offer& had = earlier->second.offer;
    const batch::Offer& has = entry.second.offer;
    if (has == had) return false;
    const auto is_new = [&](const std::string& feature) {
      return !feature.starts_with(batch::loaded_feature({})) && !had.features.contains(feature);
    };
    return has.cards != had.cards || std::ranges::any_of(has.features, is_new);
  });
}

bool has_forgotten_since(const SlurmNodes& before, std::span<const batch::Node> nodes) {
  return std::ranges::any_of(nodes, [&](const batch::Node& node) {
    const auto earlier = before.find(node.name);
    return node.offer.features.empty() && earlier != before.end() &&
           !earlier->second.offer.features.empty();
  });
}

}  // namespace

Reconciler::Reconciler(Database& database, NodeRegistry& registry, Catalog& catalog,
                       Operations& operations, batch::BatchSystem& batch,
                       const Shared<Settings>& settings, const Domains& domains, const Clock& clock)
    : database_(database),
      registry_(registry),
      catalog_(catalog),
      operations_(operations),
      batch_(batch),
      settings_(settings),
      clock_(clock),
      snapshot_(registry, catalog, site_rules_, settings, domains, clock) {}

void Reconciler::start() {
  slurm_worker_.start([this] { return poll_slurm(); });
  house_worker_.start([this] { return housekeep(); });
}

Result<> Reconciler::reconcile_now(Instant deadline) {
  MutexLock lock(mutex_);
  const std::uint64_t wanted = passes_started_ + 1;
  pass_wanted_ = true;
  slurm_worker_.wake();
  if (!pass_ended_.wait_until(lock, deadline,
                              [&]() DAVIT_REQUIRES(mutex_) { return passes_ended_ >= wanted; })) {
    return fail(ErrorKind::timeout, "Slurm does not answer");
  }
  const std::string problem = view_.get().problem;
  return problem.empty() ? Result<>() : fail("{}", problem);
}

Duration Reconciler::housekeep() {
  registry_.expire();
  if (take_announcement()) registry_.revise_all();
  Result<> done = snapshot_.keep();
  if (const Result<> expired = operations_.expire(clock_guard_.read().earliest); !expired)
    done = expired;
  if (clock_.now() >= next_collection_) {
    next_collection_ = clock_.now() + 1h;
    log::if_failed(catalog_.collect_garbage());
  }
  house_outage_.observe(done);
  return settings_.get().node_poll_interval;
}

bool Reconciler::is_pass_due() {
  owes_confirmation_ = batch_.was_reconfigured().value_or(true) || owes_confirmation_;
  return pass_wanted_.exchange(false) || owes_confirmation_ || polls_to_skip_-- == 0;
}

Duration Reconciler::poll_slurm() {
  const Duration pause = settings_.get().node_poll_interval;
  if (!is_pass_due()) return pause;
  {
    const MutexLock lock(mutex_);
    ++passes_started_;
  }
  const Result<> done = reconcile();
  slurm_outage_.observe(done);
  const bool unreachable = !done && done.error().kind == ErrorKind::unavailable;
  view_.set({unreachable ? View().nodes : last_seen_, done ? "" : done.error().message});
  const MutexLock lock(mutex_);
  ++passes_ended_;
  pass_ended_.notify_all();
  polls_to_skip_ = std::max<std::size_t>(1, last_seen_->size() / kNodesAPollInterval) - 1;
  return pause;
}

Result<> Reconciler::reconcile() {
  SlurmNodes slurm;
  for (batch::Node& node : TRY(batch_.nodes())) slurm[node.name] = std::move(node);
  using enum FeatureKeeper::Losses;
  const auto losses = features_.keep(slurm, *last_seen_);
  if (!losses) log::warning("{}", losses.error().message);
  snapshot_.note_nodes(slurm, features_.presumed());
  const bool awaits_agents = losses == awaiting_agents;
  owes_confirmation_ = owes_confirmation_ || (losses && *losses != none);
  const bool confirms = losses && !awaits_agents && std::exchange(owes_confirmation_, false);
  if (confirms) {
    batch_.confirm_features();
    // After another reconfigure in the meantime, Slurm would release jobs without their features.
    if (has_forgotten_since(slurm, TRY(batch_.nodes()))) {
      pass_wanted_ = true;
      return {};
    }
  }
  if (confirms || supply_changed(slurm, *last_seen_)) next_job_poll_ = clock_.now();

  Result<> drained = node_drains(database_).and_then(
      [&](const std::vector<NodeDrain>& drains) { return repair_drains(drains, slurm); });
  last_seen_ = std::make_shared<SlurmNodes>(std::move(slurm));
  if (clock_.now() >= next_job_poll_ && !awaits_agents) {
    if (TRY(site_rules_.refresh())) log::if_failed(write_snapshot());
    TRY(tend_jobs(*last_seen_));
  }
  // Slurm may not have listed yet a job that davit.lua held just before the confirmation.
  if (confirms) next_job_poll_ = clock_.now();
  return drained;
}

Result<> Reconciler::repair_drains(std::span<const NodeDrain> drains, SlurmNodes& slurm) {
  Result<> all;
  for (const auto& [kind, node, reason] : plan_drain_repairs(drains, slurm)) {
    Result<> done;
    if (kind == DrainRepair::Kind::drain) done = batch_.drain(node, reason);
    if (kind == DrainRepair::Kind::undrain) done = batch_.undrain(node);
    if (done && kind != DrainRepair::Kind::drain) done = forget_lifted_drain(database_, node);
    if (!done) {
      if (done.error().kind == ErrorKind::unavailable) return done;
      all = done;
    } else if (kind != DrainRepair::Kind::forget) {
      // So that `node list` shows the change at once.
      if (auto fresh = batch_.node(node)) slurm[node] = std::move(*fresh);
      // A resumed node registers again, which can undo a lowered count.
      if (kind == DrainRepair::Kind::undrain) registry_.revise({node});
    }
  }
  return all;
}

// A job that has to wait takes the first card that is free anyway. With the preference, Slurm would
// show it as BadConstraints until then.
void Reconciler::drop_failed_preferences(std::span<const batch::Job> jobs, bool in_order) {
  constexpr int kMostInAPass = 500;
  int dropped = 0;
  for (const batch::Job& job : jobs) {
    if (!job.preference_failed || (in_order && job.niced) || ++dropped > kMostInAPass) continue;
    Result<> done = batch_.drop_preference(job.id);
    // Slurm takes any change to a job that shows that reason for a release.
    if (done && (in_order || job.at_top)) done = batch_.set_priority(job.id, job.priority);
    if (!done) log::debug("{}", done.error().message);
  }
}

Result<> Reconciler::tend_jobs(const SlurmNodes& slurm) {
  const std::vector<batch::Job> jobs = TRY(batch_.relevant_jobs());
  next_job_poll_ = clock_.now() + settings_.get().job_poll_interval;
  TRY(release_jobs(jobs, slurm));
  return move_jobs_off_failed_versions(jobs);
}

// At every look, since a job can be submitted or requeued just as its version is withdrawn.
Result<> Reconciler::move_jobs_off_failed_versions(std::span<const batch::Job> jobs) {
  if (std::ranges::count(jobs, batch::Job::State::pending, &batch::Job::state) == 0) return {};
  const std::vector<JobMove> moves = moves_off_failed_versions(
      TRY(catalog_.list()), jobs, shells_within_reach(registry_, settings_.get().zones));
  for (const std::string& failure : move_jobs(batch_, database_, moves)) log::debug("{}", failure);
  return {};
}

Result<> Reconciler::release_jobs(std::span<const batch::Job> jobs, const SlurmNodes& slurm) {
  const std::vector<JobId> held = jobs_to_release(jobs, slurm);
  const bool has_work = !held.empty() || std::ranges::any_of(jobs, &batch::Job::preference_failed);
  const bool in_order = has_work && TRY(batch_.controller()).first_come_first_served;
  drop_failed_preferences(jobs, in_order);
  const auto priorities = in_order && !held.empty() ? former_priorities(TRY(batch_.jobs()), held)
                                                    : std::map<JobId, std::uint32_t>();
  std::map<JobId, uid_t> users;
  for (const batch::Job& job : held.empty() ? std::span<const batch::Job>() : jobs)
    users[job.id] = job.user;
  std::set<JobId> released;
  for (const JobId job : held) {
    Result<> done = batch_.release(job);
    if (done && priorities.contains(job)) done = batch_.set_priority(job, priorities.at(job));
    if (!done) {
      log::warning("{}", done.error().message);
      continue;
    }
    released.insert(job);
    // Slurm holds it again if its user's own constraint is the trouble. Say so only once.
    if (released_.contains(job)) continue;
    record_event(database_, {.kind = "job_released",
                             .job = job,
                             .user = users.at(job),
                             .message = fmt::format("released job {}, which Slurm held while no "
                                                    "node had its cards or firmware",
                                                    number(job))});
  }
  released_ = std::move(released);
  return {};
}

}  // namespace davit::manager
