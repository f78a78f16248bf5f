// The hooks that run in slurmstepd itself, which serves one step.

#include <sched.h>
#include <unistd.h>

#include "batch/slurm_step.h"
#include "common/ipc/agent_calls.h"
#include "common/ipc/script_end.h"
#include "common/os/card_view.h"
#include "common/os/confinement.h"
#include "spank_plugin/hooks.h"
#include "spank_plugin/step_cards.h"
#include "spank_plugin/task_environment.h"

namespace davit::plugin {
namespace {

constexpr Duration kStepEndTimeout = 20s;
constexpr std::string_view kUnconfined = "a step cannot be confined to its cards: ";

std::size_t tasks_on_node(spank_t spank) {
  std::uint32_t count = 1;
  spank_get_item(spank, S_JOB_LOCAL_TASK_COUNT, &count);
  return count;
}

Cpus cpus_of(pid_t task) {
  cpu_set_t allowed;
  Cpus cpus;
  if (::sched_getaffinity(task, sizeof allowed, &allowed) != 0) return cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.insert(cpu);
  }
  return cpus;
}

Result<StepRequest> read_request(StepId id, const JobFile& job, const Options& asked,
                                 std::span<const pid_t> tasks) {
  StepRequest request{.cards_per_task = static_cast<std::size_t>(job.cards_per_task)};
  if (asked.cards_per_task) {
    const auto count = parse_integer<std::uint16_t>(*asked.cards_per_task);
    if (!count) return fail("--fpgas-per-task needs a number of cards");
    request.cards_per_task = *count;
  }
  for (const pid_t task : tasks) request.tasks.push_back(cpus_of(task));
  if (!job.leased) return request;
  const auto lists = batch::resources_of_step(id);
  // With one card there is nothing to get wrong but --gres=none.
  if (job.cards.size() > 1) TRY(lists);
  if (lists && *lists) request.cards = cards_in_tres(**lists);
  return request;
}

Result<std::vector<CardOnOffer>> cards_on_offer(StepId id, const JobFile& job, const Options& asked,
                                                const StepTable& table) {
  const std::map<std::string, RunningStep> running = table.running();
  const Strings named = asked.firmware ? TRY(cards_named(job, *asked.firmware)) : job.cards;
  std::vector<CardOnOffer> cards;
  for (const std::string& bdf : named) {
    CardOnOffer& card = cards.emplace_back(CardOnOffer{bdf});
    // Where the firmware differs, a rank relies on getting the one in its place in the list.
    if (job.mixed.empty()) {
      card.near =
          parse_cpus(read_file("/sys/bus/pci/devices/" + bdf + "/local_cpulist").value_or(""));
    }
    for (const auto& [name, step] : running) {
      card.steps +=
          static_cast<int>(step.job == id.job && step.cards && contains(*step.cards, bdf));
    }
  }
  return cards;
}

Result<std::optional<StepCgroup>> cgroup_of(const std::string& process,
                                            const Arguments& arguments) {
  return find_step_cgroup(TRY(read_file("/proc/" + process + "/cgroup")), arguments.cgroup_root);
}

Result<> fill_views(const RunDir& run_dir, StepId id, const StepFile& step, std::size_t tasks) {
  const NodeFile node = TRY(run_dir.read_node());
  for (std::size_t task = 0; task < tasks; ++task) {
    Strings hidden;
    for (const NodeFile::Card& card : node.cards) {
      if (!contains(step.cards_of(task), card.bdf)) hidden.push_back(card.bdf);
    }
    TRY(fill_card_view(run_dir.tasks(id.text()) / std::to_string(task), hidden));
  }
  return {};
}

// A step that cannot have what it asks for is confined all the same, and gets an error in its file.
Result<StepFile> choose_and_confine(spank_t spank, const Arguments& arguments,
                                    std::span<const pid_t> tasks) {
  const StepId id = TRY(step_of(spank));
  const JobFile job = arguments.run_dir.read_job(id.job).value_or(JobFile());
  const Options asked = is_heterogeneous(spank) ? Options() : remembered_options();
  const bool chooses =
      batch::kind_of(id) == batch::StepKind::srun && (!job.cards.empty() || asked.cards_per_task);
  // Before the lock, since slurmctld may be slow.
  const Result<StepRequest> request = chooses ? read_request(id, job, asked, tasks) : StepRequest();

  const StepTable table = TRY(StepTable::lock(arguments.run_dir));
  const Result<StepFile> chosen = request.and_then([&](const auto& wanted) -> Result<StepFile> {
    if (!chooses) return StepFile{.cards = job.cards};
    return share_out_cards(wanted, TRY(cards_on_offer(id, job, asked, table)));
  });
  StepFile step = chosen ? *chosen : StepFile{.error = chosen.error().message};
  RunningStep running{.job = id.job, .pid = ::getpid()};
  // One that shares all of its job's cards takes none from the others.
  if (chooses && (!chosen || step.cards != job.cards || !step.tasks.empty()))
    running.cards = step.cards;
  for (std::size_t task = 0; task < step.tasks.size(); ++task) {
    const auto cgroup = TRY(cgroup_of(std::to_string(tasks[task]), arguments));
    if (cgroup && !cgroup->task.empty()) running.tasks.push_back({cgroup->task, step.tasks[task]});
  }
  const Result<> confined = table.confine(id, running, TRY(cgroup_of("self", arguments)));
  // Even one without cards must not run, since it could open those of its user's other jobs.
  if (!confined) step.error = std::string(kUnconfined) + confined.error().message;
  return step;
}

}  // namespace

