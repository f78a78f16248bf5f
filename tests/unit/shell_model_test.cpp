// The manager's survey, policy and state machine, run against a model of Slurm and the nodes.

#include <gmock/gmock.h>

#include <random>

#include "batch/constraint.h"
#include "daemon/fpga/shells/cluster_view.h"

namespace davit::test {
namespace {

using manager::ShellAction;
using manager::Stage;

#ifdef DAVIT_SANITIZED
// Enough to walk all of the code, which is thirty times slower here.
constexpr int kHistories = 200;
#else
constexpr int kHistories = 2000;
#endif
constexpr Duration kTick = 1min;
const Strings kModelShells{"x_b_zero", "x_b_one", "x_b_two"};

// One seeded history. Whatever it finds wrong is in `complaints`.
class History {
 public:
  explicit History(unsigned seed) : random_(seed), flaky_(seed % 2 == 1) {
    world_.time = from_unix_ms(1'800'000'000'000);
    manager::Zone& zone = world_.zones.list[0];
    zone.auto_flash = true;
    zone.reboots_at_once = 1 + below(2);
    zone.shell_min_stay = kTick * (1 + below(8));
    for (const std::string& name : kModelShells) {
      world_.zones.shells.push_back({name});
      world_.catalog.push_back({.id = {name, "1"}, .images = {{.platform = {name}}}});
    }
    world_.schedule.partitions = {{"main"}};
    machines_.resize(1 + below(3));
    for (std::size_t i = 0; i < machines_.size(); ++i) {
      const std::string name = fmt::format("n{}", i);
      machines_[i].flash = kModelShells[below(3)];
      world_.nodes.push_back({.name = name,
                              .cards = {{.shell = {machines_[i].flash}}},
                              .agent_up = true,
                              .boot_id = "0"});
      world_.slurm[name] = {.name = name, .capacity = {"main"}};
      world_.schedule.partitions.at(0).nodes.insert(name);
    }
  }

  // Jobs come for a while. Then one job for some shell meets a stream of others that never ends.
  void run() {
    for (int tick = 0; tick < 25; ++tick)
      step(below(3) == 0 ? std::optional(below(3)) : std::nullopt);
    const JobId last_of_burst{next_job_};
    const int favoured = below(3);
    const auto waits = [&] {
      return !world_.jobs.empty() && world_.jobs.front().id < last_of_burst;
    };
    for (int tick = 0; tick < 2000 && waits(); ++tick)
      step(world_.jobs.size() < 4 ? std::optional(favoured) : std::nullopt);
    if (waits())
      complaints.push_back(fmt::format("job {} starved", number(world_.jobs.front().id)));
  }

  Strings complaints;
  int reboots = 0;

 private:
  struct Machine {
    std::string flash;
    int busy_for = 0;
    int down_for = 0;
    int drained_by_hand_for = 0;
    std::optional<Result<>> flashed;
  };

  int below(int limit) { return static_cast<int>(random_() % limit); }
  bool rarely(int one_in) { return flaky_ && below(one_in) == 0; }
  Machine& machine(const std::string& node) { return machines_.at(node.at(1) - '0'); }
  void expect(bool holds, const char* otherwise) {
    if (!holds) complaints.emplace_back(otherwise);
  }

  void step(std::optional<int> new_job) {
    world_.time += kTick;
    if (new_job) {
      const std::uint32_t nodes = below(5) == 0 && machines_.size() > 1 ? 2 : 1;
      world_.jobs.push_back(
          {.id = JobId{next_job_++},
           .node_count = nodes,
           .admin_comment =
               fmt::format("davit:1;cards=1;board=b;modules=m;from={}@1", kModelShells[*new_job]),
           .constraint = kModelShells[*new_job],
           .partition = "main",
           .submitted_at = world_.time,
           .eligible = true,
           .judged = true});
      world_.jobs.back().constraint.insert(0, "davit_can_");
    }
    if (!world_.jobs.empty() && rarely(40))
      world_.jobs.erase(world_.jobs.begin() + below(static_cast<int>(world_.jobs.size())));
    for (manager::Node& node : world_.nodes) age(node);
    manage();
    schedule();
  }

  void age(manager::Node& node) {
    Machine& state = machine(node.name);
    batch::Node& slurm = world_.slurm[node.name];
    node.last_seen = world_.time;
    if (state.busy_for > 0) slurm.busy = --state.busy_for > 0;
    if (state.drained_by_hand_for > 0) {
      expect(slurm.drained, "an administrator's drain was lifted");
      if (--state.drained_by_hand_for == 0) slurm.drained = false, slurm.reason.clear();
    } else if (rarely(60)) {
      state.drained_by_hand_for = 2 + below(10);
      slurm.drained = true;
      slurm.reason = "by hand";
    }
    if (slurm.rebooting && !slurm.busy && !slurm.down) {
      ++reboots;
      slurm.down = true;
      node.agent_up = false;
      state.down_for = 1 + below(3);
    } else if (state.down_for > 1) {
      --state.down_for;
    } else if (std::exchange(state.down_for, 0) == 1) {
      slurm.down = slurm.rebooting = false;
      slurm.booted_at = world_.time;
      node.agent_up = true;
      node.boot_id += "0";
      node.cards[0].shell.name = state.flash;
    }
  }

