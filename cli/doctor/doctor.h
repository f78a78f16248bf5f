// What the checks of `davit doctor` share. A check reads, and changes nothing.
#pragma once

#include <functional>

#include "cli/framework/arguments.h"
#include "cli/slurm/config_edits.h"
#include "common/ipc/agent_methods.h"
#include "fpga/jtag/xvc.h"
#include "rpc/settings.h"

namespace davit::cli::doctor {

// A fault is this host's own, and makes the exit status 1. Whatever a health check would find on
// every node at once, such as a manager that is down, is a warning there.
enum class Level { ok, warning, fault };

struct Finding {
  Level level = Level::ok;
  std::string message;
  std::string fix;
};
using Findings = std::vector<Finding>;

// What the doctor needs of a daemon's file. The daemon itself judges the whole.
struct DaemonFile {
  Path path;
  rpc::TlsFiles tls;
  bool exists = false;
  bool uses_slurm = true;
  Path slurm_conf;
};

struct AgentFile : DaemonFile {
  std::string node;
  bool relay_only = false;
  bool fabric_only = false;
  bool observe = false;
  bool alone = false;
  Path run_dir = kDefaultRunDir;
  Strings reference_images;
  std::vector<fpga::XvcAddress> xvc_servers;
  Path opensm_conf;  // Empty unless the file sets it.
};

struct ManagerFile : DaemonFile {
  Path snapshot;
};

struct Host {
  Arguments arguments;
  Instant deadline;
  std::string name;

  bool is_controller = false;
  bool is_manager = false;
  bool is_compute = false;
  bool is_login = false;  // Or any other host with an agent and without jobs.
  bool is_admin = false;

  AgentFile agent;
  ManagerFile manager;
  DaemonFile client;
  Result<local::AgentDescription> running;
  Result<SlurmFiles> slurm;

  bool uses_slurm() const { return agent.uses_slurm && manager.uses_slurm; }
  // For what keeps Davit from working here. An observer's jobs do not depend on it yet.
  Level if_relied_on() const { return agent.observe ? Level::warning : Level::fault; }
  // For what is wrong in the files that all hosts share.
  Level if_head() const {
    return (is_controller || is_manager) && !is_compute ? Level::fault : Level::warning;
  }
};

Host survey_host(const Arguments& arguments, Instant deadline);

// One that does not concern the host finds nothing.
using Check = Findings (*)(const Host&);
using Checks = std::vector<std::pair<const char*, Check>>;

Findings check_certificates(const Host& host);
Findings check_agent(const Host& host);
Findings check_manager(const Host& host);
Findings check_slurm_conf(const Host& host);
Findings check_slurmctld(const Host& host);
Findings check_job_submit(const Host& host);
Findings check_gres(const Host& host);
Findings check_plugin(const Host& host);
Findings check_cgroups(const Host& host);
Findings check_xrt(const Host& host);
Findings check_unclaimed_fpgas(const Host& host);
Findings check_cards(const Host& host);
Findings check_xvc(const Host& host);
Findings check_opensm(const Host& host);
Findings check_criu(const Host& host);

// `findings`, or else one that says `all_is_well`.
Findings or_ok(Findings findings, std::string all_is_well);

inline constexpr const char* kApplyPatch =
    "apply what `davit slurm-config --patch` prints, and restart Slurm's daemons";

}  // namespace davit::cli::doctor
