// The commands that show the catalog.

#include "cli/commands/commands.h"
#include "cli/commands/shared_options.h"
#include "cli/commands/views.h"
#include "common/hostlist.h"
#include "fpga/shell.h"
#include "rpc/wire.h"

namespace davit::cli {
namespace {

struct Reach {
  Strings nodes;  // That can run it.
  int cards = 0;  // In service.
  int loaded = 0;
  bool has_shell = false;  // Some card has, or can get, a shell for it.
};

bool is_obtainable(const v1::Firmware& firmware) {
  return !firmware.retired() && firmware.access() != v1::ACCESS_DENIED;
}

std::string state_of(const v1::Firmware& firmware) {
  return firmware.current()   ? "current"
         : firmware.retired() ? "retired"
         : firmware.staged()  ? "staged"
                              : "old";
}

// All that sets it apart from a sound, public version.
Strings marks_of(const v1::Firmware& firmware) {
  Strings marks;
  if (!rpc::from_wire(firmware.limits()).open()) {
    marks.emplace_back(firmware.access() == v1::ACCESS_DENIED       ? "private: not for you"
                       : firmware.access() == v1::ACCESS_BY_ACCOUNT ? "private: by account"
                                                                    : "private");
  }
  if (firmware.staged() || firmware.retired()) marks.push_back(state_of(firmware));
  if (std::ranges::count(firmware.images(), v1::TRIAL_FAILED, &v1::Image::trial) > 0)
    marks.emplace_back("failed to load");
  if (!firmware.lost().empty()) marks.emplace_back("damaged");
  return marks;
}

std::string with_marks(const std::string& text, const Strings& marks) {
  return marks.empty() ? text
                       : fmt::format("{}{}[{}]", text, text.empty() ? "" : " ", join(marks, ", "));
}

Reach reach_of(const v1::Firmware& firmware, const v1::GetClusterResponse& cluster) {
  Reach reach{.has_shell = firmware.has_shell()};
  for (const v1::Node& node : cluster.nodes()) {
    const int before = reach.cards;
    for (const v1::Card& card : node.cards()) {
      const fpga::Shell shell{card.shell(), to_strings(card.interface_uuids())};
      const auto runs = [&](const v1::Image& image) {
        return shell.runs({image.platform(), image.interface_uuid()});
      };
      const bool suits = std::ranges::any_of(firmware.images(), runs);
      const bool in_service =
          node_state(node) == "up" && card.state() != "faulty" && card.state() != "drained";
      reach.has_shell = reach.has_shell || suits;
      if (suits && in_service && is_obtainable(firmware)) ++reach.cards;
      if (rpc::from_wire(card.firmware()) == rpc::from_wire(firmware.id())) ++reach.loaded;
    }
    if (reach.cards > before) reach.nodes.push_back(node.name());
  }
  return reach;
}

std::string reach_text(const Reach& reach) {
  if (!reach.has_shell) return "no card: none has a shell for it";
  if (reach.cards == 0) return "no card now: none in service has a shell for it";
  return fmt::format("{} of {}, loaded on {}", counted(reach.cards, "card"),
                     compress_hostlist(reach.nodes), reach.loaded);
}

void print_catalog_json(const v1::GetClusterResponse& cluster) {
  Json json = Json::array();
  for (const v1::Firmware& firmware : cluster.catalog()) {
    const Reach reach = reach_of(firmware, cluster);
    json.push_back(firmware_json(firmware));
    json.back().update({{"nodes", reach.nodes}, {"cards", reach.cards}, {"loaded", reach.loaded}});
  }
  print_json(json);
}

std::string module_names(const v1::Firmware& firmware) {
  Strings names;
  for (const v1::Module& module : firmware.contents().modules()) names.push_back(module.name());
  return join(names, ",");
}

void print_contents(const Contents& contents) {
  Strings slots;
  Strings modules;
  Strings files;
  for (const auto& [size, count] : contents.slots)
    slots.push_back(fmt::format("{} {}", count, size));
  for (const Module& module : contents.modules) {
    modules.push_back(module.name +
                      (module.size == kFixed ? "" : fmt::format(" ({})", module.size)));
  }
  for (const auto& [name, digest] : contents.files) files.push_back(name);
  print_field("slots", join(slots, ", "));
  print_field("modules", join(modules, ", "));
  print_field("files", join(files, ", "));
}

Result<> keep_only(v1::GetClusterResponse& cluster, const FirmwareId& id) {
  Strings names;
  Strings versions;
  google::protobuf::RepeatedPtrField<v1::Firmware> kept;
  for (const v1::Firmware& firmware : cluster.catalog()) {
    const FirmwareId listed = rpc::from_wire(firmware.id());
    names.push_back(listed.name);
    if (listed.name != id.name) continue;
    versions.push_back(listed.version);
    if (id.version.empty() || listed == id) *kept.Add() = firmware;
  }
  if (kept.empty()) return unknown_firmware(id, names, versions);
  cluster.mutable_catalog()->Swap(&kept);
  return {};
}

struct ListFirmware {
  bool list_modules = false;

  void declare(const CommandSpec& command) {
    command.flag("-m,--modules", list_modules, "Show modules in place of descriptions");
  }

