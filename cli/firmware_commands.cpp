#include <unistd.h>

#include "cli/views.h"
#include "common/hostlist.h"
#include "common/sha256.h"
#include "fpga/xclbin.h"
#include "rpc/wire.h"

namespace davit::cli {
namespace {

struct Reach {
  Strings nodes;  // That can run it.
  int cards = 0;
  int loaded = 0;
};

Reach reach_of(const v1::Firmware& firmware, const v1::GetClusterResponse& cluster) {
  Reach reach;
  for (const v1::Node& node : cluster.nodes()) {
    const int before = reach.cards;
    for (const v1::Card& card : node.cards()) {
      const fpga::Shell shell{card.shell(), to_strings(card.interface_uuids())};
      const auto runs = [&](const v1::Image& image) {
        return shell.runs({image.platform(), image.interface_uuid()});
      };
      if (std::ranges::any_of(firmware.images(), runs)) ++reach.cards;
      if (rpc::from_wire(card.firmware()) == rpc::from_wire(firmware.id())) ++reach.loaded;
    }
    if (reach.cards > before) reach.nodes.push_back(node.name());
  }
  return reach;
}

Json firmware_json(const v1::Firmware& firmware) {
  Json images = Json::array();
  for (const v1::Image& image : firmware.images()) {
    images.push_back({{"digest", image.digest()},
                      {"size", image.size()},
                      {"uuid", image.uuid()},
                      {"platform", image.platform()},
                      {"kernels", to_strings(image.kernels())}});
  }
  return {{"name", firmware.id().name()},
          {"version", firmware.id().version()},
          {"current", firmware.current()},
          {"description", firmware.description()},
          {"added_by", firmware.added_by()},
          {"added_at", firmware.added_at() / 1000},
          {"images", images}};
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

Result<> keep_only(v1::GetClusterResponse& cluster, const FirmwareId& id) {
  Strings known;
  google::protobuf::RepeatedPtrField<v1::Firmware> kept;
  for (const v1::Firmware& firmware : cluster.catalog()) {
    const FirmwareId listed = rpc::from_wire(firmware.id());
    known.push_back(id.version.empty() ? listed.name : listed.text());
    if (known.back() == id.text()) *kept.Add() = firmware;
  }
  if (kept.empty()) {
    const std::string hint = did_you_mean(id.text(), known);
    return fail(R"(unknown firmware "{}"{} See: davit fw list)", id.text(),
                hint.empty() ? "." : hint);
  }
  cluster.mutable_catalog()->Swap(&kept);
  return {};
}

Result<v1::Image> upload_with_progress(const Admin& admin, const Path& file, std::uint64_t size) {
  const bool terminal = ::isatty(STDERR_FILENO) != 0;
  const Duration period = terminal ? 200ms : 5s;
  Instant next = now() + period;
  auto image = admin.upload(file, [&](std::uint64_t sent) {
    if (now() < next) return;
    next = now() + period;
    fmt::print(stderr, "{}: {} of {}{}", printable(file.filename().native()), format_bytes(sent),
               format_bytes(size), terminal ? "\x1b[K\r" : "\n");
  });
  if (terminal) fmt::print(stderr, "\x1b[K");
  return about(file.native(), image);
}

Result<fpga::Xclbin> check_image_file(const Path& file) {
  auto image = fpga::read_xclbin(file);
  // The other errors name the file already.
  return !image && image.error().kind == ErrorKind::invalid ? about(file.native(), image) : image;
}

}  // namespace

Result<> add_firmware(const Arguments& arguments) {
  const FirmwareId wanted = TRY(FirmwareId::parse(arguments.firmware));
  const Admin admin = TRY(Admin::connect(arguments));
  // All are checked before any is sent. The manager checks them again.
  std::vector<std::uint64_t> sizes;
  for (const std::string& file : arguments.files) {
    const fpga::Xclbin checked = TRY(check_image_file(file));
    sizes.push_back(checked.size);
  }
  v1::AddFirmwareRequest request;
  *request.mutable_id() = rpc::to_wire(wanted);
  request.set_description(printable(arguments.description));
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const v1::Image image = TRY(upload_with_progress(admin, arguments.files[i], sizes[i]));
    request.add_digests(image.digest());
  }
  const v1::AddFirmwareResponse response = TRY(admin.send(request));
  const std::string id = rpc::from_wire(response.firmware().id()).text();
  Json json = firmware_json(response.firmware());
  json["changed"] = response.changed();
  print_change(arguments, response.changed() ? "added " + id : id + " is in the catalog already",
               json, to_strings(response.warnings()));
  return {};
}

Result<> list_firmware(const Arguments& arguments) {
  const v1::GetClusterResponse cluster = TRY(query_cluster(arguments));
  Table table({"FIRMWARE", "VERSION", "CARDS", "LOADED", "NODELIST", "DESCRIPTION"});
  for (const v1::Firmware& firmware : cluster.catalog()) {
    const Reach reach = reach_of(firmware, cluster);
    table.add({firmware.id().name(), firmware.id().version() + (firmware.current() ? "*" : ""),
               std::to_string(reach.cards), std::to_string(reach.loaded),
               compress_hostlist(reach.nodes), firmware.description()});
  }
  arguments.json ? print_catalog_json(cluster) : table.print(arguments);
  return {};
}

Result<> show_firmware(const Arguments& arguments) {
  const FirmwareId id = TRY(FirmwareId::parse(arguments.firmware));
  v1::GetClusterResponse cluster = TRY(query_cluster(arguments));
  TRY(keep_only(cluster, id));
  if (arguments.json) {
    print_catalog_json(cluster);
    return {};
  }
  for (const v1::Firmware& firmware : cluster.catalog()) {
    const Reach reach = reach_of(firmware, cluster);
    fmt::print("{}{}\n", rpc::from_wire(firmware.id()).text(),
               firmware.current() ? " (current)" : "");
    print_field("about", firmware.description());
    print_field("added", fmt::format("{} by {}", format_time(from_unix_ms(firmware.added_at())),
                                     firmware.added_by()));
    print_field("runs on", reach.cards == 0
                               ? "no card: none has a shell for it"
                               : fmt::format("{} of {}, loaded on {}", counted(reach.cards, "card"),
                                             compress_hostlist(reach.nodes), reach.loaded));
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

Result<> remove_firmware(const Arguments& arguments) {
  const FirmwareId id = TRY(FirmwareId::parse(arguments.firmware));
  v1::RemoveFirmwareRequest request;
  *request.mutable_id() = rpc::to_wire(id);
  const v1::RemoveFirmwareResponse response = TRY(send_as_admin(arguments, request));
  const FirmwareId removed = rpc::from_wire(response.removed());
  print_change(arguments, "removed " + removed.text(),
               {{"name", removed.name}, {"version", removed.version}});
  return {};
}

Result<> inspect_image(const Arguments& arguments) {
  const Path file = arguments.files.at(0);
  const fpga::Xclbin image = TRY(check_image_file(file));
  const std::string digest = TRY(digest_of_file(file));
  if (arguments.json) {
    print_json({{"format", "xclbin"},
                {"uuid", image.uuid},
                {"platform", image.platform.name},
                {"interface_uuid", null_if_empty(image.platform.interface_uuid)},
                {"kernels", image.kernels},
                {"size", image.size},
                {"digest", digest}});
    return {};
  }
  Strings banks;
  for (const auto& bank : image.banks) {
    banks.push_back(fmt::format("{} ({})", bank.name, format_bytes(bank.size)));
  }
  fmt::print("{}\n", printable(file.native()));
  print_field("format", "xclbin");
  print_field("uuid", image.uuid);
  print_field("platform", image.platform.name.empty() ? "(none)" : image.platform.name);
  print_field("interface", image.platform.interface_uuid);
  print_field("kernels", image.kernels.empty() ? "(none)" : join(image.kernels, ", "));
  print_field("memory", join(banks, ", "));
  print_field("size", format_bytes(image.size));
  print_field("sha256", digest);
  return {};
}

}  // namespace davit::cli
