// Which roles this host has, and what its files say.

#include <thread>

#include "cli/doctor/doctor.h"
#include "common/hostlist.h"
#include "common/ipc/agent_calls.h"
#include "common/os/layout.h"
#include "fpga/jtag/xvc_firewall.h"

namespace davit::cli::doctor {

namespace {

// The keys that it does not ask for make the load fail, and that is of no interest here.
void skim(DaemonFile& file, const std::function<void(ConfigTable&)>& read_more) {
  file.exists = path_exists(file.path);
  std::ignore = ConfigTable::load(file.path, [&](ConfigTable& root) {
    Path script;
    root.read("batch_script", script);
    file.uses_slurm = script.empty();
    root.read("slurm_conf", file.slurm_conf);
    rpc::read_tls(root, file.tls);
    read_more(root);
  });
}

AgentFile skim_agent(const Path& folder, const std::string& host) {
  AgentFile file{{folder / "agent.toml", {.credential = "/etc/davit/agent.pem"}}, host};
  // For a folder that several hosts share.
  const Path own = folder / fmt::format("agent-{}.toml", host);
  if (!path_exists(file.path) && path_exists(own)) file.path = own;
  file.reference_images = {"/opt/xilinx/firmware/*/*/*/test/verify.xclbin",
                           "/opt/xilinx/xsa/*/test/verify.xclbin"};
  skim(file, [&](ConfigTable& root) {
    Path firmware_dir;
    root.read("firmware_dir", firmware_dir);
    file.alone = !firmware_dir.empty();
    if (file.alone) file.uses_slurm = false;
    root.read("node", file.node);
    root.read("relay_only", file.relay_only);
    root.read("fabric_only", file.fabric_only);
    root.read("observe", file.observe);
    root.read("run_dir", file.run_dir);
    root.table("cards").read("reference_images", file.reference_images);
    file.xvc_servers = fpga::read_xvc_servers(root);
    root.table("qos").read("opensm_conf", file.opensm_conf);
  });
  return file;
}

ManagerFile skim_manager(const Path& folder) {
  ManagerFile file{{folder / "manager.toml", {.credential = "/etc/davit/manager.pem"}}};
  Path state_dir = "/var/lib/davit";
  skim(file, [&](ConfigTable& root) {
    root.read("state_dir", state_dir);
    root.read("snapshot", file.snapshot);
  });
  if (file.snapshot.empty()) file.snapshot = state_dir / "snapshot";
  return file;
}

// With some patience, since systemd takes two seconds to start an agent again.
Result<local::AgentDescription> describe_agent(const AgentFile& file, Instant deadline) {
  const Instant give_up = now() + std::min<Duration>(3s, time_left(deadline) / 3);
  while (true) {
    auto answer =
        call_agent(RunDir(file.run_dir), local::kDescribe, {}, now() + time_left(deadline) / 3);
    if (answer || answer.error().kind == ErrorKind::invalid) return answer;
    const bool has_run = path_exists(RunDir(file.run_dir).socket());
    if (!has_run || now() >= give_up) return answer;
    std::this_thread::sleep_for(200ms);
  }
}

bool names_controller(const SlurmFile& slurm, const std::string& host) {
  return std::ranges::any_of(slurm.lines, [&](const SlurmLine& line) {
    const SlurmWord& word = line.words[0];
    return (word.is("SlurmctldHost") || word.is("ControlMachine") || word.is("BackupController")) &&
           word.value.substr(0, word.value.find_first_of("(.")) == host;
  });
}

bool names_node(const SlurmFile& slurm, const std::string& host) {
  return std::ranges::any_of(
      node_lines(slurm).value_or(std::vector<NodeLine>()), [&](const NodeLine& nodes) {
        return contains(nodes.names, host) ||
               contains(expand_hostlist(nodes.line->value("NodeHostname")).value_or(Strings()),
                        host);
      });
}

}  // namespace

Host survey_host(const Arguments& arguments, Instant deadline) {
  Host host{arguments, deadline, short_host_name()};
  host.client = {arguments.config.empty() ? "/etc/davit/client.toml" : arguments.config,
                 {.credential = "/etc/davit/admin.pem"}};
  skim(host.client, [](ConfigTable&) {});
  host.agent = skim_agent(host.client.path.parent_path(), host.name);
  host.manager = skim_manager(host.client.path.parent_path());
  if (host.agent.fabric_only && !host.manager.exists) host.agent.uses_slurm = false;
  host.slurm = SlurmFiles::read(
      (host.agent.slurm_conf.empty() ? host.manager.slurm_conf : host.agent.slurm_conf));

  const SlurmFile slurm = host.slurm && host.uses_slurm() ? host.slurm->slurm : SlurmFile();
  host.is_controller = names_controller(slurm, host.name);
  host.is_compute = host.agent.exists ? !host.agent.relay_only && !host.agent.fabric_only
                                      : names_node(slurm, host.name);
  // Many sites give every host the same /etc and the same programs.
  host.is_manager =
      host.manager.exists
          ? host.is_controller || !(host.is_compute || host.agent.exists)
          : host.is_controller && path_exists(Layout::of_this_program().program("davitd"));
  host.is_admin = path_exists(host.client.tls.credential);
  host.is_login = !host.is_compute &&
                  (host.agent.exists || !(host.is_controller || host.is_manager || host.is_admin));
  host.running =
      host.agent.exists ? describe_agent(host.agent, deadline) : fail("it is not set up");
  return host;
}

Findings or_ok(Findings findings, std::string all_is_well) {
  if (findings.empty()) findings.push_back({Level::ok, std::move(all_is_well)});
  return findings;
}

}  // namespace davit::cli::doctor
