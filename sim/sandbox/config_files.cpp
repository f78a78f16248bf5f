#include "sim/sandbox/config_files.h"

#include "sim/sandbox/accounting.h"
#include "sim/sandbox/cards.h"

namespace davit::sim {
namespace {

std::string node_range(const Sandbox& sandbox) { return fmt::format("n[1-{}]", sandbox.nodes); }

std::string slurm_conf(const Sandbox& sandbox, const Strings& changes) {
  Strings lines =
      split(fmt::format(R"(ClusterName=sandbox
SlurmctldHost={head}(127.0.0.1)
SlurmctldPort={port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={dir}/run/munge.sock,cred_expire=5
StateSaveLocation={dir}/head
SlurmdSpoolDir={dir}/%n/spool
SlurmctldPidFile={dir}/head/pid
SlurmdPidFile={dir}/%n/spool/pid
SlurmctldLogFile={dir}/log/head.log
SlurmdLogFile={dir}/log/%n.log
PlugStackConfig={dir}/etc/plugstack.conf
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=ignore_prefer_validation,nohold_on_prolog_fail,batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=2
RebootProgram={dir}/lib/reboot
ReturnToService=2
MpiDefault=none
MailProg=/bin/true
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
PrologFlags=Alloc,DeferBatch
GresTypes=fpga,gpu
PartitionName=main Nodes=ALL Default=YES
)",
                        fmt::arg("head", kHeadHost), fmt::arg("dir", sandbox.dir.native()),
                        fmt::arg("port", sandbox.slurmctld_port())),
            "\n");
  if (sandbox.with_davit) lines.emplace_back("JobSubmitPlugins=lua");
  if (sandbox.with_accounting)
    std::ranges::copy(accounting_settings(sandbox), std::back_inserter(lines));
  const std::string cards = sandbox.cards > 0 ? fmt::format(",fpga:sim:{}", sandbox.cards) : "";
  for (int node = 1; node <= sandbox.nodes; ++node) {
    lines.push_back(
        fmt::format("NodeName=n{} NodeAddr=127.0.0.1 Port={} CPUs=8 Gres=gpu:1{} Features={}", node,
                    sandbox.slurmd_port(node), cards, node % 2 == 1 ? "odd" : "even"));
  }
  for (const std::string& change : changes) {
    const std::string key = change.substr(0, change.find('=') + 1);
    if (!key.ends_with("Name=")) {
      std::erase_if(lines, [&](const std::string& line) { return line.starts_with(key); });
    }
    if (change != key) lines.push_back(change);
  }
  return join(lines, "\n") + "\n";
}

std::string gres_conf(const Sandbox& sandbox) {
  std::string text = fmt::format("NodeName={} Name=gpu File={}\n", node_range(sandbox), kGpuDevice);
  if (sandbox.cards == 0) return text;
  return text + fmt::format("NodeName={} Name=fpga Type=sim Count={} Flags=CountOnly\n",
                            node_range(sandbox), sandbox.cards);
}

std::string plugstack_conf(const Sandbox& sandbox) {
  std::string text = fmt::format("required {} {}\n", sandbox.library("davit-sim-spank.so").native(),
                                 join(card_environment(sandbox), " "));
  if (!sandbox.with_davit) return text;
  return text + fmt::format("required {} run_dir={} agent_patience=10s\n",
                            sandbox.library("spank_davit.so").native(),
                            sandbox.run("davit").native());
}

std::string job_submit_lua(const Sandbox& sandbox, const Layout& layout) {
  return fmt::format(R"(local davit = dofile("{}")
davit.snapshot = "{}/manager/snapshot"

function slurm_job_submit(job_desc, part_list, submit_uid)
  return davit.submit(job_desc, part_list)
end

function slurm_job_modify(job_desc, job_rec, part_list, modify_uid)
  return davit.modify(job_desc, job_rec)
end
)",
                     layout.data_file("davit.lua").native(), sandbox.dir.native());
}

std::string tls_table(std::string_view credential) {
  return fmt::format("\n[tls]\nca = \"../pki/ca.pem\"\ncredential = \"../pki/{}.pem\"\n",
                     credential);
}

std::string quoted_address(int port) { return fmt::format("\"127.0.0.1:{}\"", port); }

std::string manager_addresses(const Sandbox& sandbox) {
  return fmt::format("[{}, {}]", quoted_address(sandbox.manager_port()),
                     quoted_address(sandbox.second_manager_port()));
}

// The intervals here and for the agents are far shorter than the defaults, so that nobody waits.
std::string manager_toml(const Sandbox& sandbox) {
  return fmt::format(R"(listen = {}
state_dir = "../manager"
slurm_conf = "slurm.conf"
node_poll_interval = "250ms"
job_poll_interval = "2s"
{}
[[shell]]
name = "davit_sim_base_1"

[[shell]]
name = "davit_sim_dsp_1"

[[zone]]
name = "default"
auto_flash = true
shell_min_stay = "1s"

[[qos.class]]
name = "default"
sl = 0

[[qos.class]]
name = "latency"
sl = 1

[[qos.class]]
name = "bulk"
sl = 2
)",
                     quoted_address(sandbox.manager_port()), tls_table("manager"));
}

