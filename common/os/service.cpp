#include "common/os/service.h"

#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdlib>

#include <sys/resource.h>
#include "common/log.h"
#include "common/os/layout.h"
#include "common/text.h"

namespace davit {
namespace {

sigset_t service_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGHUP, SIGINT, SIGTERM}) sigaddset(&signals, signal);
  return signals;
}

ServiceArguments parse_service_arguments(std::span<char*> arguments, const Path& default_config,
                                         bool takes_restore) {
  const std::string name = Path(arguments[0]).filename();
  const auto not_empty = [](const std::string& file) {
    return std::string(file.empty() ? "the file's name is empty" : "");
  };
  ServiceArguments parsed;
  std::string config = default_config;
  std::string restore;
  CLI::App app("", name);
  app.option_defaults()->take_last();
  app.failure_message(CLI::FailureMessage::help);
  app.set_version_flag("--version", fmt::format("{} {}", name, version()),
                       "Print the version and exit");
  app.add_option("--config", config, "Read this instead of " + config)
      ->type_name("FILE")
      ->check(not_empty);
  CLI::Option* check =
      app.add_flag("--check", parsed.check_only, "Check the configuration and exit");
  if (takes_restore) {
    CLI::Option* backup =
        app.add_option("--restore", restore, "Put this backup in the state folder and exit");
    backup->type_name("FILE")->check(not_empty)->excludes(check);
    app.add_flag("--force", parsed.force, "Even if there is state, which is then set aside")
        ->needs(backup);
  }
  try {
    app.parse(static_cast<int>(arguments.size()), arguments.data());
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error) == 0 ? 0 : 2);
  }
  parsed.config = std::filesystem::absolute(config);
  parsed.restore = restore;
  return parsed;
}

// The settings name other files, and any of them may be a pipe or lie on a server that hangs.
void bound_check(const Path& config) {
  constexpr Duration kLongest = 10s;
  constexpr long kMostMib = 512;
  const auto peak_mib = [] {
    rusage usage{};
    ::getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss >> 10;
  };
  // The peak starts at that of the process that ran this one.
  const long most = peak_mib() + kMostMib;
  const Instant deadline = now() + kLongest;
  while (now() < deadline && peak_mib() < most) std::this_thread::sleep_for(20ms);
  fmt::print(stderr,
             "{}: the check needs more than {}; look for a file that is huge or never ends\n",
             config.native(),
             now() < deadline ? fmt::format("{} MiB", kMostMib) : format_duration(kLongest));
  std::_Exit(1);
}

timespec watchdog_period() {
  std::uint64_t limit_us = 0;
  if (sd_watchdog_enabled(0, &limit_us) <= 0) return {.tv_sec = 3600};
  const auto us = static_cast<long>(limit_us / 3);
  return {.tv_sec = us / 1000000, .tv_nsec = us % 1000000 * 1000};
}

void reload_service(const ServiceHooks& hooks) {
  sd_notify(0, "RELOADING=1");
  if (const auto reloaded = hooks.reload()) {
    log::info("reloaded the configuration");
  } else {
    log::error("keeping the old configuration: {}", reloaded.error().message);
  }
  sd_notify(0, "READY=1");
}

}  // namespace

ServiceArguments begin_service(std::span<char*> arguments, const Path& default_config,
                               bool takes_restore) {
  ServiceArguments parsed = parse_service_arguments(arguments, default_config, takes_restore);
  const sigset_t signals = service_signals();
  // Only `serve` takes them, and neither a check nor a restore gets there.
  if (!parsed.check_only && parsed.restore.empty()) pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  if (parsed.check_only) std::thread(bound_check, parsed.config).detach();
  std::signal(SIGPIPE, SIG_IGN);
  ::umask(022);
  return parsed;
}

int exit_status(const Result<>& started) {
  if (started) return 0;
  for (const std::string& line : split(started.error().message, "\n")) log::error("{}", line);
  return 1;
}

void abandon_start(const Error& error) { std::_Exit(exit_status(fail(error))); }

void serve(const ServiceHooks& hooks) {
  const sigset_t signals = service_signals();
  const timespec period = watchdog_period();
  sd_notify(0, "READY=1");
  while (true) {
    const int signal = sigtimedwait(&signals, nullptr, &period);
    if (signal == SIGINT || signal == SIGTERM) break;
    if (signal == SIGHUP) reload_service(hooks);
    hooks.probe();
    sd_notify(0, "WATCHDOG=1");
  }
  sd_notify(0, "STOPPING=1");
  log::info("stopping");
  std::_Exit(0);
}

}  // namespace davit
