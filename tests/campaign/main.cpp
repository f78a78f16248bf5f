// Runs a seeded mix of jobs on a sandbox while things break, and then judges from the jobs' and
// the cards' own logs whether a promise was broken. See docs/testing.md.

#include "common/json.h"
#include "tests/campaign/administrator.h"
#include "tests/campaign/checker.h"
#include "tests/campaign/faults.h"
#include "tests/campaign/plants.h"

namespace davit::test::campaign {
namespace {

constexpr const char* kUsage =
    "usage: fault-campaign [--seed N] [--jobs N] [--faults N] [--keep FOLDER]\n"
    "                      [--plant double-grant|skipped-wipe|open-image]\n";
// Enough to keep every card wanted, and few enough that the faults fall among the jobs.
constexpr std::size_t kQueueDepth = 16;
// A short campaign has a fault for every other job, and too few jobs for a percentage.
constexpr int kLossesByChance = 5;

struct Options {
  int seed = 1;
  int jobs = 500;
  int faults = 120;
  std::string plant;
  std::string keep;
};

std::optional<Options> parse_options(const Strings& words) {
  Options options;
  const std::map<std::string, int*> numbers{
      {"--seed", &options.seed}, {"--jobs", &options.jobs}, {"--faults", &options.faults}};
  if (words.size() % 2 != 0) return std::nullopt;
  for (std::size_t at = 0; at < words.size(); at += 2) {
    const std::string& value = words[at + 1];
    if (words[at] == "--keep") {
      options.keep = std::filesystem::absolute(value);
    } else if (words[at] == "--plant" &&
               contains(Strings{"double-grant", "skipped-wipe", "open-image"}, value)) {
      options.plant = value;
    } else if (numbers.contains(words[at]) && parse_integer<int>(value).value_or(-1) >= 0) {
      *numbers.at(words[at]) = std::stoi(value);
    } else {
      return std::nullopt;
    }
  }
  return options;
}

void await_queue(const Stage& stage, std::size_t depth, Duration patience) {
  for (const Instant deadline = now() + patience; now() < deadline;
       std::this_thread::sleep_for(250ms)) {
    if (split(stage.insist("squeue -h -o %i"), "\n").size() <= depth) return;
    stage.resume_what_slurm_drained();
  }
}

std::string undisturbed_result(const Stage& stage, Workload& workload) {
  Job job = workload.plain(kUsers[0], "counter");
  job.script = fmt::format("mkdir calm; cd calm; davit-example-counter {}", kCounterSteps);
  workload.run(job);
  return stage.ok("grep ^result " + job.name + ".out");
}

void run_jobs_through_faults(const Stage& stage, Workload& workload, const Options& options,
                             Verdict& verdict) {
  Dice dice(options.seed);
  std::vector<char> steps(options.jobs, 'j');
  steps.insert(steps.end(), options.faults, 'f');
  dice.shuffle(steps);

  Saboteur saboteur(stage);
  Administrator administrator(stage, options.seed);
  for (const char step : steps) {
    if (step == 'f') {
      saboteur.strike(dice);
    } else {
      await_queue(stage, kQueueDepth - 1, 10s);
      workload.submit(workload.draw(dice));
    }
  }
  saboteur.await_mending();
  verdict.checked["submissions that slurmctld forgot, and that were repeated"] =
      workload.repeat_what_slurm_forgot();
  for (const auto& [kind, count] : saboteur.counts()) verdict.checked["faults: " + kind] = count;

  const Administrator::Account account = administrator.audit();
  verdict.checked["acknowledged changes"] = account.acknowledged;
  for (const std::string& change : account.lost) verdict.breaks(5, "{} is lost", change);
  await_queue(stage, 0, 5min);
}

// The one thing that only Davit can tell: which cards it has blamed.
void check_cards_in_service(const Stage& stage, Verdict& verdict) {
  const auto all_free = [&] {
    return std::ranges::all_of(Json::parse(stage.insist("davit card list --json")),
                               [](const Json& card) { return card.at("state") == "free"; });
  };
  if (!eventually(all_free)) {
    verdict.breaks(3, "every fault is mended, but:\n{}", stage.ok("davit card list"));
  }
  const Finished blamed = stage.sh("grep -E ' error.* card [0-9]+: ' $BOX/log/agent-n*.log");
  for (const std::string& line : split(blamed.out, "\n")) {
    if (line.find(fmt::format(" card {}: ", kFragileCard)) != std::string::npos) {
      ++verdict.checked["broken cards that were noticed"];
    } else {
      verdict.breaks(3, "a sound card was blamed: {}", line);
    }
  }
}

void check_usage(const Stage& stage, Instant began, Verdict& verdict) {
  double hours = 0;
  for (const Json& row : Json::parse(stage.insist("davit usage --json")))
    hours += row.at("card_hours").get<double>();
  const auto cards = static_cast<double>((kBusyNodes.size() + 1) * kCards);
  if (hours > cards * std::chrono::duration<double, std::ratio<3600>>(now() - began).count()) {
    verdict.breaks(5, "the usage has {} card hours, which is more than there were", hours);
  }
}

void check_launch_without_manager(const Stage& stage, Workload& workload, Verdict& verdict) {
  workload.run(workload.plain(kUsers[0], "vadd", "-w n2"));
  stage.sandbox("kill", "manager");
  if (!workload.run(workload.plain(kUsers[1], "vadd", "-w n2"))) {
    verdict.breaks(4, "with the manager down, a job with a cached image did not run");
  }
}

Verdict conduct(const Stage& stage, const Options& options) {
  const Instant began = now();
  Verdict verdict;
  Workload workload(stage);
  std::string counter_result;
  if (options.plant == "double-grant") {
    plant_double_grant(stage, workload);
  } else if (options.plant == "skipped-wipe") {
    plant_skipped_wipe(stage, workload);
  } else if (options.plant == "open-image") {
    plant_open_image(stage, workload);
  } else {
    counter_result = undisturbed_result(stage, workload);
    run_jobs_through_faults(stage, workload, options, verdict);
    check_cards_in_service(stage, verdict);
    check_usage(stage, began, verdict);
    check_launch_without_manager(stage, workload, verdict);
  }
  await_queue(stage, 0, 30s);
  judge(gather_evidence(stage), workload, counter_result, verdict);
  verdict.checked["jobs"] = static_cast<int>(workload.submitted().size());
  return verdict;
}

bool report(const Verdict& verdict) {
  for (const auto& [what, count] : verdict.checked) fmt::print("{:6} {}\n", count, what);
  for (const std::string& line : verdict.unfinished) fmt::print("unfinished: {}\n", line);
  for (const std::string& line : verdict.broken) fmt::print("BROKEN {}\n", line);
  // Jobs that do not run break no promise, and prove nothing.
  const auto unfinished = std::ssize(verdict.unfinished);
  const auto lost = unfinished - verdict.forgotten;
  fmt::print(
      "Of {} sound jobs, {} were lost to a fault, and slurmctld forgot {} jobs or their ends.\n",
      verdict.sound_jobs, lost, verdict.forgotten);
  const bool enough = lost <= std::max(verdict.sound_jobs / 50, kLossesByChance) &&
                      unfinished * 4 <= verdict.checked.at("jobs");
  if (!enough) fmt::print("That is more than 2% lost, or more than a quarter in all.\n");
  const bool passed = enough && verdict.broken.empty();
  fmt::print("{}\n", passed ? "No promise was broken." : "The campaign has failed.");
  return passed;
}

bool run_campaign(const Options& options) {
  enter_own_mount_namespace();
  const Stage stage;
  const Result<Verdict> verdict = [&]() -> Result<Verdict> {
    try {
      return conduct(stage, options);
    } catch (const std::exception& error) {
      return fail("{}", error.what());
    }
  }();
  if (!options.keep.empty()) {
    stage.ok(
        fmt::format("mkdir -p '{0}' && cp -r . $BOX/log '{0}' && cd $BOX && "
                    "cp --parents n*/card*/log '{0}'",
                    options.keep));
  }
  return report(must(verdict));
}

}  // namespace
}  // namespace davit::test::campaign

int main(int argc, char** argv) try {
  using namespace davit::test::campaign;
  const auto options = parse_options({argv + 1, argv + argc});
  if (!options) std::fputs(kUsage, stderr);
  return !options ? 2 : run_campaign(*options) ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "fault-campaign: %s\n", error.what());
  return 1;
}
