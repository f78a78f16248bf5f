// What a large cluster costs the manager, and what an idle agent costs its node. It runs once with
// a tenth of the agents and once with all. Usage: scale-bench [AGENTS [IDLE_SECONDS]]

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <thread>

#include "common/hostlist.h"
#include "common/json.h"
#include "tests/bench/process.h"
#include "tests/bench/scale_fleet.h"
#include "tests/support/test_sandbox.h"

namespace davit::test {
namespace {

constexpr int kMoreFirmware = 16;  // Besides the sandbox's four.
constexpr int kStatusRounds = 31;
constexpr Duration kOutage = 5s;
constexpr Duration kPatience = 5min;

double seconds_since(Instant start) { return std::chrono::duration<double>(now() - start).count(); }

// A port that refuses every connection. It stands for the slurmd that simulated nodes lack.
class ClosedPort {
 public:
  ClosedPort() : socket_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    auto* address = reinterpret_cast<sockaddr*>(&address_);
    socklen_t size = sizeof address_;
    if (::bind(socket_.get(), address, size) != 0 ||
        ::getsockname(socket_.get(), address, &size) != 0)
      throw std::runtime_error("cannot reserve a port");
  }
  int number() const { return ntohs(address_.sin_port); }

 private:
  Fd socket_;
  sockaddr_in address_{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
};

struct Figures {
  double manager_percent = 0;
  double manager_megabytes = 0;
  double manager_threads = 0;
  double agent_percent = 0;
  double agent_megabytes = 0;
  double status_ms = 0;
  double relayed_status_ms = 0;
  double sinfo_ms = 0;
  double seconds_to_up = 0;
  double seconds_to_directives = 0;
  double seconds_to_features = 0;
  double feature_calls = 0;
  double seconds_to_preferences = 0;
  double preference_calls = 0;
};

// A sandbox with the default timers, whose Slurm knows the simulated nodes too.
class LargeCluster {
 public:
  explicit LargeCluster(int agents)
      : hostlist_(fmt::format("s[1-{}]", agents)), nodes_(must(expand_hostlist(hostlist_))) {
    prepare();
    fleet_.emplace(box_.dir(), nodes_);
    await("all agents", [&] { return all_up() && all_beyond(0); });
  }

  void measure_idling(Duration window, Figures& figures) const {
    const Process manager(box_.dir() / "run/manager.pid");
    const Process agent(box_.dir() / "run/agent-n1.pid");
    const Instant start = now();
    const double manager_before = manager.cpu_seconds();
    const double agent_before = agent.cpu_seconds();
    std::this_thread::sleep_for(window);
    figures.manager_percent = 100 * (manager.cpu_seconds() - manager_before) / seconds_since(start);
    figures.agent_percent = 100 * (agent.cpu_seconds() - agent_before) / seconds_since(start);
    figures.manager_threads = manager.threads();
    if (!all_up()) throw std::runtime_error("agents were lost while the cluster was idle");
  }

  void measure_status(Figures& figures) const {
    const Command sinfo = box_.bare({"sinfo", "-N"});
    if (split(must(output_of(sinfo, now() + 1min)), "\n").size() != nodes_.size() + 2)
      throw std::runtime_error("sinfo does not list every node");
    const std::array commands{davit({"status"}), sinfo,
                              davit({"--config", box_.dir() / "etc/user.toml", "status"})};
    std::array<std::vector<double>, 3> ms;
    for (int round = 0; round < kStatusRounds; ++round) {
      for (std::size_t i = 0; i < commands.size(); ++i) {
        const Instant start = now();
        must(output_of(commands[i], start + 1min));
        ms[i].push_back(1000 * seconds_since(start));
        std::this_thread::sleep_for(50ms);
      }
    }
    for (auto& times : ms) std::ranges::sort(times);
    figures.status_ms = ms[0][kStatusRounds / 2];
    figures.sinfo_ms = ms[1][kStatusRounds / 2];
    figures.relayed_status_ms = ms[2][kStatusRounds / 2];
  }

