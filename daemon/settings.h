#pragma once

#include "daemon/fpga/zones.h"
#include "rpc/settings.h"

namespace davit::manager {

struct ServiceClass {
  std::string name;
  int service_level = 0;
};

// What only a restart can change.
struct FixedSettings {
  std::string listen = fmt::format("[::]:{}", rpc::kDefaultPort);
  Path state_dir = "/var/lib/davit";
  Path snapshot;  // By default, "snapshot" in the state folder.
  Path slurm_conf;
  Path batch_script;
  std::string metrics_listen;
  rpc::TlsFiles tls{.credential = "/etc/davit/manager.pem"};
  bool operator==(const FixedSettings&) const = default;
};

struct HistorySettings {
  int events = 200000;
  Duration usage = 24h * 1830;
};

struct Settings {
  FixedSettings fixed;
  log::Level log_level = log::Level::info;
  Duration node_poll_interval = 1s;
  Duration job_poll_interval = 30s;
  std::vector<ServiceClass> classes;
  Zones zones;
  HistorySettings history;
};

Result<Settings> load_settings(
    const Path& file, const std::function<void(ConfigTable&)>& read_more = [](ConfigTable&) {});

}  // namespace davit::manager
