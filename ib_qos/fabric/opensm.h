// The opensm of this host: its configuration file, and the processes that read it.
#pragma once

#include <optional>

#include "common/clock.h"
#include "common/os/files.h"

namespace davit::ib {

class Opensm {
 public:
  explicit Opensm(Path conf) : conf_(std::move(conf)) {}

  const Path& conf() const { return conf_; }
  Result<std::string> read_conf() const;
  // At once and durably, through symbolic links, and with the old file's owner and mode.
  Result<> replace_conf(std::string_view text) const;

  // Only an opensm that was started with this very file counts, and only it is ever signalled.
  Result<> check_running() const;
  // Whether it runs with --qos. Nothing if it does not run.
  std::optional<bool> qos_option() const;
  // Returns once opensm has read the file, which it does as it starts a sweep.
  Result<> reload(Instant deadline) const;

 private:
  Path conf_;
};

}  // namespace davit::ib