  void measure_reconfigure(Figures& figures) const {
    sh("sdiag -r; scontrol reconfigure");
    const Instant start = now();
    const auto calls_until = [&](const std::string& feature) {
      await("the features",
            [&] { return box_.sh("sinfo -h -o %b | grep -qv " + feature).status != 0; });
      return std::stod(
          "0" +
          box_.sh(R"(sdiag | sed -n 's/.*REQUEST_UPDATE_NODE .* count:\([0-9]*\).*/\1/p')").out);
    };
    figures.feature_calls = calls_until("davit_can_vadd");
    figures.seconds_to_features = seconds_since(start);
    figures.preference_calls = calls_until("davit_fw_");
    figures.seconds_to_preferences = seconds_since(start);
  }

  // Memory is the peak of either life of the manager, so it covers the rush of returning agents.
  void measure_restart(Figures& figures) const {
    const Path manager = box_.dir() / "run/manager.pid";
    figures.manager_megabytes = Process(manager).peak_megabytes();
    sh("davit sandbox kill $BOX manager");
    std::this_thread::sleep_for(kOutage);
    const std::uint64_t newest = std::ranges::max(fleet_->revisions());
    const Instant start = now();
    sh("davit sandbox start $BOX manager");
    await("the agents' return", [&] { return all_up(); });
    figures.seconds_to_up = seconds_since(start);
    await("the new directives", [&] { return all_beyond(newest); });
    figures.seconds_to_directives = seconds_since(start);
    figures.manager_megabytes =
        std::max(figures.manager_megabytes, Process(manager).peak_megabytes());
    figures.agent_megabytes = Process(box_.dir() / "run/agent-n1.pid").peak_megabytes();
  }

 private:
  void prepare() const {
    sh(fmt::format(R"(
      for i in $(seq {more}); do
        davit sandbox image vadd $i.xclbin --kernel k$i
        davit fw add firmware$i $i.xclbin
      done
      davit node reprogram n1 --fw vadd
      davit pki issue $BOX/pki agent '{nodes}'
      for daemon in agent:n1 manager slurmd:n1 slurmctld; do davit sandbox kill $BOX $daemon; done
      cd $BOX/etc
      sed -Ei '/^(heartbeat|[a-z_]+_interval|scrub_delay) =/d' manager.toml agent-n1.toml
      sed '/^\[cards\]/,$d' agent-n1.toml >agent-fleet.toml
      sed 's/admin.pem/none.pem/' client.toml >user.toml
      echo 'NodeName={nodes} Name=fpga Type=sim Count=4 Flags=CountOnly' >>gres.conf
      echo SlurmdTimeout=0 >>slurm.conf
      for n in $(seq {count}); do
        echo NodeName=s$n NodeAddr=127.0.0.1 Port={port} CPUs=8 Gres=fpga:sim:4
      done >>slurm.conf
      for daemon in slurmctld slurmd:n1 manager agent:n1; do davit sandbox start $BOX $daemon; done
      timeout 60 sh -c 'until davit qos ports n1; do sleep 0.2; done')",
                   fmt::arg("more", kMoreFirmware), fmt::arg("nodes", hostlist_),
                   fmt::arg("count", nodes_.size()), fmt::arg("port", no_slurmd_.number())));
  }

  void sh(const std::string& script) const {
    const Finished done = box_.sh("set -e\n" + script);
    if (done.status != 0) throw std::runtime_error(done.err);
  }

  // Without the sandbox's wrapper script, which sinfo does not have either.
  Command davit(Strings arguments) const {
    arguments.insert(arguments.begin(), test_prefix() / "bin/davit");
    return box_.bare(arguments);
  }

  bool all_up() const {
    const auto status =
        output_of(davit({"status", "--json"}), now() + 1min).and_then(parse_json_object);
    return status && status->at("nodes").at("up") == nodes_.size() + 1;
  }

  bool all_beyond(std::uint64_t revision) const {
    return std::ranges::min(fleet_->revisions()) > revision;
  }

  void await(const char* what, const std::function<bool()>& condition) const {
    for (const Instant deadline = now() + kPatience; !condition();
         std::this_thread::sleep_for(250ms)) {
      if (now() < deadline) continue;
      throw std::runtime_error(
          fmt::format("gave up waiting for {}:\n{}", what,
                      box_.sh("davit node list; tail $BOX/log/fleet.log").out));
    }
  }

