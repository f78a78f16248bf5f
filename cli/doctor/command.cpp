#include "cli/doctor/command.h"

#include <future>
#include <thread>

#include "cli/framework/output.h"

namespace davit::cli {
namespace doctor {
namespace {

using Report = std::vector<std::pair<const char*, Findings>>;

// A dead file server or card can block any read for ever, so the thread is never waited for.
template <class Work>
auto in_background(Work work) {
  std::packaged_task<decltype(work())()> task(std::move(work));
  auto result = task.get_future();
  std::thread(std::move(task)).detach();
  return result;
}

const char* level_name(Level level) {
  return level == Level::ok ? "ok" : level == Level::warning ? "warning" : "fault";
}

Strings roles_of(const Host& host) {
  Strings roles;
  for (const auto& [has, role] : {std::pair(host.is_controller, "controller"),
                                  {host.is_manager, "manager"},
                                  {host.is_compute, "compute"},
                                  {host.is_login, host.agent.fabric_only ? "fabric" : "login"},
                                  {host.is_admin, "admin"}}) {
    if (has) roles.emplace_back(role);
  }
  return roles;
}

void print_report(const Host& host, const Report& report) {
  Json listed = Json::array();
  Table table({"LEVEL", "CHECK", "FINDING"});
  for (const auto& [check, findings] : report) {
    for (const auto& [level, message, fix] : findings) {
      listed.push_back({{"check", check},
                        {"level", level_name(level)},
                        {"message", printable(message)},
                        {"mend", null_if_empty(printable(fix))}});
      table.add({level_name(level), check, message});
      if (!fix.empty()) table.add({"mend", check, fix});
    }
  }
  if (host.arguments.json) {
    print_json({{"host", host.name}, {"roles", roles_of(host)}, {"findings", listed}});
    return;
  }
  if (!host.arguments.no_header) fmt::print("{}: {}\n", host.name, join(roles_of(host), ", "));
  table.print(host.arguments);
}

// One line, to serve as the reason of a drain.
Result<> verdict(const Report& report) {
  Strings checks;
  for (const auto& [check, findings] : report) {
    if (std::ranges::count(findings, Level::fault, &Finding::level) > 0) checks.emplace_back(check);
  }
  return checks.empty() ? Result<>() : fail("faults in {}", join(checks, ", "));
}

Result<> examine(const Arguments& arguments, Duration timeout, const Checks& domain_checks) {
  const Instant deadline = now() + timeout;
  bool abandoned = false;
  const auto in_time = [&](const auto& result) {
    const bool ready = result.wait_until(deadline) == std::future_status::ready;
    abandoned = abandoned || !ready;
    return ready;
  };
  const Findings overdue{{Level::warning,
                          "the check did not end within " + format_duration(timeout),
                          "look for a daemon or a file server that hangs, or raise --timeout"}};

  // The checks give up on their programs a little earlier, so that none is left behind.
  auto survey = in_background([=] { return survey_host(arguments, deadline - timeout / 10); });
  const bool surveyed = in_time(survey);
  const auto host = std::make_shared<const Host>(surveyed ? survey.get() : Host{arguments});
  Report report;
  std::vector<std::pair<const char*, std::future<Findings>>> running;
  Checks checks{{"certificates", check_certificates},
                {"agent", check_agent},
                {"manager", check_manager},
                {"slurm.conf", check_slurm_conf},
                {"slurmctld", check_slurmctld},
                {"job_submit", check_job_submit},
                {"plugin", check_plugin},
                {"gres", check_gres},
                {"cgroups", check_cgroups},
                {"xrt", check_xrt},
                {"drivers", check_unclaimed_fpgas},
                {"cards", check_cards},
                {"xvc", check_xvc}};
  checks.insert(checks.end(), domain_checks.begin(), domain_checks.end());
  for (const auto& [name, check] : surveyed ? checks : Checks()) {
    running.emplace_back(name, in_background([host, run = check] { return run(*host); }));
  }
  if (!surveyed) report.emplace_back("files", overdue);
  for (auto& [name, result] : running)
    report.emplace_back(name, in_time(result) ? result.get() : overdue);
  print_report(*host, report);

  Result<> outcome = verdict(report);
  if (!abandoned) return outcome;
  // An orderly exit would destroy what those threads are still using.
  if (!outcome) fmt::print(stderr, "davit: {}\n", outcome.error().message);
  std::_Exit(std::fflush(stdout) == 0 && outcome ? 0 : 1);
}

}  // namespace
}  // namespace doctor

void add_doctor_command(CommandSpec root, const doctor::Checks& domain_checks) {
  const auto timeout = std::make_shared<std::string>("10s");
  root.command("doctor", "Check this host's set-up, and say how to fix each fault",
               [=](const Arguments& arguments) {
                 return doctor::examine(arguments, parse_duration(*timeout).value(), domain_checks);
               })
      .option("--timeout", *timeout, "For all of it; a check that takes longer is a warning")
      .parses_as(parse_duration)
      .shows_default();
}

}  // namespace davit::cli
