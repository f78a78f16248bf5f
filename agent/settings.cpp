#include "agent/settings.h"
#include "fpga/jtag/xvc_firewall.h"

namespace davit::agent {
namespace {

void read_cards(ConfigTable table, CardSettings& cards) {
  std::optional<Strings> allow;
  table.read("allow", allow);
  if (allow) {
    auto& addresses = cards.allow.emplace();
    for (const std::string& text : *allow) {
      table.check("allow", fpga::PciAddress::parse(text).map(
                               [&](const auto& address) { addresses.push_back(address); }));
    }
  }
  table.read("reference_images", cards.reference_images);
  table.read("wipe_images", cards.wipe_images);
  table.read("unwiped", cards.unwiped);
  table.read("load_timeout", cards.load_timeout);
  table.read("poll_interval", cards.poll_interval);
  table.read("recheck_interval", cards.recheck_interval);
  table.read("scrub_delay", cards.scrub_delay);
  table.read("flash_timeout", cards.flash_timeout);
  table.read("max_celsius", cards.max_celsius, 20, 200);
  table.read("flap_limit", cards.flap_limit, 1, 1000);
  table.read("flap_window", cards.flap_window);
}

}  // namespace

Result<Settings> load_settings(const Path& file,
                               const std::function<void(ConfigTable&)>& read_more) {
  Settings settings;
  TRY(ConfigTable::load(file, [&](ConfigTable& root) {
    FixedSettings& fixed = settings.fixed;
    root.read("node", fixed.node);
    root.check("node", check_name("node name", fixed.node));
    root.read("firmware_dir", fixed.firmware_dir);
    if (!fixed.alone()) root.require("manager");
    rpc::read_addresses(root, "manager", fixed.manager);
    root.read("relay_only", fixed.relay_only);
    root.read("observe", fixed.observe);
    root.read("batch_script", fixed.batch_script);
    if (fixed.alone() &&
        (!fixed.manager.empty() || fixed.relay_only || !fixed.batch_script.empty())) {
      root.check("firmware_dir",
                 fail("this is for a host without manager, relay_only and batch_script"));
    }
    root.read("fabric_only", fixed.fabric_only);
    if (fixed.fabric_only && (fixed.alone() || fixed.relay_only || !fixed.batch_script.empty())) {
      root.check("fabric_only",
                 fail("this is for a host without firmware_dir, relay_only and batch_script"));
    }
    root.read("state_dir", fixed.state_dir);
    root.read("run_dir", fixed.run_dir);
    root.read("slurm_conf", fixed.slurm_conf);
    root.read("cache_mib", fixed.cache_mib, 1, 1 << 24);
    rpc::read_tls(root, fixed.tls);
    rpc::read_metrics_address(root, rpc::kAgentMetricsPort, fixed.metrics_listen);
    root.read("log_level", settings.log_level);
    root.read("heartbeat", settings.heartbeat);
    root.read("sync_interval", settings.sync_interval);
    root.read("fetch_patience", settings.fetch_patience);
    read_cards(root.table("cards"), settings.cards);
    if (fixed.fabric_only) settings.cards.allow.emplace();
    constexpr const char* kAmdsXbmgmt = "/opt/xilinx/xrt/bin/xbmgmt";
    fixed.xbmgmt = path_exists(kAmdsXbmgmt) ? kAmdsXbmgmt : "xbmgmt";
    root.table("cards").read("xbmgmt", fixed.xbmgmt);
    fpga::read_drivers(root.table("drivers"), fixed.drivers);
    settings.xvc_servers = fpga::read_xvc_servers(root);
    read_more(root);
  }));
  return settings;
}

}  // namespace davit::agent
