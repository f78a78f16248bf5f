// What Davit adds to a job's launch. Every figure compares runs that take turns on sandboxes that
// are up at the same time. Usage: launch-bench [ROUNDS]

#include <random>
#include <thread>

#include "batch/slurm.h"
#include "common/ipc/agent_calls.h"
#include "tests/support/test_sandbox.h"

namespace davit::test {
namespace {

class Samples {
 public:
  void time(const std::function<void()>& work) {
    const Instant start = now();
    work();
    add(now() - start);
  }
  void add(std::chrono::duration<double, std::milli> taken) { ms_.push_back(taken.count()); }
  double quantile(double share) {
    std::ranges::sort(ms_);
    return ms_.at(static_cast<std::size_t>(share * static_cast<double>(ms_.size() - 1)));
  }
  double median() { return quantile(0.5); }
  void print(std::string_view label) {
    fmt::print("  {:52}{:8.1f} ms   ({:.1f} to {:.1f})\n", label, median(), quantile(0.25),
               quantile(0.75));
  }

 private:
  std::vector<double> ms_;
};

std::string run_in(const TestSandbox& sandbox, const Strings& arguments) {
  return must(output_of(sandbox.bare(arguments), now() + 1min));
}

// So that no run is timed against the last one's epilog.
void settle(const TestSandbox& sandbox) {
  if (!eventually([&] { return run_in(sandbox, {"squeue", "-h"}).empty(); }))
    throw std::runtime_error("a job does not end");
  std::this_thread::sleep_for(50ms);
}

struct Contender {
  std::string label;
  const TestSandbox* sandbox;
  Strings command;
  Samples samples;
};

void race(std::vector<Contender>& contenders, int rounds) {
  std::vector<Contender*> order;
  order.reserve(contenders.size());
  for (Contender& contender : contenders) order.push_back(&contender);
  std::mt19937 random(1);
  for (int round = -1; round < rounds; ++round) {
    std::ranges::shuffle(order, random);
    for (Contender* next : order) {
      Samples warm_up;
      (round < 0 ? warm_up : next->samples).time([&] { run_in(*next->sandbox, next->command); });
      settle(*next->sandbox);
    }
  }
  for (Contender& contender : contenders) contender.samples.print(contender.label);
}

bool verdict(std::string_view figure, double value, double limit) {
  fmt::print("  {:52}{:8.2f}      limit {}: {}\n", figure, value, limit,
             value <= limit ? "met" : "MISSED");
  return value <= limit;
}

// A real allocation on n1, whose prolog can be made to call the agent again and again.
class Allocation {
 public:
  Allocation(const TestSandbox& sandbox, std::size_t cards)
      : sandbox_(sandbox), cards_(cards), run_dir_(sandbox.dir() / "n1/run") {
    run_in(sandbox,
           {"salloc", "--no-shell", "--fpga-fw=vadd", fmt::format("--gres=fpga:{}", cards)});
    job_ = JobId{static_cast<std::uint32_t>(std::stoul(run_in(sandbox, {"squeue", "-ho%i"})))};
  }

  JobId job() const { return job_; }
  void release() const { must(ask_agent_to_release(run_dir_, job_, now() + 1min)); }
  void prepare() const {
    must(ask_agent_to_prepare(run_dir_, job_, now() + 1min));
    if (must(run_dir_.read_job(job_)).cards.size() != cards_)
      throw std::runtime_error("the cards were not leased");
  }
  void end() const {
    run_in(sandbox_, {"scancel", std::to_string(number(job_))});
    settle(sandbox_);
  }

