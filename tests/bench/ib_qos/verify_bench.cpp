// qos-verify-bench [TOPOLOGY]: times the whole of `davit qos verify`, from the command's start to
// its end, against smpquery. Each figure is a median, with the quartiles.
#include "common/json.h"
#include "tests/bench/ib_qos/fabric_sandbox.h"

namespace davit::test {
namespace {

constexpr int kRounds = 21;

// By LID, with no shell between the queries.
std::vector<Command> smpquery_loop(const FabricSandbox& sandbox) {
  const Strings on_host = sandbox.fabric().on_host("n1");
  Strings environment;
  std::ranges::copy_if(on_host, std::back_inserter(environment),
                       [](const std::string& word) { return contains(word, '='); });
  std::filesystem::current_path(sandbox.fabric().folder() / "clients");
  const std::string lids = sandbox.shell(
      join(on_host, " ") + R"( /usr/sbin/ibnetdiscover -p | awk '$1 == "CA" { print $2 }')");
  std::vector<Command> loop;
  for (const std::string& lid : split(lids, "\n")) {
    for (const char* table : {"sl2vl", "vlarb"})
      loop.push_back({{"/usr/sbin/smpquery", table, lid}, environment});
  }
  return loop;
}

// Returns the median of `verify`, which takes turns with the loop if that is wanted.
double time_verify(const FabricSandbox& sandbox, std::string_view label,
                   const std::string& topology, Timings* loop_timings = nullptr) {
  sandbox.swap_fabric(topology);
  const Command verify = sandbox.bare({test_prefix() / "bin/davit", "qos", "verify", "--json"});
  const auto loop = loop_timings != nullptr ? smpquery_loop(sandbox) : std::vector<Command>();
  Timings timings;
  std::string report;
  for (int round = 0; round < kRounds; ++round) {
    timings.time([&] { report = must(output_of(verify, now() + 5min)); });
    if (loop_timings == nullptr) continue;
    loop_timings->time([&] {
      for (const Command& query : loop) must(output_of(query, now() + 1min));
    });
  }
  timings.print(fmt::format("verify, {}: {} ports", label,
                            must(parse_json_object(report))["fabric"]["ports"].get<int>()));
  return timings.median();
}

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
  using test::time_verify;
  const std::string real = argc > 1 ? test::must(read_file(argv[1])) : "";
  const test::FabricSandbox sandbox;
  test::Timings loop;
  const double hundred = time_verify(sandbox, "100 nodes", sim::fat_tree(100, 20, 4), &loop);
  loop.print("smpquery sl2vl and vlarb: 100 adapters");
  const double thousand = time_verify(sandbox, "1000 nodes", sim::fat_tree(1000, 20, 4));
  if (!real.empty()) time_verify(sandbox, argv[1], test::with_first_adapter_as_n1(real));
  fmt::print("smpquery / verify at 100 nodes: {:.1f}; the target is 20\n", loop.median() / hundred);
  fmt::print("verify at 1000 / at 100 nodes: {:.1f}\n", thousand / hundred);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