Result<> give_cards_to_step(spank_t spank, const Arguments& arguments) {
  // Slurm binds each task to its CPUs just before this call, so the last call knows them all.
  static std::vector<pid_t> tasks;
  spank_get_item(spank, S_TASK_PID, &tasks.emplace_back());
  const RunDir& run_dir = arguments.run_dir;
  if (tasks.size() != tasks_on_node(spank) || TRY(run_dir.read_node()).cards.empty()) return {};
  const StepId id = TRY(step_of(spank));
  const Result<> given =
      choose_and_confine(spank, arguments, tasks).and_then([&](const StepFile& step) {
        if (step.error.starts_with(kUnconfined))
          std::ignore = call_agent(run_dir, local::kCannotConfine, {step.error}, now() + 3s);
        return fill_views(run_dir, id, step, tasks.size()).and_then([&] {
          return run_dir.write_step(id, step);
        });
      });
  // The fault is the node's, such as a full /run, and the script has not begun.
  if (!given && batch::kind_of(id) == batch::StepKind::script)
    std::ignore = batch::requeue_job_of(id);
  return given;
}

Result<> await_last_checkpoint(spank_t spank, const Arguments& arguments) {
  const StepId id = TRY(step_of(spank));
  uid_t user = 0;
  if (batch::kind_of(id) == batch::StepKind::script &&
      spank_get_item(spank, S_JOB_UID, &user) == ESPANK_SUCCESS) {
    // Slurm's KillWait usually ends it sooner.
    announce_script_end(arguments.run_dir, id.job, user, 10min);
  }
  return {};
}

Result<> end_task(spank_t spank, const Arguments& arguments) {
  static std::size_t ended = 0;
  const StepId id = TRY(step_of(spank));
  if (++ended != tasks_on_node(spank) || batch::kind_of(id) == batch::StepKind::ssh ||
      !TRY(arguments.run_dir.read_job(id.job)).leased) {
    return {};
  }
  int status = 0;
  spank_get_item(spank, S_TASK_EXIT_STATUS, &status);
  const auto answer =
      call_agent(arguments.run_dir, local::kStepEnds,
                 {id.job, batch::kind_of(id) == batch::StepKind::script && status == 0},
                 now() + kStepEndTimeout);
  for (const std::string& message : answer.value_or(local::StepEndResponse()).messages) {
    slurm_error("davit: %s", printable(message).c_str());
  }
  return {};
}

// Slurm gives the step's cards to the next only after this.
Result<> end_step(spank_t spank, const Arguments& arguments) {
  if (spank_remote(spank) != 1 || !path_exists(arguments.run_dir.steps())) return {};
  const StepTable table = TRY(StepTable::lock(arguments.run_dir));
  table.remove(TRY(step_of(spank)).text());
  std::ignore = table.running();
  return {};
}

}  // namespace davit::plugin
