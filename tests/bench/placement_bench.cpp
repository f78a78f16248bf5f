// placement-bench [PERCENT|transit]...: how many loads the preference for a loaded card saves, and
// what an image costs in transit. docs/performance.md has the method.

#include <future>
#include <random>
#include <thread>

#include "common/json.h"
#include "tests/support/test_sandbox.h"

namespace davit::test {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr int kJobs = 200;
constexpr int kFirmwares = 6;
constexpr int kNodes = 4;
constexpr int kCardsInAll = 2 * kNodes;
constexpr double kMeanRunSeconds = 4;

struct TracedJob {
  Seconds arrival;
  Seconds length;
  int firmware = 0;
};

// The standard library's distributions differ between its versions. Its generator does not.
std::vector<TracedJob> draw_trace(double load) {
  std::mt19937 random(1);
  const auto uniform = [&] { return (static_cast<double>(random()) + 0.5) / 0x1p32; };
  double harmonic = 0;
  for (int rank = 1; rank <= kFirmwares; ++rank) harmonic += 1.0 / rank;
  std::vector<TracedJob> trace;
  Seconds time{};
  for (int i = 0; i < kJobs; ++i) {
    time += Seconds(-std::log(uniform()) * kMeanRunSeconds / (load * kCardsInAll));
    TracedJob job{time, Seconds(-std::log(uniform()) * kMeanRunSeconds)};
    for (double rest = uniform() * harmonic; rest > 0;) rest -= 1.0 / ++job.firmware;
    trace.push_back(job);
  }
  return trace;
}

std::string output_in(const TestSandbox& box, const std::string& command) {
  const Finished done = box.sh(command);
  if (done.status != 0) throw std::runtime_error(command + ": " + done.err);
  return std::string(trim(done.out));
}

// The most that any node has fetched any image.
int most_fetches(const TestSandbox& box) {
  return std::stoi(output_in(
      box, "grep -o '[^ ]* is fetching .*' $BOX/log/manager.log | sort | uniq -c | sort -rn"));
}

struct Replay {
  int loads = 0;
  int most_fetches = 0;
};

Replay replay(const std::vector<TracedJob>& trace, bool prefer) {
  const TestSandbox box(fmt::format("--nodes {} --cards 2", kNodes));
  output_in(
      box,
      fmt::format(
          R"(cd $BOX; echo 'davit.prefer_loaded = {}' >>etc/job_submit.lua; touch -d +1min etc/job_submit.lua
    for i in $(seq {}); do davit sandbox image vadd f.xclbin --padding $i && davit fw add f$i f.xclbin; done)",
          prefer, kFirmwares));
  const Instant start = now();
  for (const TracedJob& job : trace) {
    std::this_thread::sleep_until(start + job.arrival);
    must(output_of(
        box.bare({"sbatch", "-o/dev/null", "-t1", "-D/", fmt::format("--fpga-fw=f{}", job.firmware),
                  fmt::format("--wrap=sleep {:.2f}", job.length.count())}),
        now() + 1min));
  }
  while (!output_in(box, "squeue -h").empty()) std::this_thread::sleep_for(1s);
  if (std::stoi(output_in(box, "davit events -n 9999 | grep -c 'leased to'")) != kJobs) {
    throw std::runtime_error("not every job got one card");
  }
  Replay result{.most_fetches = most_fetches(box)};
  for (const Json& card : Json::parse(output_in(box, "davit card list --json")))
    result.loads += card["loads"].get<int>();
  return result;
}

void compare_placement(int percent) {
  const std::vector<TracedJob> trace = draw_trace(percent / 100.0);
  auto without = std::async(std::launch::async, replay, trace, false);
  const Replay on = replay(trace, true);
  const Replay off = without.get();
  fmt::print(
      "{}% load: {} loads with the preference, {} without: {:.2f}. Most fetches of an image by a "
      "node: {}\n",
      percent, on.loads, off.loads, static_cast<double>(on.loads) / off.loads,
      std::max(on.most_fetches, off.most_fetches));
}

void measure_transit() {
  const TestSandbox box("--nodes 2 --cards 2 --load-time 1m");
  const std::string peaks = output_in(box, R"sh(set -e
    peak() { awk '$1 == "VmHWM:" { print int($2 * 1024 / 1e6) }' /proc/$1/status 2>/dev/null; }
    davit sandbox load-time $BOX 1ms
    davit sandbox image vadd big.xclbin --padding $((1 << 30))
    davit fw add big big.xclbin >/dev/null 2>&1 &
    while seen=$(peak $!) && [ -n "$seen" ]; do client=$seen; sleep .02; done
    wait $!
    davit node reprogram n[1-2] --fw big >/dev/null
    echo -n "davit $client MB"
    for name in manager agent-n1 agent-n2; do
      echo -n ", $name $(peak $(cut -d' ' -f1 $BOX/run/$name.pid)) MB"
    done)sh");
  fmt::print("A 1 GiB image onto four cards, peak memory: {}. Most fetches by a node: {}\n", peaks,
             most_fetches(box));
}

}  // namespace
}  // namespace davit::test

int main(int argc, char** argv) try {
  using namespace davit;
  const Strings words =
      argc > 1 ? Strings(argv + 1, argv + argc) : Strings{"40", "75", "95", "transit"};
  for (const std::string& word : words) {
    word == "transit" ? test::measure_transit()
                      : test::compare_placement(std::clamp(std::stoi(word), 1, 200));
    std::fflush(stdout);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
