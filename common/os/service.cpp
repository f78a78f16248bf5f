#include "common/os/service.h"

#include <getopt.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include <array>
#include <csignal>
#include <cstdlib>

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

[[noreturn]] void exit_with_usage(const std::string& name, const Path& config, bool takes_restore,
                                  int status) {
  fmt::print(status == 0 ? stdout : stderr,
             "Usage: {} [--config FILE] [--check]{}\n"
             "  --config FILE  read this instead of {}\n"
             "  --check        check the configuration and exit\n"
             "  --version      print the version and exit\n{}",
             name, takes_restore ? " [--restore FILE [--force]]" : "", config.native(),
             takes_restore ? "  --restore FILE put this backup in the state folder and exit\n"
                             "  --force        even if there is state, which is then set aside\n"
                           : "");
  std::exit(status);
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
  const std::string name = Path(arguments[0]).filename();
  const std::array<option, 7> options{{{"config", required_argument, nullptr, 'c'},
                                       {"check", no_argument, nullptr, 'k'},
                                       {"restore", required_argument, nullptr, 'r'},
                                       {"force", no_argument, nullptr, 'f'},
                                       {"version", no_argument, nullptr, 'v'},
                                       {"help", no_argument, nullptr, 'h'}}};
  const int count = static_cast<int>(arguments.size());
  ServiceArguments parsed{.config = default_config};
  for (int code = 0;
       (code = getopt_long(count, arguments.data(), "h", options.data(), nullptr)) != -1;) {
    if (code == 'c') {
      parsed.config = std::filesystem::absolute(optarg);
    } else if (code == 'k') {
      parsed.check_only = true;
    } else if (code == 'r' && takes_restore && *optarg != '\0') {
      parsed.restore = optarg;
    } else if (code == 'f') {
      parsed.force = true;
    } else if (code == 'v') {
      fmt::print("{} {}\n", name, version());
      std::exit(0);
    } else {
      exit_with_usage(name, default_config, takes_restore, code == 'h' ? 0 : 2);
    }
  }
  if (optind != count || (parsed.restore.empty() ? parsed.force : parsed.check_only)) {
    exit_with_usage(name, default_config, takes_restore, 2);
  }

  const sigset_t signals = service_signals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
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
