// qos-verify-bench [TOPOLOGY]: times the whole of `davit qos verify`, from the command's start to
// its end, against smpquery. The sandbox's fabric is swapped for larger ones.
#include "common/json.h"
#include "sim/ib_qos/simulated_fabric.h"
#include "tests/support/test_sandbox.h"

namespace davit::test {
namespace {

constexpr int kRounds = 7;

double median_seconds(int rounds, const std::function<void()>& work) {
  std::vector<double> times;
  for (int round = 0; round < rounds; ++round) {
    const Instant start = now();
    work();
    times.push_back(std::chrono::duration<double>(now() - start).count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

class VerifyBench {
 public:
  VerifyBench() {
    shell(R"(sed -i 's/^verify_interval.*/verify_interval = "1h"/' $BOX/etc/manager.toml &&
             sed -i 's/^watch_interval.*/watch_interval = "1h"/' $BOX/etc/agent-n1.toml &&
             for daemon in manager agent:n1; do
               davit sandbox kill $BOX $daemon && davit sandbox start $BOX $daemon
             done)");
  }

  double time_verify(std::string_view label, const std::string& topology) const {
    must(replace_file(fabric_.folder() / "topology", topology));
    shell(
        "for daemon in opensm ibsim; do davit sandbox kill $BOX $daemon; done; rm "
        "$BOX/parts/ib_qos/guid2*;"
        "davit sandbox start $BOX ibsim && davit sandbox start $BOX opensm");
    const Command verify = sandbox_.bare({test_prefix() / "bin/davit", "qos", "verify", "--json"});
    Json report;
    eventually([&] { return output_of(verify, now() + 5min).has_value(); });
    const double seconds = median_seconds(
        kRounds, [&] { report = must(parse_json_object(must(output_of(verify, now() + 5min)))); });
    fmt::print("verify, {}: {} ports in {:.3f} s\n", label, report["fabric"]["ports"].get<int>(),
               seconds);
    return seconds;
  }

  // By LID, with no shell between the queries.
  double time_smpquery(const Strings& tables) const {
    Strings on_host = fabric_.on_host("n1");
    const Strings lids = split(
        shell(join(on_host, " ") + " /usr/sbin/ibnetdiscover -p | awk '$1 == \"CA\" { print $2 }'"),
        "\n");
    Command query{{"/usr/sbin/smpquery", "", ""}};
    std::ranges::copy_if(on_host, std::back_inserter(query.environment),
                         [](const std::string& word) { return contains(word, '='); });
    std::filesystem::current_path(fabric_.folder() / "clients");
    const double seconds = median_seconds(3, [&] {
      for (const std::string& lid : lids) {
        for (const std::string& table : tables) {
          query.arguments = {query.arguments[0], table, lid};
          must(output_of(query, now() + 1min));
        }
      }
    });
    fmt::print("smpquery {}: {} adapters in {:.3f} s\n", join(tables, " and "), lids.size(),
               seconds);
    return seconds;
  }

 private:
  std::string shell(const std::string& command) const {
    const Finished finished = sandbox_.sh(command);
    if (finished.status != 0) throw std::runtime_error(command + ": " + finished.err);
    return finished.out;
  }

  TestSandbox sandbox_{"--nodes 1 --cards 0"};
  sim::SimulatedFabric fabric_{sandbox_.dir() / "parts/ib_qos"};
};

// The sandbox's opensm is on the adapter called n1.
std::string with_first_adapter_as_n1(std::string topology) {
  const std::size_t start = topology.find('"', topology.find("\nCa"));
  const std::string name = topology.substr(start, topology.find('"', start + 1) + 1 - start);
  for (auto at = topology.find(name); at != std::string::npos; at = topology.find(name, at)) {
    topology.replace(at, name.size(), "\"n1\"");
  }
  return topology;
}

}  // namespace
}  // namespace davit::test

int main(int argc, char** argv) try {
  using namespace davit;
  const std::string real = argc > 1 ? test::must(read_file(argv[1])) : "";
  const test::VerifyBench bench;
  const double hundred = bench.time_verify("100 nodes", sim::fat_tree(100, 20, 4));
  const double loop = bench.time_smpquery({"sl2vl", "vlarb"});
  const double thousand = bench.time_verify("1000 nodes", sim::fat_tree(1000, 20, 4));
  if (!real.empty()) bench.time_verify(argv[1], test::with_first_adapter_as_n1(real));
  fmt::print("smpquery / verify at 100 nodes: {:.1f}\n", loop / hundred);
  fmt::print("verify at 1000 / at 100 nodes: {:.1f}\n", thousand / hundred);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
