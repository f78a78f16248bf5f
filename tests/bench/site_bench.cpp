// What a large catalog and a deep queue cost slurmctld and the manager. Small and large take turns.
// Usage: site-bench [ROUNDS [IDLE_SECONDS]]

#include <slurm/slurm.h>

#include <future>
#include <thread>

#include "batch/slurm.h"
#include "tests/bench/process.h"
#include "tests/support/test_sandbox.h"

namespace davit::test {
namespace {

constexpr int kSubmissions = 100;
constexpr int kQueuedJobs = 50000;

// The same figure for a small and a large site.
class Comparison {
 public:
  Comparison(std::string label, double limit) : label_(std::move(label)), limit_(limit) {}

  void add(bool large, double value) { (large ? large_ : small_).push_back(value); }
  bool report() {
    const double ratio = median(large_) / median(small_);
    fmt::print("  {:50}{:9.2f}{:9.2f}{:7.2f}   limit {}: {}\n", label_, median(small_),
               median(large_), ratio, limit_, ratio <= limit_ ? "met" : "MISSED");
    return ratio <= limit_;
  }

 private:
  static double median(std::vector<double>& values) {
    std::ranges::sort(values);
    return values.at(values.size() / 2);
  }

  const std::string label_;
  const double limit_;
  std::vector<double> small_;
  std::vector<double> large_;
};

void run_script(const TestSandbox& box, const std::string& script) {
  const Finished done = box.sh("set -e\n" + script);
  if (done.status != 0) throw std::runtime_error(done.err);
}

void use_default_timers(const TestSandbox& box) {
  run_script(box, R"(sed -i '/_poll_interval =/d' $BOX/etc/manager.toml
                     kill -HUP $(cut -d' ' -f1 $BOX/run/manager.pid))");
}

double cpu_ms(const TestSandbox& box, const std::string& daemon) {
  return 1000 * Process(box.dir() / "run" / (daemon + ".pid")).cpu_seconds();
}

// Firmwares of five versions, each with three modules of its own and one that all have.
void write_packages(const TestSandbox& box, int versions) {
  for (int index = 0; index < versions; ++index) {
    const int firmware = index / 5;
    const Path folder = box.work() / fmt::format("catalog/{}", index);
    must(make_folder(folder));
    must(output_of({{test_prefix() / "bin/davit-sandbox", "image", "vadd", folder / "i.xclbin",
                     "--uuid", fmt::format("00000000-0000-0000-0000-{:012}", index + 1)}},
                   now() + 1min));
    std::string text = fmt::format(
        "format = 1\nname = 'pipeline-{}'\nversion = '1.{}'\nimages = ['i.xclbin']\n"
        "[[module]]\nname = 'dma'\n",
        firmware, index % 5);
    for (const char* kind : {"fir", "fft", "dec"})
      text += fmt::format("[[module]]\nname = '{}{}'\n", kind, firmware);
    must(replace_file(folder / "firmware.toml", text));
  }
}

bool measure_catalog(int rounds) {
  Comparison added("fw sync that adds them all, s", 12);
  Comparison unchanged("fw sync that changes nothing, s", 12);
  std::array submissions{
      std::pair("--fpga-fw=pipeline-3", Comparison("slurmctld's CPU for --fpga-fw, ms", 2)),
      std::pair("--fpga-module=dma", Comparison("and for a module that all offer, ms", 2))};
  for (int turn = 0; turn < 2 * rounds; ++turn) {
    const bool large = turn % 2 == 1;
    const TestSandbox box("--nodes 2 --cards 1");
    use_default_timers(box);
    write_packages(box, large ? 500 : 50);
    for (Comparison* sync : {&added, &unchanged}) {
      const Instant start = now();
      run_script(box, "davit fw sync catalog");
      sync->add(large, std::chrono::duration<double>(now() - start).count());
    }
    for (auto& [option, comparison] : submissions) {
      const double before = cpu_ms(box, "slurmctld");
      run_script(box, fmt::format("for i in $(seq {}); do sbatch -H {} --wrap true; done",
                                  kSubmissions, option));
      comparison.add(large, (cpu_ms(box, "slurmctld") - before) / kSubmissions);
    }
  }
  fmt::print("{:52}{:9}{:9}\n", "Firmware versions", 50, 500);
  bool met = true;
  for (Comparison* one : {&submissions[0].second, &submissions[1].second, &added, &unchanged})
    met = one->report() && met;
  return met;
}

// Through libslurm, since as many runs of sbatch take long. They wait for a partition that is down.
void fill_queue(const TestSandbox& box) {
  must(batch::open_slurm(box.dir() / "etc/slurm.conf"));
  std::string script = "#!/bin/sh\n";
  std::string folder = "/";
  std::string variable = "A=1";
  char* environment = variable.data();
  for (int count = 0; count < kQueuedJobs; ++count) {
    job_desc_msg_t job;
    slurm_init_job_desc_msg(&job);
    job.script = script.data();
    job.work_dir = folder.data();
    job.environment = &environment;
    job.env_size = 1;
    job.user_id = 0;
    job.group_id = 0;
    submit_response_msg_t* response = nullptr;
    if (slurm_submit_batch_job(&job, &response) != SLURM_SUCCESS)
      throw std::runtime_error(slurm_strerror(errno));
    slurm_free_submit_response_response_msg(response);
  }
}

// The manager's own CPU time, and what slurmctld spends on its calls by sdiag's count, which leaves
// out the scheduler's own work on the queue.
double idle_ms(const TestSandbox& box, Duration window) {
  run_script(box, "sdiag -r");
  const double before = cpu_ms(box, "manager");
  std::this_thread::sleep_for(window);
  const double own = cpu_ms(box, "manager") - before;
  const Finished served =
      box.sh("sdiag | sed -n 's/.*REQUEST_.*total_time://p' | awk '{sum += $1} END {print sum}'");
  return own + (std::stod(served.out) / 1000);
}

bool measure_queue(int rounds, Duration window) {
  // job_submit/lua goes through the whole queue for each submission, so it comes on afterwards.
  const std::string options =
      "--nodes 2 --cards 1 --slurm-conf MaxJobCount=60000 --slurm-conf JobSubmitPlugins= "
      "--slurm-conf SchedulerParameters=ignore_prefer_validation,nohold_on_prolog_fail,defer";
  const std::array boxes{TestSandbox(options), TestSandbox(options)};
  run_script(boxes[1], "scontrol update partition=main state=down");
  fill_queue(boxes[1]);
  for (const TestSandbox& box : boxes) {
    run_script(box, R"(sed -i 's/^PartitionName=main.*/& State=DOWN/' $BOX/etc/slurm.conf
                       echo JobSubmitPlugins=lua >>$BOX/etc/slurm.conf
                       scontrol reconfigure)");
    use_default_timers(box);
  }
  std::this_thread::sleep_for(2min);
  Comparison idle("an idle manager and its calls, ms", 1.5);
  for (int round = 0; round < rounds; ++round) {
    auto without_jobs = std::async(std::launch::async, [&] { return idle_ms(boxes[0], window); });
    idle.add(true, idle_ms(boxes[1], window));
    idle.add(false, without_jobs.get());
  }
  fmt::print("{:52}{:9}{:9}\n", "Queued jobs", 0, kQueuedJobs);
  return idle.report();
}

}  // namespace
}  // namespace davit::test

int main(int argc, char** argv) try {
  const int rounds = argc > 1 ? std::stoi(argv[1]) : 3;
  const std::chrono::seconds window(argc > 2 ? std::stoi(argv[2]) : 60);
  const bool catalog_met = davit::test::measure_catalog(rounds);
  return davit::test::measure_queue(rounds, window) && catalog_met ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "site-bench: %s\n", error.what());
  return 1;
}