  // By priority, and with backfill.
  void schedule() {
    for (const bool at_top : {true, false}) {
      std::erase_if(world_.jobs,
                    [&](const batch::Job& job) { return job.at_top == at_top && start(job); });
    }
  }

  bool start(const batch::Job& job) {
    Strings free;
    for (const manager::Node& node : world_.nodes) {
      const batch::Node& slurm = world_.slurm[node.name];
      if (!slurm.busy && !slurm.drained && !slurm.down &&
          job.constraint.ends_with(node.cards[0].shell.name))
        free.push_back(node.name);
    }
    if (free.size() < job.node_count) return false;
    free.resize(job.node_count);
    const int length = 1 + below(4);
    for (const std::string& node : free) {
      machine(node).busy_for = length;
      world_.slurm[node].busy = true;
    }
    return true;
  }

  void manage() {
    std::erase_if(world_.changes, [&](const auto& change) {
      return change.ended() && change.since + 61min < world_.time;
    });
    const std::vector<manager::WaitingJob> demands = world_.demands();
    for (manager::ShellChange& change : world_.changes) {
      if (change.ended()) continue;
      manager::NodeView view = world_.view_for(change, demands);
      view.flashed = machine(change.node).flashed;
      const manager::Transition move = advance(change, view);
      for (const ShellAction act : move.actions) carry_out(act, move.change);
      // The manager is killed after it has acted, and before it has stored anything.
      if (rarely(10)) return;
      if (change.stage != Stage::flashing && move.change.stage == Stage::flashing) flash(change);
      change = move.change;
    }
    expect(std::ranges::count_if(world_.changes, &manager::ShellChange::takes_a_reboot_slot) <=
               world_.zones.list[0].reboots_at_once,
           "too many reboots at once");
    for (const auto& planned : world_.plan(demands).changes) {
      const manager::Node& node = world_.nodes.at(planned.node.at(1) - '0');
      expect(node.boot_id == "0" || flaky_ ||
                 world_.time >=
                     world_.slurm[node.name].booted_at + world_.zones.list[0].shell_min_stay,
             "a shell did not get its least time");
      world_.changes.push_back({++last_change_, planned.node, planned.board, planned.shell,
                                node.cards[0].shell.name, planned.job});
      world_.changes.back().deadline = world_.time + 24h;
    }
  }

  void flash(const manager::ShellChange& change) {
    Machine& state = machine(change.node);
    expect(state.busy_for == 0, "a card was flashed under a job");
    expect(world_.slurm[change.node].drained, "a node that takes jobs was flashed");
    state.flashed = rarely(10) ? fail("it broke") : Result<>();
    if (*state.flashed && !rarely(10)) state.flash = change.shell;
  }

  void carry_out(ShellAction act, const manager::ShellChange& change) {
    batch::Node& slurm = world_.slurm[change.node];
    if (act == ShellAction::drain) slurm.drained = true, slurm.reason = change.drain_reason();
    if (act == ShellAction::lift) slurm.drained = false, slurm.reason.clear();
    if (act == ShellAction::reboot) slurm.rebooting = true;
    expect(act != ShellAction::keep_out, "a node that came back was given up");
    for (batch::Job& job : world_.jobs) {
      if (job.id == change.job &&
          (act == ShellAction::move_to_top || act == ShellAction::restore_priority))
        job.at_top = act == ShellAction::move_to_top;
    }
  }

  std::mt19937 random_;
  const bool flaky_;
  manager::ClusterView world_;
  std::vector<Machine> machines_;
  std::uint32_t next_job_ = 1;
  std::int64_t last_change_ = 0;
};

TEST(ShellModel, NoJobStarvesAndNoCardIsFlashedUnderAJob) {
  int reboots = 0;
  for (int seed = 0; seed < kHistories; ++seed) {
    History history(seed);
    history.run();
    ASSERT_THAT(history.complaints, testing::IsEmpty()) << "seed " << seed;
    reboots += history.reboots;
  }
  EXPECT_GT(reboots, kHistories);
}

TEST(Constraint, IsReadFromLeftToRightWithGroups) {
  const auto has = [](const std::string& feature) { return feature < "c"; };
  for (const char* met : {"", "a", "a&b", "z|a", "z&a|b", "a&(z|b)", "[z|a]&b", "a*2&b"}) {
    EXPECT_TRUE(batch::meets(met, has)) << met;
  }
  for (const char* unmet : {"z", "a&z", "a|b&z", "a&(y|z)", "(a|b)&z", "a,z"}) {
    EXPECT_FALSE(batch::meets(unmet, has)) << unmet;
  }
}

TEST(ShellPolicy, BlamesNoShellWhenTheNodeThatHasItIsDrained) {
  std::vector<manager::WaitingJob> demands{
      {.board = "b", .shells = {kModelShells[0]}, .fits = [](const auto&) { return true; }}};
  const auto notes = [&] {
    const manager::BoardGroup drained{
        .node = "n0", .board = "b", .shell = kModelShells[0], .cards = 1};
    return manager::plan_shell_changes(demands, {drained}, {}, {}, wall_now()).notes;
  };
  EXPECT_TRUE(notes().empty());
  demands[0].shells = {kModelShells[1]};
  EXPECT_THAT(notes().at(JobId{}), testing::StartsWith("no node has the shell"));
}

}  // namespace
}  // namespace davit::test
