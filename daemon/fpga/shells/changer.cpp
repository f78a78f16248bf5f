#include "daemon/fpga/shells/changer.h"

#include "common/model/observing.h"
#include "daemon/fpga/shells/store.h"
#include "daemon/store/drain_tables.h"
#include "daemon/store/event_log.h"

namespace davit::manager {
namespace {

// Each is a call to Slurm, and the rest can wait for the next pass.
constexpr int kMostCommentsInAPass = 200;

// The user's own comment stays in front.
std::string comment_with(const std::string& comment, const std::string& note) {
  const std::size_t ours = comment.starts_with("davit: ") ? 0 : comment.find(" (davit: ");
  std::string own = comment.substr(0, ours);
  if (note.empty()) return own;
  return own.empty() ? "davit: " + note : fmt::format("{} (davit: {})", own, note);
}

Result<std::vector<ShellChange>> stored_changes(Database& database) {
  return database.transact(
      [](Sql& sql) { return Result<std::vector<ShellChange>>(read_shell_changes(sql)); });
}

ShellChange new_change(const Node& node, const std::string& shell, const Zones& zones) {
  ShellChange change{
      .node = node.name, .board = fpga::Shell{shell}.board(), .shell = shell, .since = wall_now()};
  change.deadline = change.since + zones.of(node.name).drain_timeout;
  for (const Card& card : node.cards) {
    if (card.shell.board() == change.board && card.shell.name != shell)
      change.old_shell = card.shell.name;
  }
  return change;
}

}  // namespace

void ShellChanger::start() {
  thread_.start([this] {
    const Result<Duration> pause = pass();
    outage_.observe(pause);
    return pause.value_or(2 * settings_.get().node_poll_interval);
  });
}

Result<Duration> ShellChanger::pass() {
  const Settings settings = settings_.get();
  ClusterView cluster{.zones = settings.zones, .changes = TRY(stored_changes(database_))};
  const bool idle = std::ranges::all_of(cluster.changes, &ShellChange::ended);
  const bool automatic = std::ranges::any_of(settings.zones.list, &Zone::auto_flash);
  if (cluster.changes.empty() && !automatic) return settings.job_poll_interval;
  TRY(look(cluster));
  const std::vector<WaitingJob> demands = cluster.demands();

  const std::vector<ShellChange> before = cluster.changes;
  Result<> all;
  for (ShellChange& change : cluster.changes) {
    if (change.ended() && !cluster.shows_drain_of(change)) continue;
    if (Result<> moved = move_on(change, cluster.view_for(change, demands)); !moved) all = moved;
  }
  // Once a change has ended, the survey no longer shows its node as it is.
  const auto same_outcome = [](auto& a, auto& b) {
    return a.outcome == b.outcome && a.ended() == b.ended();
  };
  if (!std::ranges::equal(before, cluster.changes, same_outcome)) return 0ms;

  const ShellPlan plan = cluster.plan(demands);
  for (const ShellPlan::Change& planned : plan.changes) {
    ShellChange change =
        new_change(TRY(registry_.node(planned.node)), planned.shell, settings.zones);
    change.job = planned.job;
    TRY(database_.transact(
        [&](Sql& sql) { return Result<std::int64_t>(insert_shell_change(sql, change, "")); }));
  }
  if (!plan.changes.empty()) return 0ms;
  notes_.set(plan.notes);
  tell_users(cluster, plan.notes);
  TRY(all);
  if (before != cluster.changes) return 0ms;
  return idle ? settings.job_poll_interval : 2 * settings.node_poll_interval;
}

Result<> ShellChanger::look(ClusterView& cluster) {
  cluster.time = clock_guard_.read().earliest;
  cluster.catalog = TRY(catalog_.list());
  cluster.jobs = TRY(batch_.relevant_jobs());
  cluster.schedule = TRY(batch_.schedule());
  for (batch::Node& node : TRY(batch_.nodes())) {
    node.capacity.partitions = cluster.schedule.partitions_of(node.name);
    cluster.slurm[node.name] = std::move(node);
  }
  // Where Slurm lets a user name any account, none opens `flash_accounts`.
  if (std::ranges::any_of(cluster.zones.list,
                          [](auto& zone) { return zone.flash_accounts.has_value(); }) &&
      !TRY(batch_.controller()).enforces_accounts) {
    for (batch::Job& job : cluster.jobs) job.account.clear();
  }
  cluster.nodes = registry_.nodes();
  cluster.drains = TRY(node_drains(database_));
  if (const std::vector<batch::Job> unserved = cluster.jobs_without_a_shell(); !unserved.empty())
    cluster.exceeded_quotas = TRY(batch_.exceeded_quotas(unserved, cluster.schedule));
  return {};
}

Result<> ShellChanger::move_on(ShellChange& change, NodeView view) {
  TRY(database_.transact([&](Sql& sql) {
    view.flashed = outcome_of_flash(sql, change.id);
    return Result<>();
  }));
  if (change.stage == Stage::queued && view.may_begin)
    view.can_reboot = TRY(batch_.controller()).can_reboot;
  const Transition move = advance(change, view);
  for (const ShellAction act : move.actions) TRY(carry_out(act, move.change, view));
  if (move.change == change) return {};
  TRY(database_.transact([&](Sql& sql) {
    update_shell_change(sql, change, move.change, view.agent.cards);
    return Result<>();
  }));
  change = move.change;
  registry_.revise({change.node});
  return {};
}

Result<> ShellChanger::carry_out(ShellAction act, const ShellChange& change, const NodeView& view) {
  switch (act) {
    case ShellAction::drain: {
      // Slurm's ResumeTimeout drops anybody's drain, and leaves their reason.
      const bool dropped = view.slurm.down && !view.slurm.reason.empty();
      return batch_.drain(change.node, dropped ? view.slurm.reason : change.drain_reason());
    }
    case ShellAction::reboot:
      return batch_.reboot(change.node);
    case ShellAction::move_to_top:
      return batch_.move_to_top(change.job.value());
    case ShellAction::restore_priority:
      return batch_.release(change.job.value());
    case ShellAction::lift: {
      // Slurm has no conditional resume, so this look is as late as it can be.
      const batch::Node fresh = TRY(batch_.node(change.node));
      if (!fresh.reason.starts_with(change.drain_reason())) return {};
      return fresh.down ? batch_.resume(change.node) : batch_.undrain(change.node);
    }
    case ShellAction::hand_drain_over:
      return batch_.drain(change.node, view.other_drain.value());
    case ShellAction::keep_out:
      if (view.other_drain) return {};
      return change_node_drains(
          database_, registry_, {change.node},
          {fmt::format("it did not come back from shell change {}", change.id)});
  }
  return {};
}

void ShellChanger::tell_users(const ClusterView& cluster,
                              const std::map<JobId, std::string>& notes) {
  int told = 0;
  for (const batch::Job& job : cluster.jobs) {
    const std::string comment =
        comment_with(job.comment, notes.contains(job.id) ? notes.at(job.id) : "");
    const bool live =
        job.state == batch::Job::State::pending || job.state == batch::Job::State::running;
    if (!live || job.held_at_submission || comment == job.comment || !request_of(job) ||
        ++told > kMostCommentsInAPass)
      continue;
    if (const Result<> set = batch_.set_comment(job.id, comment); !set)
      log::debug("{}", set.error().message);
  }
}

Result<std::vector<std::int64_t>> ShellChanger::flash(const Strings& nodes,
                                                      const std::string& shell,
                                                      const std::string& actor) {
  if (!settings_.get().fixed.batch_script.empty())
    return fail("a shell change needs Slurm, to reboot the node");
  const Zones zones = settings_.get().zones;
  if (zones.shell(shell) == nullptr) {
    Strings listed;
    for (const fpga::Shell& known : zones.shells) listed.push_back(known.name);
    return fail(ErrorKind::not_found, R"(manager.toml has no [[shell]] named "{}"; it has: {})",
                printable(shell), listed.empty() ? "none" : join(listed, ", "));
  }
  // After a failed change, a card's flash may hold another shell than the one that it runs.
  std::map<std::pair<std::string, std::string>, bool> in_doubt;
  for (const ShellChange& past : TRY(stored_changes(database_))) {
    if (past.stage != Stage::cancelled)
      in_doubt[{past.node, past.board}] = past.stage == Stage::failed;
  }
  std::vector<ShellChange> wanted;
  bool has_board = false;
  for (const std::string& name : nodes) {
    const Node node = TRY(registry_.node(name));
    if (only_observes(node)) return fail(ErrorKind::conflict, "{} is {}", name, kOnlyObserved);
    const ShellChange change = new_change(node, shell, zones);
    has_board = has_board || std::ranges::any_of(node.cards, [&](const Card& card) {
                  return card.shell.board() == change.board;
                });
    if (!change.old_shell.empty() || in_doubt[{name, change.board}]) wanted.push_back(change);
  }
  if (!has_board) {
    return fail(ErrorKind::conflict, "these nodes have no {} card", fpga::Shell{shell}.board());
  }
  auto ids = database_.transact([&](Sql& sql) -> Result<std::vector<std::int64_t>> {
    std::vector<std::int64_t> made;
    for (const ShellChange& other : read_shell_changes(sql)) {
      if (other.ended() || std::ranges::count(wanted, other.node, &ShellChange::node) == 0)
        continue;
      return fail(ErrorKind::conflict, "{} is in shell change {}; see: davit op list", other.node,
                  other.id);
    }
    made.reserve(wanted.size());
    for (const ShellChange& change : wanted)
      made.push_back(insert_shell_change(sql, change, actor));
    return made;
  });
  thread_.wake();
  return ids;
}

std::string ShellChanger::note_for(JobId job) const { return notes_.get()[job]; }

Result<> ShellChanger::cancel(std::int64_t id, const std::string& actor) {
  TRY(database_.transact([&](Sql& sql) -> Result<> {
    for (const ShellChange& change : read_shell_changes(sql)) {
      if (change.id != id) continue;
      if (change.stage > Stage::draining) {
        return fail(ErrorKind::conflict,
                    "shell change {} is past the point where it can be stopped safely: {}", id,
                    stage_name(change.stage));
      }
      ShellChange cancelled = change;
      cancelled.stage = Stage::lifting;
      cancelled.outcome = Stage::cancelled;
      cancelled.detail = std::string(kCancelledBy) + actor;
      update_shell_change(sql, change, cancelled);
      record_event(sql, {.kind = "operation_cancelled",
                         .node = change.node,
                         .actor = actor,
                         .message = fmt::format("cancelled operation {}", id)});
    }
    return {};
  }));
  thread_.wake();
  return {};
}

}  // namespace davit::manager
