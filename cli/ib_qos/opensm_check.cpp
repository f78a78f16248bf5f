// The part of `davit doctor` that looks at InfiniBand. It sends nothing on the fabric.

#include "cli/doctor/doctor.h"
#include "ib_qos/check.h"
#include "ib_qos/fabric/opensm.h"
#include "ib_qos/site/site_files.h"

namespace davit::cli::doctor {
namespace {

// Not one in a container.
bool some_opensm_runs() {
  std::error_code ignored;
  return std::ranges::any_of(list_folder("/proc"), [&](const Path& process) {
    return read_file(process / "comm").value_or("") == "opensm\n" &&
           std::filesystem::equivalent(process / "ns/uts", "/proc/self/ns/uts", ignored);
  });
}

}  // namespace

// Only warnings: to drain a node mends no fabric.
Findings check_opensm(const Host& host) {
  if (!host.is_compute && !host.agent.fabric_only) return {};
  Findings found;
  const auto is_infiniband = [](const Path& file) {
    return trim(read_file(file).value_or("")) == "InfiniBand";
  };
  if (std::ranges::any_of(expand_glob("/sys/class/infiniband/*/ports/*/link_layer"),
                          is_infiniband) &&
      expand_glob("/dev/infiniband/umad*").empty()) {
    found.push_back(
        {Level::warning, "the agent cannot read this host's ports", "modprobe ib_umad"});
  }
  const Path& named = host.agent.opensm_conf;
  if (!path_exists(named) && !some_opensm_runs()) return found;

  const ib::Opensm opensm(named.empty() ? "/etc/opensm/opensm.conf" : named);
  const std::string& file = opensm.conf().native();
  const auto text = opensm.check_running().and_then([&] { return opensm.read_conf(); });
  if (!text) {
    found.push_back(
        {Level::warning, text.error().message,
         "start opensm with that file, or name its own as qos.opensm_conf in agent.toml"});
    return found;
  }
  const ib::OpensmConf conf = opensm.interpret(*text);
  for (const ib::Finding& finding : ib::report_on(ib::read_site_files(conf), {}).findings) {
    if (finding.severity != ib::Severity::error || !conf.enabled) continue;
    found.push_back({Level::warning, finding.message, "correct the file, and send opensm SIGHUP"});
  }
  for (const ib::Finding& finding : ib::explain_opensm_conf(*text, conf, {8, 8, 8}).findings) {
    if (finding.severity != ib::Severity::error) continue;

    found.push_back(
        {Level::warning, fmt::format("{}: {}", file, finding.message),
         fmt::format("see `davit qos check {}`; `davit qos apply` writes sound tables", file)});
  }
  return or_ok(found, "opensm is running with " + file);
}

}  // namespace davit::cli::doctor
