// The opensm of this host: its configuration file, and the processes that read it.
#pragma once

#include <optional>

#include "common/clock.h"
#include "common/os/files.h"
#include "ib_qos/opensm_conf.h"

namespace davit::ib {

// At once and durably, through symbolic links, and with the old file's owner and mode, if any.
Result<> replace_opensm_file(const Path& path, std::string_view text);

class Opensm {
 public:
  explicit Opensm(Path conf) : conf_(std::move(conf)) {}

  const Path& conf() const { return conf_; }
  Result<std::string> read_conf() const;
  Result<> replace_conf(std::string_view text) const;
  // What opensm makes of `text` as its file. If it runs, that goes by its command line and its
  // build.
  OpensmConf interpret(std::string_view text) const;

  // Only an opensm that was started with this very file counts, and only it is ever signalled.
  Result<> check_running() const;
  // Returns once opensm has read the file, which it does as it starts a sweep.
  Result<> reload(Instant deadline) const;

 private:
  Path conf_;
};

}  // namespace davit::ib
