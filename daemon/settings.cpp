#include "daemon/settings.h"

#include "common/model/names.h"

namespace davit::manager {
namespace {

void read_class(ConfigTable& table, std::vector<ServiceClass>& classes) {
  ServiceClass added{.service_level = -1};
  const bool named = table.require("name");
  table.require("sl");
  table.read("name", added.name);
  table.read("sl", added.service_level, 0, 15);
  if (!named) return;
  table.check("name", check_name("class name", added.name));
  if (parse_integer<std::uint64_t>(added.name)) {
    table.check("name", fail("must not be a number, which --ib-sl would take for an SL"));
  }
  for (const ServiceClass& other : classes) {
    if (other.name == added.name) table.check("name", fail("another class has this name"));
    if (other.service_level == added.service_level && added.service_level >= 0) {
      table.check("sl", fail(R"(class "{}" has this SL)", other.name));
    }
  }
  classes.push_back(added);
}

}  // namespace

Result<Settings> load_settings(const Path& file,
                               const std::function<void(ConfigTable&)>& read_more) {
  Settings settings;
  FixedSettings& fixed = settings.fixed;
  TRY(ConfigTable::load(file, [&](ConfigTable& root) {
    rpc::read_address(root, "listen", fixed.listen);
    root.read("state_dir", fixed.state_dir);
    root.read("snapshot", fixed.snapshot);
    root.read("slurm_conf", fixed.slurm_conf);
    root.read("batch_script", fixed.batch_script);
    read_zones(root, settings.zones);
    if (!fixed.batch_script.empty() &&
        std::ranges::any_of(settings.zones.list, &Zone::auto_flash)) {
      root.check("batch_script", fail("auto_flash needs Slurm, to reboot nodes"));
    }
    rpc::read_tls(root, fixed.tls);
    rpc::read_metrics_address(root, rpc::kManagerMetricsPort, fixed.metrics_listen);
    root.table("history").read("events", settings.history.events, 10, 10'000'000);
    root.table("history").read("usage", settings.history.usage);
    root.read("log_level", settings.log_level);
    root.read("node_poll_interval", settings.node_poll_interval);
    root.read("job_poll_interval", settings.job_poll_interval);
    for (ConfigTable& table : root.table("qos").tables("class"))
      read_class(table, settings.classes);
    read_more(root);
  }));
  if (fixed.snapshot.empty()) fixed.snapshot = fixed.state_dir / "snapshot";
  return settings;
}

}  // namespace davit::manager
