// The commands that change the catalog.

#include <unistd.h>

#include <set>

#include "cli/commands/views.h"
#include "fpga/package/package.h"
#include "rpc/wire.h"

namespace davit::cli {
namespace {

Result<> upload_with_progress(const Admin& admin, const Path& file, bool plain) {
  std::error_code ignored;
  const std::uint64_t size = std::filesystem::file_size(file, ignored);
  const bool terminal = ::isatty(STDERR_FILENO) != 0;
  const Duration period = terminal ? 200ms : 5s;
  Instant next = now() + period;
  const auto image = admin.upload(file, plain, [&](std::uint64_t sent) {
    if (now() < next) return;
    next = now() + period;
    fmt::print(stderr, "{}: {} of {}{}", printable(file.filename().native()), format_bytes(sent),
               format_bytes(size), terminal ? "\x1b[K\r" : "\n");
  });
  if (terminal) fmt::print(stderr, "\x1b[K");
  TRY(about(file.native(), image));
  return {};
}

// Uploads only what is not `present`. The manager checks it all again.
Result<v1::AddFirmwareResponse> send_package(const Admin& admin, const fpga::Package& package,
                                             bool with_limits, std::set<std::string>& present) {
  v1::AddFirmwareRequest request;
  *request.mutable_id() = rpc::to_wire(package.id);
  request.set_description(printable(package.description));
  request.set_platform(package.platform);
  *request.mutable_contents() = rpc::to_wire(package.contents);
  if (with_limits) *request.mutable_limits() = rpc::to_wire(package.limits);
  for (const fpga::Package::Image& image : package.images) request.add_digests(image.digest);
  for (const auto& [digest, file] : package.sources) {
    if (!present.insert(digest).second) continue;
    const bool describes_itself = package.platform.empty() && contains(request.digests(), digest);
    TRY(upload_with_progress(admin, file, /*plain=*/!describes_itself));
  }
  return admin.send(request);
}

std::set<std::string> digests_in(const v1::GetClusterResponse& cluster) {
  std::set<std::string> digests;
  for (const v1::Firmware& firmware : cluster.catalog()) {
    for (const v1::Image& image : firmware.images()) digests.insert(image.digest());
    for (const auto& digest : rpc::from_wire(firmware.contents()).digests()) digests.insert(digest);
  }
  return digests;
}

Limits limits_given(const Arguments& arguments) {
  return {split(arguments.accounts, ","), split(arguments.groups, ",")};
}

}  // namespace

Result<> add_firmware(const Arguments& arguments) {
  const FirmwareId id = TRY(FirmwareId::parse(arguments.firmware));
  fpga::Package package{.id = id,
                        .description = arguments.description,
                        .platform = arguments.platform,
                        .limits = limits_given(arguments)};
  const Admin admin = TRY(Admin::connect(arguments));
  // All are checked before any is sent.
  for (const std::string& file : arguments.files) TRY(package.add_image(file));
  for (const std::string& name : split(arguments.modules, ","))
    package.contents.modules.push_back({name});
  TRY(package.contents.check());
  std::set<std::string> present;
  const v1::AddFirmwareResponse response =
      TRY(send_package(admin, package, !package.limits.open(), present));
  const std::string added = rpc::from_wire(response.firmware().id()).text();
  Json json = firmware_json(response.firmware());
  json["changed"] = response.changed();
  print_change(arguments,
               response.changed() ? "added " + added : added + " is in the catalog already", json,
               to_strings(response.warnings()));
  return {};
}

Result<> sync_firmware(const Arguments& arguments) {
  const std::vector<fpga::Package> packages = TRY(fpga::read_packages(arguments.folder));
  if (packages.empty()) return fail("there is no firmware.toml in or below {}", arguments.folder);
  Table table({"FIRMWARE", "RESULT", "PACKAGE"});
  Json json = Json::array();
  Strings errors;
  const auto report = [&](const fpga::Package& package, const FirmwareId& id, const char* result) {
    table.add({id.text(), result, package.manifest.parent_path()});
    json.push_back({{"name", id.name},
                    {"version", null_if_empty(id.version)},
                    {"result", result},
                    {"package", package.manifest.parent_path()}});
  };
  if (arguments.check_only) {
    for (const fpga::Package& package : packages) report(package, package.id, "sound");
  } else {
    const Admin admin = TRY(Admin::connect(arguments));
    const v1::GetClusterResponse before = TRY(query_cluster(arguments));
    std::set<std::string> present = digests_in(before);
    for (std::size_t i = 0; i < packages.size(); ++i) {
      // Limits belong to the name. Those of the newest version count, and only `fw limit` opens.
      fpga::Package package = packages[i];
      for (std::size_t later = i;
           later < packages.size() && packages[later].id.name == package.id.name; ++later) {
        if (!packages[later].limits.open()) package.limits = packages[later].limits;
      }
      const auto response = send_package(admin, package, !package.limits.open(), present);
      if (!response) {
        errors.push_back(
            fmt::format("{}: {}", package.manifest.native(), response.error().message));
        report(package, package.id, "failed");
        continue;
      }
      const FirmwareId id = rpc::from_wire(response->firmware().id());
      const bool known = std::ranges::any_of(before.catalog(), [&](const v1::Firmware& listed) {
        return rpc::from_wire(listed.id()) == id;
      });
      report(package, id, !response->changed() ? "unchanged" : known ? "updated" : "added");
      for (const std::string& warning : response->warnings())
        fmt::print(stderr, "davit: warning: {}\n", printable(warning));
    }
  }
  arguments.json ? print_json(json) : table.print(arguments);
  return errors.empty() ? Result<>() : fail("{}", join(errors, "\n"));
}

Result<> limit_firmware(const Arguments& arguments) {
  const Limits limits = limits_given(arguments);
  if (limits.open() != arguments.all)
    return fail("give --accounts, --groups or both; or --everybody alone");
  v1::LimitFirmwareRequest request;
  request.set_name(arguments.firmware);
  *request.mutable_limits() = rpc::to_wire(limits);
  const v1::ChangeResponse response = TRY(send_as_admin(arguments, request));
  print_change(
      arguments,
      fmt::format("{} is for {}", arguments.firmware, limits.open() ? "everybody" : limits.text()),
      {{"name", arguments.firmware}, {"accounts", limits.accounts}, {"groups", limits.groups}},
      to_strings(response.warnings()));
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

}  // namespace davit::cli
