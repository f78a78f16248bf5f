// What a compute node's cards need of its kernel and of XRT.

#include <linux/magic.h>
#include <sys/vfs.h>

#include "cli/doctor/doctor.h"
#include "common/os/layout.h"
#include "fpga/drivers/unclaimed.h"
#include "fpga/drivers/xrt/release.h"
#include "fpga/jtag/xvc_firewall.h"

namespace davit::cli::doctor {
namespace {

bool is_mounted(const Path& path, long type) {
  struct statfs status{};
  return ::statfs(path.c_str(), &status) == 0 && status.f_type == type;
}

Findings check_xrt_release(const Host& host) {
  const Path helper = Layout::of_this_program().private_file("davit-xrt");
  const Result<fpga::XrtRelease> library = fpga::library_release(helper, host.deadline);
  if (!library && library.error().kind == ErrorKind::timeout) return {};
  if (!library) {
    return {{host.if_relied_on(),
             fmt::format("{} does not run: {}", helper.native(), library.error().message),
             "install davit-agent, and the XRT that it was built against"}};
  }
  const fpga::XrtRelease driver = fpga::driver_release("/sys");
  const char* fix = "install one release of XRT, reload its modules, and build Davit against it";
  if (const Result<> fits = check_releases(*library, driver); !fits) {
    return {{host.if_relied_on(), fits.error().message, fix}};
  }
  if (driver == fpga::XrtRelease() || driver == *library) return {};
  return {
      {Level::warning,
       fmt::format("XRT's library is release {} and its driver {}, a mix that AMD does not support",
                   library->text(), driver.text()),
       fix}};
}

}  // namespace

Findings check_cgroups(const Host& host) {
  if (!host.uses_slurm() || !host.slurm || host.is_login) return {};
  Strings missing;
  const auto note = [&](const SlurmNeed& need, const SlurmFile& file) {
    if (need.confines && !need.met_by(file))
      missing.push_back(fmt::format("{}={}", need.key, need.value));
  };
  for (const SlurmNeed& need : kSlurmNeeds) note(need, host.slurm->slurm);
  note(kCgroupNeed, host.slurm->cgroup);
  if (!missing.empty()) {
    return {{Level::warning,
             fmt::format("without {}, one user's jobs can open each other's cards",
                         join(missing, ", ")),
             kApplyPatch}};
  }
  if (!host.is_compute) return {{Level::ok, "Slurm gives each step a device cgroup"}};

  const auto or_usual = [](const std::string& path) {
    return Path(path.empty() ? "/sys/fs/cgroup" : path);
  };
  const Path root = or_usual(host.slurm->cgroup.value("CgroupMountpoint"));
  const bool unified = is_mounted(root, CGROUP2_SUPER_MAGIC);
  if (!unified && !is_mounted(root / "devices", CGROUP_SUPER_MAGIC)) {
    return {{host.if_relied_on(),
             fmt::format("{} has neither cgroup v2 nor v1's devices", root.native()),
             "mount one, or correct CgroupMountpoint in cgroup.conf"}};
  }
  const SlurmLine* line = plugin_line(host.slurm->plugstack);
  std::error_code ignored;
  if (line != nullptr &&
      !std::filesystem::equivalent(root, or_usual(line->value("cgroup_root")), ignored)) {
    return {
        {host.if_relied_on(), "the plugin looks for cgroups elsewhere than Slurm",
         fmt::format("add cgroup_root={} to its line in {}", root.native(), line->file.native())}};
  }
  return {{Level::ok, fmt::format("steps are confined through cgroup v{}", unified ? 2 : 1)}};
}

Findings check_xrt(const Host& host) {
  if (!host.is_compute || expand_glob("/sys/bus/pci/drivers/xocl/*/user_pf").empty()) return {};
  Findings found = check_xrt_release(host);
  const auto matches = [](const std::string& pattern) { return !expand_glob(pattern).empty(); };
  if (std::ranges::none_of(host.agent.reference_images, matches)) {
    found.push_back(
        {Level::warning, "there is no known-good image, to tell a bad card from a bad image",
         "install the shell's package with its verify.xclbin, or set cards.reference_images"});
  }
  return or_ok(found, "the driver, the libraries and a known-good image are there");
}

Findings check_unclaimed_fpgas(const Host& host) {
  if (!host.is_compute) return {};
  Strings claimed;
  const local::AgentDescription agent = host.running.value_or(local::AgentDescription());
  for (const local::CardDescription& card : agent.cards) claimed.push_back(card.bdf);
  Findings found;
  for (const fpga::UnclaimedFpga& fpga : fpga::unclaimed_fpgas("/sys", claimed)) {
    found.push_back({Level::warning, fpga.description, fpga.need});
  }
  return found;
}

Findings check_xvc(const Host& host) {
  if (host.agent.xvc_servers.empty()) return {};
  Findings found;
  for (const fpga::XvcAddress& server : host.agent.xvc_servers) {
    if (!fpga::is_open_to_users(server)) continue;
    found.push_back(
        {host.if_relied_on(),
         fmt::format("any user can read and reprogram the FPGA behind {}", server.text()),
         "install nftables, and start davit-agent, which closes the port"});
  }
  return or_ok(found, "users cannot reach the XVC servers");
}

// A broken card costs that card, so it is never the host's fault.
Findings check_cards(const Host& host) {
  if (!host.is_compute || !host.running) return {};
  const std::vector<local::CardDescription>& cards = host.running->cards;
  Findings found;
  for (const local::CardDescription& card : cards) {
    if (!card.wipe_obstacle.empty()) {
      found.push_back(
          {Level::warning,
           fmt::format("card {} cannot be wiped in full, so it goes to no other user", card.index),
           card.wipe_obstacle});
    }
    if (card.fault.empty()) continue;
    found.push_back({Level::warning, fmt::format("card {} is faulty: {}", card.index, card.fault),
                     fmt::format("remove the cause, and: davit card reset {}:{}", host.agent.node,
                                 card.index)});
  }
  if (std::ranges::any_of(cards, &local::CardDescription::awaited)) {
    found.push_back({Level::warning,
                     "the cards stay open until the jobs from before Davit have ended",
                     "wait; `davit events` names the jobs"});
  }
  return or_ok(found, "the agent has found " + counted(cards.size(), "card"));
}

}  // namespace davit::cli::doctor
