#include "sim/sandbox/cards.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "sim/card/layout.h"
#include "sim/image_builder.h"

namespace davit::sim {
namespace {

constexpr const char* kNormalCelsius = "47\n";
constexpr const char* kHotCelsius = "104\n";

// Device numbers are the kernel's, not a namespace's, so they differ across nodes and sandboxes.
unsigned minor_of(const Sandbox& sandbox, int node, int index) {
  return (sandbox.slot * 2048) + (node * 16) + index;
}

struct CardPlace {
  CardPlace(const Sandbox& sandbox, const std::string& node, int index)
      : minor_number(minor_of(sandbox, sandbox.node_number(node).value_or(0), index)),
        bdf(fmt::format("0000:{:02x}:00.1", 0x3b + (index * 0x10))),
        render_node(fmt::format("renderD{}", 128 + index)),
        state(pci_tree(sandbox, node) / "simulated" / std::to_string(minor_number)),
        attributes(state / "attributes"),
        device_link(pci_tree(sandbox, node) / "devices" / bdf),
        driver_link(pci_tree(sandbox, node) / "drivers/xocl" / bdf),
        management(device_link.parent_path() / (bdf.substr(0, bdf.size() - 1) + "0")),
        management_node(fmt::format("xclmgmt{}", (0x3b + (index * 0x10)) << 8)) {}

