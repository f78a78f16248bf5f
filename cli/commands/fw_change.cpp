// The commands that change the catalog.

#include <unistd.h>

#include <set>

#include "cli/commands/commands.h"
#include "cli/commands/shared_options.h"
#include "cli/commands/views.h"
#include "fpga/package/package.h"
#include "rpc/wire.h"

namespace davit::cli {
namespace {

Result<> upload_with_progress(const Connection& admin, const Path& file, bool plain) {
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
Result<v1::AddFirmwareResponse> send_package(const Connection& admin, const fpga::Package& package,
                                             v1::AddFirmwareRequest request,
                                             std::set<std::string>& present) {
  *request.mutable_id() = rpc::to_wire(package.id);
  request.set_description(printable(package.description));
  request.set_platform(package.platform);
  *request.mutable_contents() = rpc::to_wire(package.contents);
  if (package.stateless) request.set_stateless(*package.stateless);
  if (!package.limits.open()) *request.mutable_limits() = rpc::to_wire(package.limits);
  for (const fpga::Package::Image& image : package.images) request.add_digests(image.digest);
  for (const auto& [digest, file] : package.sources) {
    if (!present.insert(digest).second) continue;
    const bool describes_itself = package.platform.empty() && contains(request.digests(), digest);
    TRY(upload_with_progress(admin, file, /*plain=*/!describes_itself));
  }
  return admin.call(&AdminStub::AddFirmware, request);
}

std::set<std::string> digests_in(const v1::GetClusterResponse& cluster) {
  std::set<std::string> digests;
  for (const v1::Firmware& firmware : cluster.catalog()) {
    for (const v1::Image& image : firmware.images()) digests.insert(image.digest());
    for (const auto& digest : rpc::from_wire(firmware.contents()).digests()) digests.insert(digest);
    for (const std::string& digest : firmware.lost()) digests.erase(digest);
  }
  return digests;
}

struct LimitOptions {
  std::string accounts;
  std::string groups;

  void declare(const CommandSpec& command) {
    command.option("--accounts", accounts, "A[,B]: only for jobs of these accounts");
    command.option("--groups", groups, "A[,B]: or for members of these groups");
  }
  Limits limits() const { return {split(accounts, ","), split(groups, ",")}; }
};

struct AddFirmware {
  std::string firmware;
  Strings files;
  LimitOptions only_for;
  std::string modules;
  std::string platform;
  std::string description;
  bool staged = false;
  bool stateless = false;
  bool stateful = false;

  void declare(const CommandSpec& command) {
    take_firmware(command, firmware);
    command.option("images", files, "One image for each platform").required();
    only_for.declare(command);
    command.option("--modules", modules, "A[,B]: what it offers, if not its kernels");
    command.option("--platform", platform,
                   "The shell that it runs on, for an image that names none, such as a .pdi");
    command.option("--description", description, "A line for fw list");
    command.flag("--staged", staged, "Only for jobs that name the version, until fw promote");
    command.flag("--stateless", stateless,
                 "It keeps nothing on the chip between kernel runs, so its jobs can move");
    command.flag("--stateful", stateful, "Take that back");
  }

  Result<> run(const Arguments& arguments) const {
    const FirmwareId id = TRY(FirmwareId::parse(firmware));
    fpga::Package package{
        .id = id, .description = description, .platform = platform, .limits = only_for.limits()};
    if (stateless && stateful) return fail("give --stateless or --stateful, not both");
    if (stateless || stateful) package.stateless = stateless;
    const Connection admin = TRY(Connection::open_as_admin(arguments));
    // All are checked before any is sent.
    for (const std::string& file : files) TRY(package.add_image(file));
    for (const std::string& name : split(modules, ",")) package.contents.modules.push_back({name});
    TRY(package.contents.check());
    std::set<std::string> present;
    v1::AddFirmwareRequest request;
    request.set_staged(staged);
    const v1::AddFirmwareResponse response = TRY(send_package(admin, package, request, present));
    const std::string added = rpc::from_wire(response.firmware().id()).text();
    Json json = firmware_json(response.firmware());
    json["changed"] = response.changed();
    print_change(arguments,
                 response.changed() ? "added " + added : added + " is in the catalog already", json,
                 to_strings(response.warnings()));
    return {};
  }
};

struct SyncFirmware {
  std::string folder;
  bool check_only = false;

  void declare(const CommandSpec& command) {
    command.option("folder", folder, "Such as a git checkout").required();
    command.flag("--check", check_only, "Only check the packages; needs no cluster");
  }

  Result<> run(const Arguments& arguments) const {
    const std::vector<fpga::Package> packages = TRY(fpga::read_packages(folder));
    if (packages.empty()) return fail("there is no firmware.toml in or below {}", folder);
    Table table({"FIRMWARE", "RESULT", "PACKAGE"});
    Json json = Json::array();
    Strings errors;
    const auto report = [&](const fpga::Package& package, const FirmwareId& id,
                            const char* result) {
      table.add({id.text(), result, package.manifest.parent_path()});
      json.push_back({{"name", id.name},
                      {"version", null_if_empty(id.version)},
                      {"result", result},
                      {"package", package.manifest.parent_path()}});
    };
    if (check_only) {
      for (const fpga::Package& package : packages) report(package, package.id, "sound");
    } else {
      const Connection admin = TRY(Connection::open_as_admin(arguments));
      const v1::GetClusterResponse before = TRY(query_cluster(arguments));
      std::set<std::string> present = digests_in(before);
      v1::AddFirmwareRequest request;
      request.set_synced(true);
      for (std::size_t i = 0; i < packages.size(); ++i) {
        // Limits belong to the name. Those of the newest version count, and only `fw limit` opens.
        fpga::Package package = packages[i];
        for (std::size_t later = i;
             later < packages.size() && packages[later].id.name == package.id.name; ++later) {
          if (!packages[later].limits.open()) package.limits = packages[later].limits;
        }
        request.set_more_follow(i + 1 < packages.size());
        const auto response = send_package(admin, package, request, present);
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
};

struct LimitFirmware {
  std::string firmware;
  LimitOptions only_for;
  bool everybody = false;

  void declare(const CommandSpec& command) {
    only_for.declare(command);
    command.option("name", firmware, "All its versions are meant")
        .parses_as([](const std::string& name) { return check_name("firmware name", name); })
        .required();
    command.flag("--everybody", everybody, "Lift the limits");
  }

  Result<> run(const Arguments& arguments) const {
    const Limits limits = only_for.limits();
    if (limits.open() != everybody)
      return fail("give --accounts, --groups or both; or --everybody alone");
    v1::LimitFirmwareRequest request;
    request.set_name(firmware);
    *request.mutable_limits() = rpc::to_wire(limits);
    const v1::ChangeResponse response =
        TRY(call_as_admin(arguments, &AdminStub::LimitFirmware, request));
    print_change(arguments,
                 fmt::format("{} is for {}", firmware, limits.open() ? "everybody" : limits.text()),
                 {{"name", firmware}, {"accounts", limits.accounts}, {"groups", limits.groups}},
                 to_strings(response.warnings()));
    return {};
  }
};

Result<FirmwareId> parse_version(const std::string& text) {
  FirmwareId id = TRY(FirmwareId::parse(text));
  if (id.version.empty()) return fail(ErrorKind::invalid, "name a version, as in {}@1", id.name);
  return id;
}

void take_version(const CommandSpec& command, std::string& firmware) {
  command.option("firmware", firmware, "NAME@VERSION").parses_as(parse_version).required();
}

void print_version_change(const Arguments& arguments, const FirmwareId& id,
                          const std::string& summary, const v1::VersionChange& change) {
  print_change(arguments, summary,
               {{"name", id.name},
                {"version", id.version},
                {"current", null_if_empty(change.current())},
                {"moved_jobs", change.moved_jobs()}},
               to_strings(change.warnings()));
}

struct PromoteFirmware {
  std::string firmware;
  bool queued = false;

  void declare(const CommandSpec& command) {
    take_version(command, firmware);
    command.flag("--queued", queued, "Also for the queued jobs that named no version");
  }

  Result<> run(const Arguments& arguments) const {
    const FirmwareId id = TRY(parse_version(firmware));
    v1::PromoteFirmwareRequest request;
    *request.mutable_id() = rpc::to_wire(id);
    request.set_move_queued(queued);
    // Slurm takes one call for each job.
    const v1::VersionChange change =
        TRY(call_as_admin(arguments, &AdminStub::PromoteFirmware, request, rpc::kTransferTimeout));
    const std::string moved = queued ? "; moved " + counted(change.moved_jobs(), "queued job") : "";
    print_version_change(arguments, id, fmt::format("{} is current{}", id.text(), moved), change);
    return {};
  }
};

struct RetireFirmware {
  std::string firmware;

  void declare(const CommandSpec& command) { take_version(command, firmware); }

  Result<> run(const Arguments& arguments) const {
    const FirmwareId id = TRY(parse_version(firmware));
    v1::RetireFirmwareRequest request;
    *request.mutable_id() = rpc::to_wire(id);
    const v1::VersionChange change =
        TRY(call_as_admin(arguments, &AdminStub::RetireFirmware, request));
    const std::string current =
        change.current().empty() ? "no version" : FirmwareId{id.name, change.current()}.text();
    print_version_change(arguments, id,
                         fmt::format("retired {}; {} is current", id.text(), current), change);
    return {};
  }
};

struct RemoveFirmware {
  std::string firmware;

  void declare(const CommandSpec& command) { take_firmware(command, firmware); }

  Result<> run(const Arguments& arguments) const {
    const FirmwareId id = TRY(FirmwareId::parse(firmware));
    v1::RemoveFirmwareRequest request;
    *request.mutable_id() = rpc::to_wire(id);
    const v1::RemoveFirmwareResponse response =
        TRY(call_as_admin(arguments, &AdminStub::RemoveFirmware, request));
    const FirmwareId removed = rpc::from_wire(response.removed());
    print_change(arguments, "removed " + removed.text(),
                 {{"name", removed.name}, {"version", removed.version}});
    return {};
  }
};

}  // namespace

void add_catalog_commands(const CommandSpec& fw) {
  add_command<AddFirmware>(fw, "add", "Add a firmware or a version");
  add_command<PromoteFirmware>(fw, "promote", "Make a version the current one");
  add_command<RetireFirmware>(fw, "retire", "Close a version to new jobs");
  add_command<RemoveFirmware>(fw, "remove", "Remove a version that no job needs");
  add_command<SyncFirmware>(fw, "sync", "Add the firmware packages in a folder");
  add_command<LimitFirmware>(fw, "limit", "Say who may use a firmware");
}

}  // namespace davit::cli
