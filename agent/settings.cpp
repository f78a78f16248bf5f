#include "agent/settings.h"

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
  table.read("load_timeout", cards.load_timeout);
  table.read("poll_interval", cards.poll_interval);
  table.read("recheck_interval", cards.recheck_interval);
  table.read("scrub_delay", cards.scrub_delay);
}

}  // namespace

Result<Settings> load_settings(const Path& file,
                               const std::function<void(ConfigTable&)>& read_more) {
  Settings settings;
  TRY(ConfigTable::load(file, [&](ConfigTable& root) {
    FixedSettings& fixed = settings.fixed;
    root.read("node", fixed.node);
    root.check("node", check_name("node name", fixed.node));
    root.require("manager");
    rpc::read_address(root, "manager", fixed.manager);
    root.read("relay_only", fixed.relay_only);
    root.read("state_dir", fixed.state_dir);
    root.read("run_dir", fixed.run_dir);
    root.read("slurm_conf", fixed.slurm_conf);
    root.read("cache_mib", fixed.cache_mib, 1, 1 << 24);
    rpc::read_tls(root, fixed.tls);
    root.read("log_level", settings.log_level);
    root.read("heartbeat", settings.heartbeat);
    root.read("sync_interval", settings.sync_interval);
    root.read("fetch_patience", settings.fetch_patience);
    read_cards(root.table("cards"), settings.cards);
    read_more(root);
  }));
  return settings;
}

}  // namespace davit::agent