  unsigned minor_number;
  std::string bdf;
  std::string render_node;
  Path state;
  Path attributes;
  Path device_link;
  Path driver_link;
  Path management;
  std::string management_node;
};

Result<> make_link(const Path& target, const Path& link) {
  TRY(make_folder(link.parent_path()));
  if (::symlink(target.c_str(), link.c_str()) == 0 || errno == EEXIST) return {};
  return fail_errno("cannot create {}", link.native());
}

Result<> make_device(const Path& path, dev_t number) {
  TRY(make_folder(path.parent_path()));
  if (path_exists(path)) return {};
  if (::mknod(path.c_str(), S_IFCHR, number) == 0 && ::chmod(path.c_str(), 0666) == 0) return {};
  return fail_errno("cannot create {}", path.native());
}

Result<> make_card_device(const CardPlace& card, const Path& dev) {
  TRY(make_device(dev / card.management_node, makedev(kManagementMajor, card.minor_number)));
  return make_device(dev / "dri" / card.render_node, makedev(kCardMajor, card.minor_number));
}

Result<> plug_in(const CardPlace& card) {
  TRY(make_link(fmt::format("../simulated/{}/attributes", card.minor_number), card.device_link));
  return make_link("../../devices/" + card.bdf, card.driver_link);
}

// The simulated driver runs inside users' processes, so they must be able to write all this.
Result<> write_open_files(const Path& folder,
                          std::initializer_list<std::pair<std::string, std::string>> files) {
  for (const auto& [name, content] : files) {
    TRY(make_folder((folder / name).parent_path()));
    TRY(replace_file(folder / name, content, 0666));
  }
  return {};
}

Result<> create_card(const CardPlace& card, Duration load_time) {
  TRY(write_open_files(
      card.attributes,
      {{"vendor", "0x10ee\n"},
       {"device", "0x5005\n"},
       {"user_pf", ""},
       {"ready", "0x1\n"},
       {"dev_offline", "0\n"},
       {"userbar", "0\n"},
       {"resource", "0x00000000f0000000 0x00000000f00fffff 0x0000000000040200\n"},
       {"xclbinuuid", std::string(kNoUuid) + "\n"},
       {"interface_uuids", ""},
       {"kds_numcdmas", "0\n"},
       {"kds_custat_raw", ""},
       {"kds_scustat_raw", ""},
       {"drm/" + card.render_node + "/dev", fmt::format("{}:{}\n", kCardMajor, card.minor_number)},
       {"rom.u.0/VBNV", std::string(kStartingShell.name) + "\n"},
       {"rom.u.0/timestamp", fmt::format("{}\n", kStartingShell.timestamp)},
       {"icap.u.0/mem_topology", ""},
       {kFirewallLatch, "0\n"},
       {"xmc.u.0/xmc_fpga_temp", kNormalCelsius},
       {"xmc.u.0/xmc_power", "23500000\n"}}));
  TRY(write_open_files(card.state, {{card_file::kMemory, ""},
                                    {card_file::kDesign, ""},
                                    {card_file::kFault, "none"},
                                    {card_file::kFlash, std::string(kStartingShell.name)},
                                    {card_file::kLoadMs, std::to_string(load_time.count())},
                                    {card_file::kLocks, ""},
                                    {card_file::kLog, ""}}));
  if (::truncate((card.state / card_file::kMemory).c_str(), kCardMemorySize) != 0) {
    return fail_errno("cannot create a card's memory");
  }
  TRY(make_link("../../devices/" + card.bdf, card.state / card_file::kSysfs));
  TRY(write_open_files(card.management, {{"mgmt_pf", ""}, {kFirewallStatus, "0\n"}}));
  TRY(make_link(fmt::format("../../simulated/{}", card.minor_number), card.management / "card"));
  TRY(make_link("../../devices" / card.management.filename(), card.state / card_file::kManagement));
  return plug_in(card);
}

}  // namespace

Path pci_tree(const Sandbox& sandbox, const std::string& node) {
  return sandbox.node_dir(node) / "pci";
}

Result<> create_cards(const Sandbox& sandbox, const std::string& node, Duration load_time) {
  TRY(write_open_files(pci_tree(sandbox, node), {{"module/version", "2.13.0,\n"}}));
  TRY(make_link("../../module", pci_tree(sandbox, node) / "drivers/xocl/module"));
  for (int index = 0; index < sandbox.cards; ++index) {
    const CardPlace card(sandbox, node, index);
    TRY(create_card(card, load_time));
    TRY(make_link(card.state, sandbox.node_dir(node) / fmt::format("card{}", index)));
  }
  return {};
}

Result<> create_device_files(const Sandbox& sandbox, const std::string& node, const Path& dev) {
  for (int index = 0; index < sandbox.cards; ++index) {
    TRY(make_card_device({sandbox, node, index}, dev));
  }
  const int number = TRY(sandbox.node_number(node));
  return make_device(dev / Path(kGpuDevice).filename(),
                     makedev(kGpuMajor, minor_of(sandbox, number, 0)));
}

Result<> power_cycle_cards(const Sandbox& sandbox, const std::string& node) {
  for (int index = 0; index < sandbox.cards; ++index) {
    const CardPlace card(sandbox, node, index);
    const bool other = TRY(read_file(card.state / card_file::kFlash)) == kOtherShell.name;
    const SimulatedShell& shell = other ? kOtherShell : kStartingShell;
    TRY(write_open_files(card.attributes,
                         {{"rom.u.0/VBNV", fmt::format("{}\n", shell.name)},
                          {"rom.u.0/timestamp", fmt::format("{}\n", shell.timestamp)},
                          {"xclbinuuid", fmt::format("{}\n", kNoUuid)},
                          {"kds_custat_raw", ""},
                          {"icap.u.0/mem_topology", ""},
                          {kFirewallLatch, "0\n"}}));
    TRY(write_open_files(card.management, {{kFirewallStatus, "0\n"}}));
    const std::string log = TRY(read_file(card.state / card_file::kLog));
    TRY(write_open_files(card.state,
                         {{card_file::kDesign, ""},
                          {card_file::kLog, fmt::format("{}boot {} - 0\n", log, shell.name)}}));
  }
  return {};
}

Result<> set_load_time(const Sandbox& sandbox, Duration load_time) {
  for (const std::string& node : sandbox.node_names()) {
    for (int index = 0; index < sandbox.cards; ++index) {
      TRY(replace_file(CardPlace(sandbox, node, index).state / card_file::kLoadMs,
                       std::to_string(load_time.count())));
    }
  }
  return {};
}

Result<> set_fault(const Sandbox& sandbox, const std::string& node, int index,
                   const std::string& kind, const Path& dev) {
  if (index < 0 || index >= sandbox.cards) {
    return fail("no card {}; each node has {}, from 0", index, counted(sandbox.cards, "card"));
  }
  const CardPlace card(sandbox, node, index);
  TRY(replace_file(card.state / card_file::kFault, kind));
  TRY(replace_file(card.attributes / "xmc.u.0/xmc_fpga_temp",
                   kind == "overheats" ? kHotCelsius : kNormalCelsius));
  if (kind == "trips") {
    TRY(write_in_place(card.attributes / kFirewallLatch, "4\n"));
    TRY(write_in_place(card.management / kFirewallStatus, "4\n"));
    TRY(replace_file(card.management / kFirewallTime, std::to_string(unix_ms(wall_now()) / 1000)));
  }
  if (kind != "vanishes") {
    TRY(make_card_device(card, dev));
    return plug_in(card);
  }
  for (const Path& path : {card.driver_link, card.device_link, dev / "dri" / card.render_node}) {
    remove_file(path);
  }
  return write_in_place(card.attributes / "xclbinuuid", std::string(kNoUuid) + "\n");
}

}  // namespace davit::sim
