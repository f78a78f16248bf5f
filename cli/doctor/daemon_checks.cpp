// Davit's own daemons, and their certificates.

#include <unistd.h>

#include "cli/doctor/doctor.h"
#include "cli/framework/client.h"
#include "common/hostlist.h"
#include "common/ipc/agent_calls.h"
#include "common/model/observing.h"
#include "common/os/layout.h"
#include "common/os/subprocess.h"
#include "rpc/pki.h"

namespace davit::cli::doctor {
namespace {

constexpr Duration kExpiryNotice = 24h * 30;

Finding judge_expiry(const Path& file, const std::string& pem, const std::string& fix) {
  const auto end = rpc::expiry_of(pem);
  if (!end) {
    return {Level::fault, fmt::format("{}: {}", file.native(), end.error().message),
            "copy it again from the CA's folder"};
  }
  const std::string day = format_time(*end).substr(0, 10);
  if (*end < wall_now())
    return {Level::fault, fmt::format("{} expired on {}", file.native(), day), fix};
  if (*end < wall_now() + kExpiryNotice) {
    return {Level::warning, fmt::format("{} expires on {}", file.native(), day), fix};
  }
  return {Level::ok, fmt::format("{} is good until {}", file.native(), day)};
}

Finding judge_credential(const Host& host, const rpc::TlsFiles& files,
                         const rpc::Identity& holder) {
  const std::string_view role = role_name(holder.role);
  const std::string fetch =
      holder.role == rpc::Role::agent
          ? fmt::format("davit pki issue DIR agent {0}, and copy agent-{0}.pem here", holder.name)
          : fmt::format("copy {}.pem here from the CA's folder", role);
  const auto ca = read_file(files.ca);
  if (!ca) return {Level::fault, ca.error().message, "copy ca.pem here from the CA's folder"};
  const auto pem = read_file(files.credential);
  if (!pem && pem.error().kind == ErrorKind::denied) {
    return {Level::warning, pem.error().message, "run the doctor as root"};
  }
  if (!pem) return {Level::fault, pem.error().message, fetch};

  const auto issuer = rpc::issuer_of(*pem, *ca);
  Finding authority =
      judge_expiry(files.ca, issuer.value_or(*ca), "make a new CA with: davit pki init");
  if (authority.level == Level::fault) {
    // The end of the CA strikes every node at once.
    if (issuer && host.is_compute) authority.level = Level::warning;
    return authority;
  }
  Finding own =
      judge_expiry(files.credential, *pem,
                   fmt::format("davit pki renew DIR {} {}; if it stays, copy the new file here",
                               role, holder.name));
  if (own.level == Level::fault) return own;
  const auto loaded = rpc::load_credentials(files, holder.role);
  if (!loaded) return {Level::fault, loaded.error().message, fetch};
  const std::string& file = files.credential.native();
  if (holder.role == rpc::Role::agent && loaded->identity.name != holder.name) {
    return {Level::fault,
            fmt::format(R"({} is for "{}", not "{}")", file, loaded->identity.name, holder.name),
            fetch};
  }
  std::error_code ignored;
  using std::filesystem::perms;
  if ((std::filesystem::status(file, ignored).permissions() & perms::others_read) != perms::none) {
    return {Level::warning, "every user can read " + file, "chmod 600 " + file};
  }
  return authority.level == Level::ok ? own : authority;
}

// What would keep the daemon from starting, now or after a boot.
Findings check_service(const Host& host, const std::string& daemon, const char* package,
                       const DaemonFile& file, Level level) {
  const Layout layout = Layout::of_this_program();
  if (!path_exists(layout.program(daemon))) {
    return {{level, daemon + " is not installed", fmt::format("install the package {}", package)}};
  }
  if (!file.exists) {
    return {{level, "there is no " + file.path.native(),
             fmt::format("write it; {} is an example",
                         (layout.data_file("examples") / file.path.filename()).native())}};
  }
  Findings found;
  const auto checked =
      run_command({{layout.program(daemon), "--check", "--config", file.path}}, host.deadline);
  if (checked && checked->status != 0 && ::geteuid() == 0) {
    found.push_back(
        {level,
         fmt::format("{} would not start: {}", daemon, join(split(checked->err, "\n"), "; ")),
         fmt::format("fix that until `{} --check` passes", daemon)});
  }
  const auto enabled = run_command({{"systemctl", "is-enabled", daemon}}, host.deadline);
  if (enabled && trim(enabled->out) == "disabled") {
    found.push_back({Level::warning, daemon + " is not enabled, so a boot does not start it",
                     "systemctl enable --now " + daemon});
  }
  return found;
}

Findings judge_cluster(const v1::GetClusterResponse& cluster) {
  Findings found;
  std::map<std::string, Strings> troubled;
  Strings observing;
  for (const v1::Node& node : cluster.nodes()) {
    const std::string problem = node.agent_up() ? node.problem() : "the agent is down";
    if (!problem.empty())
      (problem == kOnlyObserved ? observing : troubled[problem]).push_back(node.name());
  }
  found.push_back({Level::ok, fmt::format("davitd {} knows {}", cluster.manager_version(),
                                          counted(cluster.nodes_size(), "node"))});
  if (!observing.empty())
    found.push_back({Level::ok, "only observing: " + compress_hostlist(observing)});
  for (const auto& [problem, nodes] : troubled) {
    found.push_back({Level::warning, fmt::format("{}: {}", compress_hostlist(nodes), problem),
                     "run `davit doctor` there"});
  }
  if (cluster.manager_version() != version()) {
    found.push_back({Level::warning, fmt::format("this host has release {}", version()),
                     "finish the upgrade, and: systemctl restart davitd"});
  }
  if (!cluster.slurm_problem().empty()) {
    found.push_back({Level::warning, "davitd: " + cluster.slurm_problem(),
                     "see that slurmctld and munge are running"});
  }
  if (cluster.nodes().empty()) {
    found.push_back(
        {Level::warning, "no agent has reported", "start davit-agent on a compute node"});
  }
  if (cluster.catalog().empty()) {
    found.push_back({Level::warning, "the catalog has no firmware", "davit fw add NAME FILE"});
  }
  return found;
}

Finding reach_through_agent(const Host& host) {
  const std::string ping = rpc::path_of(rpc::method_taking(*v1::PingRequest::descriptor()));
  const auto answer = relay_through_agent(RunDir(host.agent.run_dir), ping, "",
                                          now() + time_left(host.deadline) / 2);
  if (answer) {
    return {Level::ok, "the agent reaches the manager"};
  }
  if (answer.error().kind == ErrorKind::denied) {
    return {host.if_relied_on(), "the manager refuses this host: " + answer.error().message,
            fmt::format("davit pki issue DIR agent {} --force, and copy the file here",
                        host.agent.node)};
  }
  return {Level::warning, answer.error().message,
          fmt::format("run `davit doctor` on the manager's host, and check `manager` in {}",
                      host.agent.path.native())};
}

}  // namespace

Findings check_certificates(const Host& host) {
  Findings found;
  if ((host.is_compute || host.is_login) && !host.agent.alone) {
    found.push_back(judge_credential(host, host.agent.tls, {rpc::Role::agent, host.agent.node}));
    found.back().level = std::min(found.back().level, host.if_relied_on());
  }
  if (host.is_manager)
    found.push_back(judge_credential(host, host.manager.tls, {rpc::Role::manager, "manager"}));
  if (host.is_manager || host.is_admin) {
    found.push_back(judge_credential(host, host.client.tls, {rpc::Role::admin, "admin"}));
    if (host.is_compute) found.back().level = std::min(found.back().level, Level::warning);
  }
  return found;
}

Findings check_agent(const Host& host) {
  if (!host.is_compute && !host.is_login) return {};
  const AgentFile& file = host.agent;
  Findings found = check_service(host, "davit-agent", "davit-agent", file, host.if_relied_on());
  if (!file.exists) return found;
  constexpr const char* kRestart = "systemctl restart davit-agent";
  if (!host.running && host.running.error().kind == ErrorKind::invalid) {
    found.push_back({Level::warning,
                     "davit-agent's answer cannot be read: " + host.running.error().message,
                     kRestart});
  } else if (!host.running) {  // A busy node must not be drained for being slow. The watchdog ends
                               // an agent that hangs.
    const bool slow = host.running.error().kind == ErrorKind::timeout;
    found.push_back({slow ? Level::warning : host.if_relied_on(),
                     slow ? "davit-agent does not answer in time" : "davit-agent is not running",
                     "systemctl enable --now davit-agent; journalctl -u davit-agent"});
  } else if (host.running->relay_only != file.relay_only ||
             (!file.relay_only && host.running->observe != file.observe)) {
    found.push_back({Level::warning,
                     fmt::format("the agent began before observe or relay_only changed in {}",
                                 file.path.native()),
                     kRestart});
  } else if (host.running->release != version()) {
    found.push_back({Level::warning,
                     fmt::format("the running agent is {}, and {} is installed",
                                 host.running->release, version()),
                     kRestart});
  } else if (!file.relay_only && file.observe) {
    found.push_back({Level::warning, "the agent only observes, so this node gets no FPGA job",
                     fmt::format("when all else is well, take `observe` out of {}, and: {}",
                                 file.path.native(), kRestart)});
  }
  return or_ok(found, "davit-agent is running");
}

Findings check_manager(const Host& host) {
  if (host.agent.alone) return {};
  if (!host.is_manager && host.running) return {reach_through_agent(host)};
  Findings found;
  if (host.is_manager)
    found = check_service(host, "davitd", "davit-manager", host.manager, host.if_head());
  if (!host.is_admin || (host.is_manager && !host.manager.exists)) return found;
  const auto cluster = query_cluster(host.arguments);
  if (cluster) {
    std::ranges::move(judge_cluster(*cluster), std::back_inserter(found));
  } else if (cluster.error().kind == ErrorKind::denied) {
    found.push_back({host.is_manager ? host.if_head() : Level::warning, cluster.error().message,
                     fmt::format("davit pki issue DIR admin NAME, and name that credential in {}",
                                 host.client.path.native())});
  } else if (host.is_manager) {
    found.push_back({host.if_head(), cluster.error().message,
                     "systemctl enable --now davitd; journalctl -u davitd"});
  } else {
    found.push_back(
        {Level::warning, cluster.error().message,
         fmt::format("run `davit doctor` on the manager's host, and check `manager` in {}",
                     host.client.path.native())});
  }
  return found;
}

}  // namespace davit::cli::doctor
