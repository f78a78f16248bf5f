#include "sim/sandbox/lifecycle.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <thread>

#include "common/ipc/local_socket.h"
#include "common/json.h"
#include "sim/image_builder.h"
#include "sim/sandbox/accounting.h"
#include "sim/sandbox/cards.h"
#include "sim/sandbox/isolation.h"
#include "sim/sandbox/processes.h"
#include "sim/sandbox/setup.h"

namespace davit::sim {
namespace {

constexpr Duration kStartTimeout = 60s;
constexpr const char* kLoginHost = "login";
constexpr std::string_view kNodePrefix = "node:";

std::string keeper_of(const std::string& host) { return "host-" + host; }

Result<pid_t> keeper_pid(const Sandbox& sandbox, const std::string& host) {
  if (const auto pid = running_process(sandbox, keeper_of(host))) return *pid;
  return fail("the sandbox is down; see: davit sandbox up");
}

Strings base_environment(const Sandbox& sandbox) {
  Strings environment{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
                      "SLURM_CONF=" + sandbox.etc("slurm.conf").native(),
                      "DAVIT_CONFIG=" + sandbox.etc("client.toml").native()};
  for (const char* name : {"ASAN_OPTIONS", "TSAN_OPTIONS", "UBSAN_OPTIONS"}) {
    if (const char* value = std::getenv(name))
      environment.push_back(fmt::format("{}={}", name, value));
  }
  return environment;
}

Result<std::string> ask(const Sandbox& sandbox, Strings arguments, Duration timeout = 5s) {
  return output_of({std::move(arguments), base_environment(sandbox)}, now() + timeout);
}

// Whether `sinfo` shows the node as registered and responding.
bool slurmd_answers(const Sandbox& sandbox, const std::string& node) {
  const std::string state = ask(sandbox, {"sinfo", "-hN", "-n", node, "-o%t"}).value_or("");
  return !state.empty() && !state.starts_with("unk") && !contains(state, '*');
}

bool socket_answers(const Path& socket) {
  auto connection = LocalConnection::connect(socket, now() + 1s);
  if (!connection || !connection->send(Json::object(), now() + 1s)) return false;
  // An empty call is refused, which shows that the agent is serving.
  const auto answer = connection->receive(now() + 1s);
  return answer || answer.error().kind == ErrorKind::invalid;
}

Daemon agent_daemon(const Sandbox& sandbox, const Layout& layout, const std::string& node) {
  const std::string name = "agent-" + node;
  const Strings arguments{layout.program("davit-agent"), "--config", sandbox.etc(name + ".toml")};
  const bool login = node == kLoginHost;
  const Path run_dir = login ? sandbox.run("davit") : sandbox.node_dir(node) / "run";
  return {name,
          login ? "" : node,
          {arguments, login ? Strings() : node_environment(sandbox, node)},
          [run_dir] { return socket_answers(run_dir / "agent.sock"); }};
}

std::vector<Daemon> daemons_of_parts(const Sandbox& sandbox, const Layout& layout) {
  std::vector<Daemon> all;
  for (const auto& part : sandbox.parts) {
    std::ranges::move(part->daemons(sandbox, layout), std::back_inserter(all));
  }
  return all;
}

Result<Daemon> describe(const Sandbox& sandbox, const Layout& layout, const std::string& daemon) {
  for (const Daemon& known : daemons_of_parts(sandbox, layout)) {
    if (known.name == daemon) return known;
  }
  for (const Daemon& known : accounting_daemons(sandbox)) {
    if (known.name == daemon) return known;
  }
  if (daemon == "munged") {
    return Daemon{
        daemon,
        "",
        {{"munged", "--foreground", "--force", "--key-file", sandbox.etc("munge.key"), "--socket",
          sandbox.run("munge.sock"), "--pid-file", sandbox.run("munge.own-pid"), "--seed-file",
          sandbox.run("munge.seed")}},
        [&] { return ask(sandbox, {"munge", "-n", "-S", sandbox.run("munge.sock")}).has_value(); }};
  }
  if (daemon == "slurmctld") {
    // The log line comes first because Slurm's commands pause for a second after a refusal.
    const std::size_t old_log = read_file(sandbox.log(daemon)).value_or("").size();
    return Daemon{daemon, kHeadHost, {{"slurmctld", "-D"}}, [&, old_log] {
                    const std::string log = read_file(sandbox.log("slurmctld")).value_or("");
                    return log.find("Running as primary", old_log) != std::string::npos &&
                           ask(sandbox, {"sinfo"});
                  }};
  }
  if (daemon == "power") {
    constexpr const char* kLoop =
        R"(while read -r node; do "$0" reboot "$1" "$node" </dev/null & done <>"$2")";
    return Daemon{
        daemon,
        "",
        {{"sh", "-c", kLoop, layout.program("davit-sandbox"), sandbox.dir, sandbox.run("power")}},
        [] { return true; }};
  }
  if (daemon == "manager") {
    return Daemon{
        daemon, "", {{layout.program("davitd"), "--config", sandbox.etc("manager.toml")}}, [&] {
          return ask(sandbox, {layout.program("davit"), "status"}).has_value();
        }};
  }
  const std::string node = daemon.substr(daemon.find(':') + 1);
  if (daemon.starts_with("agent:")) {
    if (node != kLoginHost) TRY(sandbox.node_number(node));
    return agent_daemon(sandbox, layout, node);
  }
  if (!daemon.starts_with("slurmd:")) {
    return fail(
        ErrorKind::invalid,
        R"("{}" is not a daemon; choose manager, slurmctld, power, agent:NODE, slurmd:NODE or node:NODE)",
        daemon);
  }
  TRY(sandbox.node_number(node));
  Strings environment;
  if (sandbox.cgroup_version == 2) {
    environment.push_back("LD_PRELOAD=" + sandbox.library("davit-sim-host.so").native());
  }
  return Daemon{"slurmd-" + node, node, {{"slurmd", "-D", "-N", node}, environment}, [&, node] {
                  return slurmd_answers(sandbox, node);
                }};
}

Result<> launch(const Sandbox& sandbox, Daemon daemon) {
  if (running_process(sandbox, daemon.name)) return {};
  const pid_t keeper = TRY(keeper_pid(sandbox, daemon.host.empty() ? kHeadHost : daemon.host));
  if (daemon.before_start) TRY(daemon.before_start());
  const Strings base = base_environment(sandbox);
  daemon.command.environment.insert(daemon.command.environment.end(), base.begin(), base.end());
  return start_process(sandbox, daemon.name, daemon.command, [&] {
    return daemon.host.empty() ? stay_outside(sandbox) : enter_host(sandbox, daemon.host, keeper);
  });
}

Result<> await_daemon(const Sandbox& sandbox, const Daemon& daemon) {
  const Instant deadline = now() + kStartTimeout;
  while (!daemon.answers()) {
    if (!running_process(sandbox, daemon.name) || now() > deadline) {
      const Strings log = split(read_file(sandbox.log(daemon.name)).value_or(""), "\n");
      return fail("{} did not come up; {} ends: {}", daemon.name, sandbox.log(daemon.name).native(),
                  log.empty() ? "(empty)" : log.back());
    }
    std::this_thread::sleep_for(20ms);
  }
  return {};
}

Result<> start_together(const Sandbox& sandbox, const Layout& layout, const Strings& names) {
  std::vector<Daemon> daemons;
  for (const std::string& name : names) {
    Daemon daemon = TRY(describe(sandbox, layout, name));
    TRY(launch(sandbox, daemon));
    daemons.push_back(std::move(daemon));
  }
  for (const Daemon& daemon : daemons) TRY(await_daemon(sandbox, daemon));
  return {};
}

Strings on_each_node(const Sandbox& sandbox, const std::string& prefix) {
  Strings names = sandbox.node_names();
  for (std::string& name : names) name.insert(0, prefix);
  return names;
}

Result<> stock_catalog(const Sandbox& sandbox, const Layout& layout) {
  const Path davit = layout.program("davit");
  const auto all_reported = [&] {
    const auto status = ask(sandbox, {davit, "status", "--json"}).and_then(parse_json_object);
    return status && (*status)["nodes"]["up"] == sandbox.nodes;
  };
  TRY(await_daemon(sandbox, {.name = "manager", .answers = all_reported}));
  for (const StockFirmware& stock : kStockFirmware) {
    TRY(ask(sandbox,
            {davit, "fw", "add", stock.name,
             sandbox.dir / fmt::format("firmware/{}.xclbin", stock.name), "--description",
             stock.description},
            kStartTimeout));
  }
  return {};
}

Result<> start_everything(const Sandbox& sandbox, const Layout& layout, const Fd& slot) {
  Strings hosts = sandbox.node_names();
  hosts.emplace_back(kHeadHost);
  for (const std::string& host : hosts) {
    TRY(start_process(sandbox, keeper_of(host), {{"sleep", "infinity"}}, [&] {
      ::fcntl(slot.get(), F_SETFD, 0);  // The keepers hold the slot from here on.
      return become_host(sandbox, host);
    }));
  }
  TRY(start_together(sandbox, layout, {"munged", "power"}));
  for (const Daemon& daemon : accounting_daemons(sandbox)) {
    TRY(start_together(sandbox, layout, {daemon.name}));
  }
  TRY(start_together(sandbox, layout, {"slurmctld"}));
  TRY(start_together(sandbox, layout, on_each_node(sandbox, "slurmd:")));
  if (!sandbox.with_davit) return {};
  for (const Daemon& daemon : daemons_of_parts(sandbox, layout)) {
    TRY(start_together(sandbox, layout, {daemon.name}));
  }
  TRY(start_together(sandbox, layout, {"manager"}));
  Strings agents = on_each_node(sandbox, "agent:");
  agents.emplace_back("agent:login");
  TRY(start_together(sandbox, layout, agents));
  TRY(stock_catalog(sandbox, layout));
  const auto run = [&](Strings command) { return ask(sandbox, std::move(command), kStartTimeout); };
  for (const auto& part : sandbox.parts) TRY(part->finish(sandbox, layout, run));
  return {};
}

}  // namespace

Result<> bring_up(Sandbox sandbox, const Layout& layout, const Tuning& tuning) {
  if (const auto old = Sandbox::load(sandbox.dir)) {
    if (keeper_pid(*old, kHeadHost)) {
      return fail("{0} is up already; see: davit sandbox down {0}", old->dir.native());
    }
    TRY(take_down(*old));
  }
  sandbox.cgroup_version = TRY(choose_cgroup_version(sandbox.cgroup_version));
  sandbox.dir = TRY(prepare_folder(sandbox.dir));
  const Fd slot = TRY(claim_slot(sandbox));
  Result<> up =
      sandbox.save().and_then([&] { return populate(sandbox, layout, tuning); }).and_then([&] {
        return start_everything(sandbox, layout, slot);
      });
  if (!up) std::ignore = take_down(sandbox);
  return up;
}

Result<> take_down(const Sandbox& sandbox) {
  // So that waiting srun commands end too.
  if (running_process(sandbox, "slurmctld"))
    std::ignore = ask(sandbox, {"scancel", "-p", "main"}, 2s);
  for (const char* name : {"power", "manager", "agent-login", "munged"})
    TRY(kill_process(sandbox, name));
  TRY(destroy_cgroups(sandbox));
  for (const auto& domain : sandbox.parts) domain->clean_up(sandbox);
  return {};
}

Result<> start_daemon(const Sandbox& sandbox, const Layout& layout, const std::string& daemon) {
  if (!daemon.starts_with(kNodePrefix)) return start_together(sandbox, layout, {daemon});
  const std::string node = daemon.substr(kNodePrefix.size());
  // The node comes back even if one of these does not.
  Result<> started;
  for (const Daemon& own : daemons_of_parts(sandbox, layout)) {
    if (own.host == node && started) started = start_together(sandbox, layout, {own.name});
  }
  TRY(start_together(sandbox, layout, {"agent:" + node, "slurmd:" + node}));
  return started;
}

Result<> kill_daemon(const Sandbox& sandbox, const std::string& daemon) {
  if (!daemon.starts_with(kNodePrefix)) {
    return kill_process(sandbox, TRY(describe(sandbox, Layout(""), daemon)).name);
  }
  const std::string node = daemon.substr(kNodePrefix.size());
  TRY(sandbox.node_number(node));
  TRY(kill_all_on_host(sandbox, node));
  // What a node holds in memory goes with it.
  const Path root = fmt::format("/proc/{}/root", TRY(keeper_pid(sandbox, node)));
  std::error_code ignored;
  for (const Path& store : {Path("/dev/shm"), sandbox.checkpoint_store()}) {
    for (const Path& entry : list_folder(root / store.relative_path()))
      std::filesystem::remove_all(entry, ignored);
  }
  return {};
}

Result<> fail_over(const Sandbox& sandbox, const Layout& layout) {
  TRY(keeper_pid(sandbox, kHeadHost));
  TRY(kill_daemon(sandbox, "manager"));
  TRY(swap_manager_address(sandbox));
  return start_daemon(sandbox, layout, "manager");
}

Result<> reboot_node(const Sandbox& sandbox, const Layout& layout, const std::string& node) {
  TRY(kill_daemon(sandbox, std::string(kNodePrefix) + node));
  std::error_code ignored;
  for (const Path& entry : list_folder(sandbox.node_dir(node) / "run")) {
    if (entry.filename() != sandbox.checkpoint_store().filename())
      std::filesystem::remove_all(entry, ignored);
  }
  TRY(draw_boot_id(sandbox, node));
  TRY(power_cycle_cards(sandbox, node));
  // Slurm tells a reboot by a boot time, in whole seconds, that is later than its request.
  std::this_thread::sleep_for(1s);
  Daemon slurmd = TRY(describe(sandbox, layout, "slurmd:" + node));
  slurmd.command.arguments.emplace_back("-b");
  TRY(launch(sandbox, slurmd));
  return start_daemon(sandbox, layout, std::string(kNodePrefix) + node);
}

Result<> inject_fault(const Sandbox& sandbox, const std::string& node, int card,
                      const std::string& kind) {
  TRY(sandbox.node_number(node));
  const pid_t keeper = TRY(keeper_pid(sandbox, node));
  return set_fault(sandbox, node, card, kind, fmt::format("/proc/{}/root/dev", keeper));
}

Result<> exec_on_node(const Sandbox& sandbox, const std::string& node, const Strings& command) {
  TRY(sandbox.node_number(node));
  const pid_t keeper = TRY(keeper_pid(sandbox, node));
  const Path here = std::filesystem::current_path();
  TRY(enter_host(sandbox, node, keeper));
  if (::chdir(here.c_str()) != 0) return fail_errno("cannot enter {}", here.native());
  ::execvpe(command.at(0).c_str(), exec_array(command).data(),
            exec_array(environment_with(node_environment(sandbox, node))).data());
  return fail_errno("cannot run {}", command[0]);
}

}  // namespace davit::sim
