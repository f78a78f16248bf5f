#include "daemon/slurm/reconciler.h"

#include "common/hostlist.h"
#include "daemon/slurm/absent_nodes.h"
#include "daemon/slurm/submit_snapshot.h"
#include "daemon/store/drain_tables.h"
#include "daemon/store/event_log.h"

namespace davit::manager {
namespace {

// Bounds the traffic for a node whose agent cannot get Slurm to agree.
constexpr Duration kRepublishPause = 3s;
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
      domains_(domains),
      clock_(clock) {}

void Reconciler::start() {
  slurm_worker_.start([this] { return poll_slurm(); });
  house_worker_.start([this] { return housekeep(); });
}

Result<> Reconciler::reconcile_now(Instant deadline) {
  MutexLock lock(mutex_);
  const std::uint64_t wanted = passes_started_ + 1;
  slurm_worker_.wake();
  if (!pass_ended_.wait_until(lock, deadline,
                              [&]() DAVIT_REQUIRES(mutex_) { return passes_ended_ >= wanted; })) {
    return fail(ErrorKind::timeout, "Slurm does not answer");
  }
  const std::string problem = view_.get().problem;
  return problem.empty() ? Result<>() : fail("{}", problem);
}

Result<> Reconciler::write_snapshot() {
  {
    const MutexLock lock(snapshot_mutex_);
    snapshot_expires_ = {};
  }
  return keep_snapshot();
}

// Working it out takes every card times every firmware, so that waits for a change. The timer is
// for what the registry cannot know of, such as the members of a group.
Result<> Reconciler::keep_snapshot() {
  const MutexLock lock(snapshot_mutex_);
  const std::uint64_t generation = registry_.generation();
  const Settings settings = settings_.get();
  if (generation != snapshot_generation_ || clock_.now() >= snapshot_expires_) {
    const std::vector<Firmware> catalog = TRY(catalog_.list());
    snapshot_ = snapshot_text(catalog, registry_.nodes(), settings.classes, settings.zones,
                              site_rules().enforces_accounts) +
                limit_lines(catalog);
    if (!unmanaged_.empty()) snapshot_ += "unmanaged " + compress_hostlist(unmanaged_) + "\n";
    for (const auto& domain : domains_) snapshot_ += domain->snapshot_lines();
    snapshot_generation_ = generation;
    snapshot_expires_ = clock_.now() + settings.job_poll_interval;
  }
  if (read_file(settings.fixed.snapshot).value_or("") == snapshot_) return {};
  return replace_file(settings.fixed.snapshot, snapshot_, 0644, Survives::power_loss);
}

// Groups are looked up only now and then, since that may ask a directory server.
std::string Reconciler::limit_lines(std::span<const Firmware> catalog) {
  if (clock_.now() >= groups_expire_) {
    groups_.clear();
    groups_expire_ = clock_.now() + 1min;
  }
  return limits_text(catalog, site_rules().enforces_accounts,
                     [&](const std::string& name) DAVIT_REQUIRES(snapshot_mutex_) {
                       if (!groups_.contains(name))
                         groups_[name] = find_group(name).value_or(Group{static_cast<gid_t>(-1)});
                       return groups_[name];
                     });
}

Duration Reconciler::housekeep() {
  registry_.expire();
  Result<> done = keep_snapshot();
  if (const Result<> expired = operations_.expire(clock_guard_.read().earliest); !expired)
    done = expired;
  if (clock_.now() >= next_collection_) {
    next_collection_ = clock_.now() + 1h;
    log::if_failed(catalog_.collect_garbage());
  }
  house_outage_.observe(done);
  return settings_.get().node_poll_interval;
}

Duration Reconciler::poll_slurm() {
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
  const auto stretch = std::max<std::size_t>(1, last_seen_->size() / kNodesAPollInterval);
  return static_cast<int>(stretch) * settings_.get().node_poll_interval;
}

Result<> Reconciler::reconcile() {
  SlurmNodes slurm;
  for (batch::Node& node : TRY(batch_.nodes())) slurm[node.name] = std::move(node);
  republish(slurm, *last_seen_);
  note_unmanaged(slurm);
  log::if_failed(stand_in_for_absent_agents(slurm));
  if (supply_changed(slurm, *last_seen_)) next_job_poll_ = clock_.now();

  Result<> drained = node_drains(database_).and_then(
      [&](const std::vector<NodeDrain>& drains) { return repair_drains(drains, slurm); });
  last_seen_ = std::make_shared<SlurmNodes>(std::move(slurm));
  if (clock_.now() >= next_job_poll_) {
    if (TRY(site_rules_.refresh())) log::if_failed(write_snapshot());
    TRY(release_jobs(*last_seen_));
  }
  return drained;
}

void Reconciler::note_unmanaged(const SlurmNodes& slurm) {
  std::map<std::string, bool> observing;
  registry_.visit([&](const Node& node) { observing[node.name] = only_observes(node); });
  Strings nodes = unmanaged_nodes(observing, slurm);
  const MutexLock lock(snapshot_mutex_);
  if (nodes != unmanaged_) snapshot_expires_ = {};
  unmanaged_ = std::move(nodes);
}

void Reconciler::republish(const SlurmNodes& slurm, const SlurmNodes& before) {
  std::map<std::string, Instant> asked;
  Strings astray;
  registry_.visit([&](const Node& node) {
    if (should_republish(node, slurm, before)) astray.push_back(node.name);
  });
  Strings due;
  for (const std::string& node : astray) {
    const auto last = republished_at_.find(node);
    const bool wait = last != republished_at_.end() &&
                      clock_.now() < last->second + kRepublishPause &&
                      slurm.at(node) == before.at(node);
    asked[node] = wait ? last->second : clock_.now();
    if (!wait) due.push_back(node);
  }
  republished_at_ = std::move(asked);
  registry_.revise(due);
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

// Working it out takes every firmware, so that waits for a change to those or to such a node.
Result<> Reconciler::stand_in_for_absent_agents(const SlurmNodes& slurm) {
  const std::uint64_t generation = registry_.generation();
  const bool all =
      std::exchange(absent_generation_, generation) != generation || clock_.now() >= next_job_poll_;
  std::vector<Node> absent;
  registry_.visit([&](const Node& node) {
    const auto shown = slurm.find(node.name);
    const auto before = last_seen_->find(node.name);
    if (node.agent_up || shown == slurm.end()) return;
    if (all || before == last_seen_->end() || before->second != shown->second)
      absent.push_back(node);
  });
  if (absent.empty()) return {};
  const std::vector<Firmware> catalog = TRY(catalog_.list());
  for (const auto& [nodes, offer] :
       plan_feature_repairs(absent, slurm, catalog, settings_.get().zones)) {
    TRY(batch_.publish_features(nodes, slurm.at(nodes[0]), offer));
  }
  return {};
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

Result<> Reconciler::release_jobs(const SlurmNodes& slurm) {
  const std::vector<batch::Job> jobs = TRY(batch_.jobs());
  next_job_poll_ = clock_.now() + settings_.get().job_poll_interval;
  const std::vector<JobId> held = jobs_to_release(jobs, slurm);
  const bool has_work = !held.empty() || std::ranges::any_of(jobs, &batch::Job::preference_failed);
  const bool in_order = has_work && TRY(batch_.controller()).first_come_first_served;
  drop_failed_preferences(jobs, in_order);
  const auto priorities =
      in_order ? former_priorities(jobs, held) : std::map<JobId, std::uint32_t>();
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
