#include "daemon/fpga/shells/changer.h"

#include "common/model/observing.h"
#include "daemon/fpga/shells/store.h"
#include "daemon/nodes/drains.h"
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
  worker_.start([this] {
    const Result<Duration> pause = pass();
    outage_.observe(pause);
    return pause.value_or(2 * settings_.get().node_poll_interval);
  });
}

Result<Duration> ShellChanger::pass() {
  const Settings settings = settings_.get();
  Survey survey{.zones = settings.zones, .changes = TRY(stored_changes(database_))};
  const bool idle = std::ranges::all_of(survey.changes, &ShellChange::ended);
  const bool automatic = std::ranges::any_of(settings.zones.list, &Zone::auto_flash);
  if (survey.changes.empty() && !automatic) return settings.job_poll_interval;
  TRY(look(survey));
  const std::vector<Demand> demands = survey.demands();

  const std::vector<ShellChange> before = survey.changes;
  Result<> all;
  for (ShellChange& change : survey.changes) {
    if (change.ended() && !survey.shows_drain_of(change)) continue;
    if (Result<> moved = move_on(change, survey.sight_for(change, demands)); !moved) all = moved;
  }
  // Once a change has ended, the survey no longer shows its node as it is.
  const auto same_outcome = [](auto& a, auto& b) {
    return a.outcome == b.outcome && a.ended() == b.ended();
  };
  if (!std::ranges::equal(before, survey.changes, same_outcome)) return 0ms;

  const ShellPlan plan = survey.plan(demands);
  for (const ShellPlan::Change& planned : plan.changes) {
    ShellChange change =
        new_change(TRY(registry_.node(planned.node)), planned.shell, settings.zones);
    change.job = planned.job;
    TRY(database_.transact(
        [&](Sql& sql) { return Result<std::int64_t>(insert_shell_change(sql, change, "")); }));
  }
  if (!plan.changes.empty()) return 0ms;
  tell_users(survey, plan.notes);
  TRY(all);
  if (before != survey.changes) return 0ms;
  return idle ? settings.job_poll_interval : 2 * settings.node_poll_interval;
}

Result<> ShellChanger::look(Survey& survey) const {
  survey.time = wall_now();
  survey.catalog = TRY(catalog_.list());
  survey.jobs = TRY(batch_.jobs());
  auto partitions = TRY(batch_.partitions());
  for (batch::Node& node : TRY(batch_.nodes())) {
    node.means.partitions = partitions[node.name];
    survey.slurm[node.name] = std::move(node);
  }
  survey.nodes = registry_.nodes();
  survey.drains = TRY(node_drains(database_));
  return {};
}

Result<> ShellChanger::move_on(ShellChange& change, Sight sight) {
  TRY(database_.transact([&](Sql& sql) {
    sight.flashed = outcome_of_flash(sql, change.id);
    return Result<>();
  }));
  if (change.stage == Stage::queued && sight.may_begin)
    sight.can_reboot = TRY(batch_.controller()).can_reboot;
  const Move move = advance(change, sight);
  for (const Act act : move.acts) TRY(carry_out(act, move.change, sight));
  if (move.change == change) return {};
  TRY(database_.transact([&](Sql& sql) {
    update_shell_change(sql, change, move.change, sight.agent.cards);
    return Result<>();
  }));
  change = move.change;
  registry_.revise({change.node});
  return {};
}

Result<> ShellChanger::carry_out(Act act, const ShellChange& change, const Sight& sight) {
  switch (act) {
    case Act::drain: {
      // Slurm's ResumeTimeout drops anybody's drain, and leaves their reason.
      const bool dropped = sight.slurm.down && !sight.slurm.reason.empty();
      return batch_.drain(change.node, dropped ? sight.slurm.reason : change.drain_reason());
    }
    case Act::reboot:
      return batch_.reboot(change.node);
    case Act::hurry:
      return batch_.hurry(change.job.value());
    case Act::unhurry:
      return batch_.release(change.job.value());
    case Act::lift: {
      // Slurm has no conditional resume, so this look is as late as it can be.
      const batch::Node fresh = TRY(batch_.node(change.node));
      if (!fresh.reason.starts_with(change.drain_reason())) return {};
      return fresh.down ? batch_.resume(change.node) : batch_.undrain(change.node);
    }
    case Act::hand_drain_over:
      return batch_.drain(change.node, sight.other_drain.value());
    case Act::keep_out:
      if (sight.other_drain) return {};
      return change_node_drains(
          database_, registry_, {change.node},
          {fmt::format("it did not come back from shell change {}", change.id)});
  }
  return {};
}

void ShellChanger::tell_users(const Survey& survey, const std::map<JobId, std::string>& notes) {
  int told = 0;
  for (const batch::Job& job : survey.jobs) {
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
  for (const std::string& name : nodes) {
    const Node node = TRY(registry_.node(name));
    if (only_observes(node)) return fail(ErrorKind::conflict, "{} is {}", name, kOnlyObserved);
    const ShellChange change = new_change(node, shell, zones);
    if (!change.old_shell.empty() || in_doubt[{name, change.board}]) wanted.push_back(change);
  }
  if (wanted.empty()) {
    return fail(ErrorKind::conflict, "these nodes have no {} card with another shell",
                fpga::Shell{shell}.board());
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
  worker_.wake();
  return ids;
}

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
  worker_.wake();
  return {};
}

}  // namespace davit::manager
