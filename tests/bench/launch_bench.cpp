// What Davit adds to a job's launch. Every figure compares runs that take turns on sandboxes that
// are up at the same time. Usage: launch-bench [ROUNDS]

#include <random>
#include <thread>

#include "batch/slurm.h"
#include "common/agent_calls.h"
#include "tests/support/test_sandbox.h"

namespace davit::test {
namespace {

class Samples {
 public:
  void time(const std::function<void()>& work) {
    const Instant start = now();
    work();
    ms_.push_back(std::chrono::duration<double, std::milli>(now() - start).count());
  }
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
  fmt::print("  {:52}{:8.2f}      limit {}: {}\n\n", figure, value, limit,
             value <= limit ? "met" : "MISSED");
  return value <= limit;
}

// srun waits for the prolog in steps of 100 ms, which hides what happens within one. So this times
// the prolog's call by itself, for a real allocation, beside the one query that it contains.
std::pair<Samples, Samples> time_prolog_call(const TestSandbox& davit, int rounds) {
  run_in(davit, {"salloc", "--no-shell", "--fpga-fw=vadd"});
  const JobId job{static_cast<std::uint32_t>(std::stoul(run_in(davit, {"squeue", "-ho%i"})))};
  const RunDir run_dir(davit.dir() / "n1/run");
  const auto slurm = must(batch::open_slurm(davit.dir() / "etc/slurm.conf"));
  Samples call;
  Samples query;
  for (int round = 0; round < rounds; ++round) {
    must(ask_agent_to_release(run_dir, job, now() + 1min));
    std::this_thread::sleep_for(100ms);
    call.time([&] { must(ask_agent_to_prepare(run_dir, job, now() + 1min)); });
    if (must(run_dir.read_job(job)).cards.size() != 1)
      throw std::runtime_error("no card was leased");
    std::this_thread::sleep_for(100ms);
    query.time([&] { must(slurm->job(job, "n1")); });
  }
  return {call, query};
}

bool measure_launch(int rounds) {
  const TestSandbox plain("--nodes 1 --without-davit --slurm-conf PrologFlags=");
  const TestSandbox baseline("--nodes 1 --without-davit");
  const TestSandbox davit("--nodes 1");
  fmt::print("Launch with the firmware loaded: median (quartiles) of {} rounds\n", rounds);
  std::vector<Contender> srun{
      {"srun true, no Davit, no PrologFlags", &plain, {"srun", "true"}},
      {"srun true, no Davit, PrologFlags=Alloc,DeferBatch", &baseline, {"srun", "true"}},
      {"srun true, with Davit", &davit, {"srun", "true"}},
      {"srun --fpga-fw=vadd true", &davit, {"srun", "--fpga-fw=vadd", "true"}}};
  race(srun, rounds);
  const double without = srun[1].samples.median();
  const double with = srun[3].samples.median();
  const bool ratio_met =
      verdict("--fpga-fw=vadd over no Davit, same PrologFlags", with / without, 1.1);

  auto [call, query] = time_prolog_call(davit, rounds);
  call.print("the prolog's call to the agent");
  query.print("one query to slurmctld");
  // The call may be hidden in srun's wait or not, so counting both can only overstate.
  const double added = std::max(with - without, 0.0) + call.median() - query.median();
  return verdict("ms added: srun's difference + call - query", added, 10) && ratio_met;
}

bool measure_parallel_loads(int rounds) {
  const TestSandbox davit("--nodes 1 --cards 4 --load-time 2s");
  fmt::print("Loads of 2 s: median (quartiles) of {} rounds\n", rounds);
  Samples one;
  Samples four;
  for (int round = 0; round < rounds; ++round) {
    for (const auto& [samples, gres] :
         {std::pair(&one, "--gres=fpga:1"), {&four, "--gres=fpga:4"}}) {
      run_in(davit, {"davit", "node", "reprogram", "n1", "--fw", "matmul"});
      // sbatch --wait and srun both poll, in steps that would swamp the difference.
      samples->time([&, cards = gres] {
        const Path started = davit.work() / "started";
        remove_file(started);
        run_in(davit, {"sbatch", "--fpga-fw=vadd", cards, "-o/dev/null", "--wrap",
                       "touch " + started.native()});
        while (!path_exists(started)) std::this_thread::sleep_for(2ms);
      });
      settle(davit);
    }
  }
  one.print("from sbatch to the script's start, one card");
  four.print("from sbatch to the script's start, four cards");
  return verdict("four cards over one", four.median() / one.median(), 1.3);
}

}  // namespace
}  // namespace davit::test

int main(int argc, char** argv) try {
  const int rounds = argc > 1 ? std::stoi(argv[1]) : 100;
  const bool launch_met = davit::test::measure_launch(rounds);
  const bool loads_met = davit::test::measure_parallel_loads(std::max(rounds / 20, 1));
  return launch_met && loads_met ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "launch-bench: %s\n", error.what());
  return 1;
}
