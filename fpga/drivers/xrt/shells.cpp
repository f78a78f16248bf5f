#include "fpga/drivers/xrt/shells.h"

#include <cstring>
#include <ranges>

#include "common/json.h"
#include "common/os/subprocess.h"

namespace davit::fpga::xocl {
namespace {

constexpr int kChoicesVersion = 1;

bool is_second_stage(const ShellPackage& package) {
  return !package.goes_into_flash && package.interface_uuids.size() >= 2;
}

// By name, with the highest version first. A file that is no package is xbmgmt's to complain of.
std::vector<ShellPackage> installed_packages(const Path& folder) {
  std::vector<ShellPackage> packages;
  for (const char* pattern : {"*.[dx]sabin", "*/*.xsabin"}) {
    for (const Path& file : expand_glob(folder / pattern)) {
      const auto package = read_shell_package(file);
      if (package && std::ranges::count(packages, package->name, &ShellPackage::name) == 0) {
        packages.push_back(*package);
      }
    }
  }
  std::ranges::sort(packages, [](const ShellPackage& a, const ShellPackage& b) {
    return ::strverscmp(a.name.c_str(), b.name.c_str()) > 0;
  });
  return packages;
}

}  // namespace

CardShells::CardShells(Function management, Places places)
    : management_(std::move(management)),
      places_(std::move(places)),
      installed_(installed_packages(places_.packages)) {
  const Strings interfaces = management_.words("interface_uuids");
  if (!interfaces.empty()) base_interface_ = interfaces[0];
}

std::vector<Shell> CardShells::second_stages() const {
  std::vector<Shell> stages;
  for (const ShellPackage& package : installed_) {
    if (fits_running_base(package)) stages.push_back({package.name, {package.interface_uuids[1]}});
  }
  if (stages.size() < 2) return stages;
  const Strings chosen = choices();
  for (const std::string& name : chosen | std::views::reverse) {
    const auto stage = std::ranges::find(stages, name, &Shell::name);
    if (stage != stages.end()) std::rotate(stages.begin(), stage, stage + 1);
  }
  return stages;
}

bool CardShells::runs_only_its_base() const { return management_.words("logic_uuids").size() == 1; }

Result<> CardShells::load_second_stage(Instant deadline) const {
  const std::vector<Shell> stages = second_stages();
  if (stages.empty()) return fail("{} has no second stage for it", places_.packages.native());
  return xbmgmt_program({"--shell", package_named(stages[0].name)->file}, deadline);
}

Result<> CardShells::change_to(const std::string& shell, Instant deadline) const {
  if (management_.folder().empty()) {
    return fail("the card's management function is not visible on this host");
  }
  const ShellPackage* package = package_named(shell);
  if (package != nullptr && is_second_stage(*package))
    return change_second_stage(*package, deadline);
  for (const ShellPackage& stage : installed_) {
    if (package == nullptr || base_of(stage) != package) continue;
    return fail("{} is only a base; name a second stage, such as {}", shell, stage.name);
  }
  return write_flash(shell, deadline);
}

Result<> CardShells::change_second_stage(const ShellPackage& wanted, Instant deadline) const {
  Strings chosen = choices();
  // A change that failed may have left another base in the flash than the one that runs.
  const ShellPackage* last = chosen.empty() ? &wanted : package_named(chosen[0]);
  if (!fits_running_base(wanted) || (last != nullptr && !fits_running_base(*last))) {
    const ShellPackage* base = base_of(wanted);
    if (base == nullptr) return fail("the base of {} is not installed", wanted.name);
    TRY(write_flash(base->name, deadline));
  }
  std::erase(chosen, wanted.name);
  chosen.insert(chosen.begin(), wanted.name);
  TRY(make_folder(places_.choices.parent_path()));
  // The power may be cut next.
  TRY(replace_file(places_.choices,
                   to_text({{"version", kChoicesVersion}, {"second_stages", chosen}}) + "\n", 0644,
                   Survives::power_loss));
  return fits_running_base(wanted) ? xbmgmt_program({"--shell", wanted.file}, deadline)
                                   : Result<>();
}

// `--base` alone would rewrite the satellite controller each time, which can damage a card.
Result<> CardShells::write_flash(const std::string& shell, Instant deadline) const {
  const ShellPackage* package = package_named(shell);
  const std::string wanted = package != nullptr ? package->satellite_version : "";
  const std::string running = management_.text("xmc/bmc_ver");
  if (!wanted.empty() && !running.empty() && running != wanted &&
      management_.number("xmc/sc_is_fixed") == 0) {
    TRY(xbmgmt_program({"--base", "sc", "--image", shell}, deadline));
  }
  return xbmgmt_program({"--base", "shell", "--image", shell}, deadline);
}

Result<> CardShells::xbmgmt_program(Strings arguments, Instant deadline) const {
  arguments.insert(arguments.begin(), {places_.xbmgmt, "program"});
  arguments.insert(arguments.end(), {"--device", management_.folder().filename(), "--force"});
  const Finished finished = TRY(run_command({arguments}, deadline));
  if (finished.status == 0) return {};
  const Strings lines = split(finished.out + "\n" + finished.err, "\n");
  return fail("xbmgmt exited with {}: {}", finished.status,
              lines.empty() ? "no message" : printable(lines.back()));
}

const ShellPackage* CardShells::package_named(const std::string& name) const {
  const auto found = std::ranges::find(installed_, name, &ShellPackage::name);
  return found == installed_.end() ? nullptr : &*found;
}

const ShellPackage* CardShells::base_of(const ShellPackage& second_stage) const {
  const auto found = std::ranges::find_if(installed_, [&](const ShellPackage& base) {
    return is_second_stage(second_stage) && base.goes_into_flash &&
           contains(base.interface_uuids, second_stage.interface_uuids[0]);
  });
  return found == installed_.end() ? nullptr : &*found;
}

bool CardShells::fits_running_base(const ShellPackage& package) const {
  return is_second_stage(package) && package.interface_uuids[0] == base_interface_;
}

Strings CardShells::choices() const {
  return read_versioned(places_.choices, kChoicesVersion)
      .and_then(
          [](const Json& file) { return decode<Strings>(file.value("second_stages", Json())); })
      .value_or(Strings());
}

}  // namespace davit::fpga::xocl