  const std::string hostlist_;
  const Strings nodes_;
  const ClosedPort no_slurmd_;
  const TestSandbox box_{"--nodes 1 --cards 4"};
  std::optional<Fleet> fleet_;
};

Figures measure(int agents, Duration window) {
  const auto announce = [&](const char* stage) {
    fmt::print(stderr, "{} agents: {}\n", agents, stage);
  };
  Figures figures;
  announce("starting");
  const LargeCluster cluster(agents);
  std::this_thread::sleep_for(window / 6);
  announce("idling");
  cluster.measure_idling(window, figures);
  announce("timing davit status");
  cluster.measure_status(figures);
  announce("reconfiguring Slurm");
  cluster.measure_reconfigure(figures);
  announce("restarting the manager");
  cluster.measure_restart(figures);
  return figures;
}

bool report(int agents, const Figures& few, const Figures& many) {
  fmt::print("{:56}{:8}{:8}\n", "Simulated agents of 4 cards", agents / 10, agents);
  for (const auto& [label, figure] :
       {std::pair("idle manager, % of a core", &Figures::manager_percent),
        {"manager's peak memory, MB", &Figures::manager_megabytes},
        {"idle manager's threads", &Figures::manager_threads},
        {"sinfo -N, ms", &Figures::sinfo_ms},
        {"davit status, ms", &Figures::status_ms},
        {"davit status as a user, through an agent, ms", &Figures::relayed_status_ms},
        {"after a reconfigure, s until the features are back", &Figures::seconds_to_features},
        {"  and updates of nodes until then", &Figures::feature_calls},
        {"  s until Slurm also knows what the cards hold", &Figures::seconds_to_preferences},
        {"  and updates of nodes until then", &Figures::preference_calls},
        {"after a restart, s until all are up", &Figures::seconds_to_up},
        {"  and until all have taken a new directive to Slurm", &Figures::seconds_to_directives},
        {"idle real agent, % of a core", &Figures::agent_percent},
        {"real agent's peak memory, MB", &Figures::agent_megabytes}}) {
    fmt::print("  {:54}{:8.2f}{:8.2f}\n", label, few.*figure, many.*figure);
  }
  bool all_met = true;
  const auto judge = [&](const char* label, double value, double limit) {
    fmt::print("  {:54}{:8.3f}   limit {}: {}\n", label, value, limit,
               value <= limit ? "met" : "MISSED");
    all_met = all_met && value <= limit;
  };
  fmt::print("With {} agents\n", agents);
  judge("idle manager, % of a core", many.manager_percent, 10);
  judge("manager's peak memory, MB", many.manager_megabytes, 256);
  judge("davit status over sinfo -N", many.status_ms / many.sinfo_ms, 2);
  judge("the same as a user", many.relayed_status_ms / many.sinfo_ms, 2);
  judge("manager's CPU time over that with a tenth", many.manager_percent / few.manager_percent,
        12);
  judge("its memory over that with a tenth", many.manager_megabytes / few.manager_megabytes, 12);
  judge("davit status over that with a tenth", many.status_ms / few.status_ms, 12);
  judge("s until the features are back after a reconfigure", many.seconds_to_features, 5);
  judge("updates of nodes for that", many.feature_calls, 20);
  judge("s until all are back after a restart", many.seconds_to_directives, 30);
  judge("idle agent, % of a core, both runs", (few.agent_percent + many.agent_percent) / 2, 0.1);
  judge("agent's peak memory, MB", std::max(few.agent_megabytes, many.agent_megabytes), 40);
  return all_met;
}

}  // namespace
}  // namespace davit::test

int main(int argc, char** argv) try {
  using namespace davit;
  const int agents = argc > 1 ? parse_integer<int>(argv[1]).value_or(0) : 1000;
  const std::chrono::seconds window(argc > 2 ? parse_integer<int>(argv[2]).value_or(0) : 120);
  if (argc > 3 || agents < 10 || window < 1s) {
    std::fputs("Usage: scale-bench [AGENTS [IDLE_SECONDS]], with at least 10 agents\n", stderr);
    return 2;
  }
  const test::Figures few = test::measure(agents / 10, window);
  const test::Figures many = test::measure(agents, window);
  return test::report(agents, few, many) ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "scale-bench: %s\n", error.what());
  return 1;
}