std::string agent_toml(const Sandbox& sandbox, const std::string& node, Duration load_time) {
  return fmt::format(R"(manager = {}
state_dir = "../{}/state"
run_dir = "../run/davit"
slurm_conf = "slurm.conf"
heartbeat = "1s"
sync_interval = "20s"
fetch_patience = "10s"
{}
[cards]
reference_images = ["{}/firmware/verify*.xclbin"]
xbmgmt = "{}"
load_timeout = "{}"
poll_interval = "500ms"
recheck_interval = "2s"
scrub_delay = "2m"
)",
                     manager_addresses(sandbox), node, tls_table("agent-" + node),
                     sandbox.dir.native(), sandbox.library("xbmgmt").native(),
                     format_duration(load_time + 5s));
}

std::string client_toml(const Sandbox& sandbox) {
  return fmt::format("manager = {}\nrun_dir = \"../run/davit\"\n", manager_addresses(sandbox));
}

std::string hosts_file(const Sandbox& sandbox) {
  return fmt::format("127.0.0.1 localhost\n127.0.0.1 {}\n127.0.0.1 {}\n{}", kHeadHost,
                     join(sandbox.node_names(), "\n127.0.0.1 "),
                     read_file("/etc/hosts").value_or(""));
}

std::string env_file(const Sandbox& sandbox) {
  return fmt::format(R"(export SLURM_CONF={0}/etc/slurm.conf
export DAVIT_CONFIG={0}/etc/client.toml
export PATH="{0}/bin:$PATH"
)",
                     sandbox.dir.native());
}

}  // namespace

Strings card_environment(const Sandbox& sandbox) {
  return {fmt::format("LD_PRELOAD={}:{}", sandbox.library("davit-sim-card.so").native(),
                      sandbox.library("davit-sim-loopback.so").native()),
          "XILINX_XRT=" + (sandbox.dir / "xrt").native(), "OMPI_MCA_btl_tcp_if_include=lo",
          "OMPI_MCA_oob_tcp_if_include=lo", "UCX_NET_DEVICES=lo"};
}

Strings node_environment(const Sandbox& sandbox, const std::string& node) {
  constexpr std::string_view kPreload = "LD_PRELOAD=";
  Strings environment = card_environment(sandbox);
  for (const auto& part : sandbox.parts) {
    for (const std::string& entry : part->environment(sandbox, node)) {
      if (entry.starts_with(kPreload)) {
        environment[0] += ":" + entry.substr(kPreload.size());
      } else {
        environment.push_back(entry);
      }
    }
  }
  return environment;
}

Result<> swap_manager_address(const Sandbox& sandbox) {
  const Path file = sandbox.etc("manager.toml");
  std::string text = TRY(read_file(file));
  const std::string first = "listen = " + quoted_address(sandbox.manager_port());
  const std::string second = "listen = " + quoted_address(sandbox.second_manager_port());
  for (const auto& [from, to] : {std::pair(first, second), std::pair(second, first)}) {
    const std::size_t place = text.find(from);
    if (place != std::string::npos) return replace_file(file, text.replace(place, from.size(), to));
  }
  return fail("{} has neither {} nor {}", file.native(), first, second);
}

Result<> write_config_files(const Sandbox& sandbox, const Layout& layout, const Tuning& tuning) {
  ConfigFiles files{
      {"slurm.conf", slurm_conf(sandbox, tuning.slurm_conf)},
      {"gres.conf", gres_conf(sandbox)},
      {"cgroup.conf",
       fmt::format("CgroupPlugin=cgroup/v{}\nConstrainDevices=yes\nIgnoreSystemd=yes\n",
                   sandbox.cgroup_version)},
      {"plugstack.conf", plugstack_conf(sandbox)},
      {"job_submit.lua", job_submit_lua(sandbox, layout)},
      {"hosts", hosts_file(sandbox)},
      {"manager.toml", manager_toml(sandbox)},
      {"client.toml", client_toml(sandbox) + tls_table("admin")},
      {"agent-login.toml",
       client_toml(sandbox) + "node = \"login\"\nrelay_only = true\n" + tls_table("agent-login")}};
  for (const std::string& node : sandbox.node_names()) {
    files.emplace("agent-" + node + ".toml", agent_toml(sandbox, node, tuning.load_time));
  }
  for (const auto& part : sandbox.parts) TRY(part->populate(sandbox, layout, files));
  for (const auto& [name, text] : files) TRY(replace_file(sandbox.etc(name), text));
  return replace_file(sandbox.dir / "env", env_file(sandbox));
}

}  // namespace davit::sim
