#pragma once

#include "common/model/launch_files.h"
#include "common/os/layout.h"
#include "fpga/drivers/settings.h"
#include "rpc/settings.h"

namespace davit::agent {

struct CardSettings {
  std::optional<std::vector<fpga::PciAddress>> allow;  // Without it, every card.
  // Xilinx's shell packages bring a self-test image.
  Strings reference_images{"/opt/xilinx/firmware/*/*/*/test/verify.xclbin",
                           "/opt/xilinx/xsa/*/test/verify.xclbin"};
  // Among their other test images are some that reach every bank, and the pool of host memory.
  Strings wipe_images{"/opt/xilinx/firmware/*/*/*/test/*.xclbin",
                      "/opt/xilinx/xsa/*/test/*.xclbin"};
  Strings unwiped;  // The banks that may pass between users as they are, or "*".
  Duration load_timeout = 2min;
  Duration poll_interval = 10s;
  Duration recheck_interval = 5min;
  Duration scrub_delay = 5min;
  Duration flash_timeout = 30min;
  int max_celsius = 95;
  int flap_limit = 3;
  Duration flap_window = 1h;
};

// What only a restart can change.
struct FixedSettings {
  std::string node = short_host_name();
  Strings manager;  // Where it may run.
  bool relay_only = false;
  bool observe = false;
  bool fabric_only = false;  // A subnet manager's host that the batch system does not know.
  Path state_dir = "/var/lib/davit-agent";
  Path run_dir = kDefaultRunDir;
  Path slurm_conf;
  int cache_mib = 8192;
  rpc::TlsFiles tls{.credential = "/etc/davit/agent.pem"};
  Path batch_script;
  Path firmware_dir;  // Set on a host that has neither a manager nor a batch system.
  std::string xbmgmt;
  fpga::DriverSettings drivers;
  std::string metrics_listen;
  bool operator==(const FixedSettings&) const = default;
  bool alone() const { return !firmware_dir.empty(); }
};

struct Settings {
  FixedSettings fixed;
  log::Level log_level = log::Level::info;
  Duration heartbeat = 10s;
  Duration sync_interval = 5min;
  Duration fetch_patience = 1min;
  CardSettings cards;
  std::vector<fpga::XvcAddress> xvc_servers;
};

Result<Settings> load_settings(
    const Path& file, const std::function<void(ConfigTable&)>& read_more = [](ConfigTable&) {});

}  // namespace davit::agent