  Result<> run(const Arguments& arguments) const {
    const v1::GetClusterResponse cluster = TRY(query_cluster(arguments));
    Table table({"FIRMWARE", "VERSION", "CARDS", "LOADED", "NODELIST",
                 list_modules ? "MODULES" : "DESCRIPTION"});
    for (const v1::Firmware& firmware : cluster.catalog()) {
      const Reach reach = reach_of(firmware, cluster);
      table.add({firmware.id().name(), firmware.id().version() + (firmware.current() ? "*" : ""),
                 cluster.nodes_hidden() ? "" : std::to_string(reach.cards),
                 cluster.nodes_hidden() ? "" : std::to_string(reach.loaded),
                 compress_hostlist(reach.nodes),
                 with_marks(list_modules ? module_names(firmware) : firmware.description(),
                            marks_of(firmware))});
    }
    arguments.json ? print_catalog_json(cluster) : table.print(arguments);
    return {};
  }
};

struct ShowFirmware {
  std::string wanted;

  void declare(const CommandSpec& command) { take_firmware(command, wanted); }

  Result<> run(const Arguments& arguments) const {
    const FirmwareId id = TRY(FirmwareId::parse(wanted));
    v1::GetClusterResponse cluster = TRY(query_cluster(arguments));
    TRY(keep_only(cluster, id));
    if (arguments.json) {
      print_catalog_json(cluster);
      return {};
    }
    for (const v1::Firmware& firmware : cluster.catalog()) {
      const Reach reach = reach_of(firmware, cluster);
      const std::string title =
          rpc::from_wire(firmware.id()).text() + (firmware.current() ? " (current)" : "");
      fmt::print("{}\n", with_marks(title, marks_of(firmware)));
      print_field("about", firmware.description());
      print_field("added", fmt::format("{} by {}", format_time(from_unix_ms(firmware.added_at())),
                                       firmware.added_by()));
      if (is_obtainable(firmware) && !cluster.nodes_hidden())
        print_field("runs on", reach_text(reach));
      print_field("state", firmware.stateless() ? "none on the chip between kernel runs" : "");
      print_field("only for", rpc::from_wire(firmware.limits()).text());
      print_contents(rpc::from_wire(firmware.contents()));
      for (const v1::Image& image : firmware.images()) {
        print_field("platform", image.platform());
        print_field("  uuid", image.uuid());
        print_field("  kernels", join(to_strings(image.kernels()), ", "));
        print_field("  size", format_bytes(image.size()));
        print_field("  sha256", image.digest());
      }
    }
    return {};
  }
};

struct FindFirmware {
  std::string wanted;
  std::string modules;

  void declare(const CommandSpec& command) { take_job_firmware(command, wanted, modules); }

  Result<> run(const Arguments& arguments) const {
    v1::GetClusterResponse cluster = TRY(query_cluster(arguments));
    const FirmwareId named = FirmwareId::parse(wanted).value_or(FirmwareId());
    if (!named.name.empty()) TRY(keep_only(cluster, named));
    std::multimap<int, std::string, std::greater<>> by_loaded;
    for (const v1::Firmware& firmware : cluster.catalog()) {
      const Reach reach = reach_of(firmware, cluster);
      if ((firmware.current() || !named.version.empty()) && reach.has_shell &&
          is_obtainable(firmware) &&
          rpc::from_wire(firmware.contents()).can_hold(split(modules, ","))) {
        by_loaded.emplace(reach.loaded, rpc::from_wire(firmware.id()).text());
      }
    }
    Strings ids;
    for (const auto& [loaded, id] : by_loaded) ids.push_back(id);
    if (ids.empty())
      return fail(
          "no such firmware is both open to you and for a shell that a card has; see: davit fw "
          "list");
    arguments.json ? print_json(ids) : fmt::print("{}\n", join(ids, "\n"));
    return {};
  }
};

}  // namespace

Json firmware_json(const v1::Firmware& firmware) {
  Json images = Json::array();
  for (const v1::Image& image : firmware.images()) {
    images.push_back({{"digest", image.digest()},
                      {"size", image.size()},
                      {"uuid", image.uuid()},
                      {"platform", image.platform()},
                      {"kernels", to_strings(image.kernels())}});
  }
  const Contents contents = rpc::from_wire(firmware.contents());
  Json modules = Json::array();
  for (const Module& module : contents.modules)
    modules.push_back({{"name", module.name}, {"size", module.size}});
  return {{"name", firmware.id().name()},
          {"version", firmware.id().version()},
          {"current", firmware.current()},
          {"state", state_of(firmware)},
          {"stateless", firmware.stateless()},
          {"private", !rpc::from_wire(firmware.limits()).open()},
          {"access", firmware.access() == v1::ACCESS_DENIED       ? "denied"
                     : firmware.access() == v1::ACCESS_BY_ACCOUNT ? "account"
                                                                  : "granted"},
          {"description", firmware.description()},
          {"added_by", firmware.added_by()},
          {"added_at", firmware.added_at() / 1000},
          {"images", images},
          {"slots", contents.slots},
          {"modules", modules},
          {"files", contents.files},
          {"accounts", to_strings(firmware.limits().accounts())},
          {"groups", to_strings(firmware.limits().groups())}};
}

void add_firmware_commands(const CommandSpec& fw) {
  add_command<ListFirmware>(fw, "list", "List the catalog");
  add_command<ShowFirmware>(fw, "show", "Show a firmware's versions and images");
  add_command<FindFirmware>(fw, "find", "Print the firmwares that would serve a job");
}

}  // namespace davit::cli
