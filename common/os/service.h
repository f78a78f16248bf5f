// The life of a daemon: its arguments, signals, and what it tells systemd.
#pragma once

#include <functional>
#include <span>

#include "common/log.h"
#include "common/os/files.h"
#include "common/periodic_thread.h"

namespace davit {

struct ServiceArguments {
  Path config;
  bool check_only = false;
  Path restore;  // A backup to put in place, instead of serving.
  bool force = false;
};

// Exits after --help, --version or wrong usage. Call it before any thread starts: it also blocks
// the signals that `serve` waits for.
ServiceArguments begin_service(std::span<char*> arguments, const Path& default_config,
                               bool takes_restore = false);

// Logs why a daemon could not start.
int exit_status(const Result<>& started);

// For a failure after threads have started. Returning would destroy what they still use.
[[noreturn]] void abandon_start(const Error& error);

// Puts freshly read settings in force, except for their member `fixed`.
template <class Settings>
Result<> reload_settings(Result<Settings> fresh, Shared<Settings>& settings) {
  if (!fresh) return fail(fresh.error());
  if (const auto fixed = settings.get().fixed; fresh->fixed != fixed) {
    log::warning("changes to names, addresses, paths and sizes need a restart");
    fresh->fixed = fixed;
  }
  log::set_level(fresh->log_level);
  settings.set(std::move(*fresh));
  return {};
}

struct ServiceHooks {
  // On SIGHUP. After a failure the old configuration must still be in force.
  std::function<Result<>()> reload;
  // Takes the daemon's central locks, so that a deadlock starves the watchdog.
  std::function<void()> probe;
};

// Reports readiness, and runs until SIGTERM or SIGINT. It then ends the process on the spot: the
// daemons must survive kill -9 anyway, and one way to stop means that this way is well tested.
[[noreturn]] void serve(const ServiceHooks& hooks);

}  // namespace davit