 private:
  const TestSandbox& sandbox_;
  std::size_t cards_;
  RunDir run_dir_;
  JobId job_{};
};

// Returns the median of the query that the prolog's call contains.
double measure_prolog_call(const TestSandbox& davit, int rounds) {
  const Allocation allocation(davit, 1);
  const auto slurm = must(batch::open_slurm(davit.dir() / "etc/slurm.conf"));
  Samples call;
  Samples query;
  for (int round = 0; round < rounds; ++round) {
    allocation.release();
    std::this_thread::sleep_for(100ms);
    call.time([&] { allocation.prepare(); });
    std::this_thread::sleep_for(100ms);
    query.time([&] { must(slurm->job(allocation.job(), "n1")); });
  }
  call.print("the prolog's call to the agent");
  query.print("  of which one query to slurmctld");
  return query.median();
}

// With PrologFlags=Alloc, srun waits for the prolog in steps of 100 ms, which hide whatever takes
// less. Without it the prolog is on srun's path, so the difference there is the whole cost.
bool measure_launch(int rounds) {
  const std::string inline_prolog = " --slurm-conf PrologFlags=";
  const TestSandbox baseline("--nodes 1 --without-davit");
  const TestSandbox davit("--nodes 1");
  const TestSandbox inline_baseline("--nodes 1 --without-davit" + inline_prolog);
  const TestSandbox inline_hook("--nodes 1 --without-davit" + inline_prolog);
  const TestSandbox inline_davit("--nodes 1" + inline_prolog);
  const Finished hooked =
      inline_hook.sh(fmt::format("echo required {} >>$BOX/etc/plugstack.conf && davit sandbox kill "
                                 "$BOX slurmd:n1 && davit sandbox start $BOX slurmd:n1",
                                 (build_dir() / "tests/empty-hooks.so").native()));
  if (hooked.status != 0) throw std::runtime_error(hooked.err);

  const Strings plain{"srun", "true"};
  const Strings with_card{"srun", "--fpga-fw=vadd", "true"};
  std::vector<Contender> srun{
      {"PrologFlags, no Davit: srun true", &baseline, plain},
      {"PrologFlags, Davit: srun true", &davit, plain},
      {"PrologFlags, Davit: srun --fpga-fw=vadd true", &davit, with_card},
      {"no flags, no Davit: srun true", &inline_baseline, plain},
      {"no flags, a plugin with empty hooks: srun true", &inline_hook, plain},
      {"no flags, Davit: srun --fpga-fw=vadd true", &inline_davit, with_card}};
  fmt::print("Launch with the firmware loaded: median (quartiles) of {} rounds\n", rounds);
  race(srun, rounds);
  const double query = measure_prolog_call(davit, rounds);
  const auto median = [&](int row) { return srun.at(row).samples.median(); };
  fmt::print("  {:52}{:8.1f} ms\n", "cost of PrologFlags=Alloc,DeferBatch", median(0) - median(3));
  fmt::print("  {:52}{:8.1f} ms\n", "Slurm's cost of running any plugin's prolog",
             median(4) - median(3));
  const bool ratio_met =
      verdict("with a card over no Davit, same PrologFlags", median(2) / median(0), 1.1);
  return verdict("ms that plugin and agent add, besides the query", median(5) - median(4) - query,
                 10) &&
         ratio_met;
}

// From the release of a partition with the jobs queued until the last has ended. The plain resource
// has as many units as there are cards.
bool measure_burst(int rounds) {
  constexpr int kJobs = 200;
  const TestSandbox davit("--nodes 2 --cards 1");
  run_in(davit, {"davit", "node", "reprogram", "n[1-2]", "--fw", "vadd"});
  const auto burst = [&](const char* option) {
    run_in(davit, {"scontrol", "update", "partition=main", "state=down"});
    for (int job = 0; job < kJobs; ++job)
      run_in(davit, {"sbatch", option, "-o/dev/null", "--wrap=true"});
    const Instant start = now();
    run_in(davit, {"scontrol", "update", "partition=main", "state=up"});
    while (!run_in(davit, {"squeue", "-h"}).empty()) std::this_thread::sleep_for(200ms);
    return now() - start;
  };
  fmt::print("A burst of {} empty jobs: median (quartiles) of {} rounds\n", kJobs, rounds);
  Samples plain;
  Samples cards;
  for (int round = 0; round < rounds; ++round) {
    plain.add(burst("--gres=gpu:1"));
    cards.add(burst("--fpga-fw=vadd"));
  }
  plain.print("--gres=gpu:1");
  cards.print("--fpga-fw=vadd");
  return verdict("with a card over a plain resource", cards.median() / plain.median(), 1.25);
}

// Timed at the agent, which leaves out how long Slurm then takes to start the job.
bool measure_parallel_loads(int rounds) {
  const TestSandbox davit("--nodes 1 --cards 4 --load-time 2s");
  fmt::print("Loads of 2 s: median (quartiles) of {} rounds\n", rounds);
  Samples one;
  Samples four;
  for (int round = 0; round < rounds; ++round) {
    for (const auto& [samples, cards] : {std::pair(&one, 1), {&four, 4}}) {
      const Allocation allocation(davit, cards);
      allocation.release();
      run_in(davit, {"davit", "node", "reprogram", "n1", "--fw", "matmul"});
      samples->time([&] { allocation.prepare(); });
      allocation.end();
    }
  }
  one.print("the prolog's call, one card");
  four.print("the prolog's call, four cards");
  return verdict("four cards over one", four.median() / one.median(), 1.3);
}

}  // namespace
}  // namespace davit::test

int main(int argc, char** argv) try {
  const int rounds = argc > 1 ? std::stoi(argv[1]) : 100;
  const bool launch_met = davit::test::measure_launch(rounds);
  const bool loads_met = davit::test::measure_parallel_loads(std::max(rounds / 20, 1));
  const bool burst_met = davit::test::measure_burst(std::max(rounds / 20, 1));
  return launch_met && loads_met && burst_met ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "launch-bench: %s\n", error.what());
  return 1;
}
