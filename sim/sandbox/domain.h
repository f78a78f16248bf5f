// How a domain plugs into the sandbox.
#pragma once

#include <functional>
#include <map>

#include "common/os/layout.h"
#include "common/os/subprocess.h"
#include "sim/sandbox/sandbox.h"

namespace davit::sim {

struct Daemon {
  std::string name;  // Of its pid file and log, and for `davit sandbox kill|start`.
  std::string host;  // A node, kHeadHost, or empty for the real host.
  Command command;
  std::function<bool()> answers;
  std::function<Result<>()> before_start;  // Optional.
};

// The files of the sandbox's etc/, by name.
using ConfigFiles = std::map<std::string, std::string>;

// A domain keeps its files in `sandbox.dir / "parts" / its name`.
class Domain {
 public:
  virtual ~Domain() = default;

  // Runs before the files are written, and may change them.
  virtual Result<> populate(const Sandbox&, const Layout&, ConfigFiles&) const { return {}; }
  // Started in this order, after Slurm and before the manager and the agents.
  virtual std::vector<Daemon> daemons(const Sandbox&, const Layout&) const { return {}; }
  // NAME=VALUE for the node's agent and for `davit sandbox exec`. LD_PRELOAD adds up.
  virtual Strings environment(const Sandbox&, const std::string& /*node*/) const { return {}; }
  // When all else is up. `run` runs a command as the sandbox's administrator.
  using Run = std::function<Result<std::string>(Strings)>;
  virtual Result<> finish(const Sandbox&, const Layout&, const Run& /*run*/) const { return {}; }
  // When all else is down.
  virtual void clean_up(const Sandbox&) const {}
};

// Copies it for users who cannot read the installation.
Result<> copy_program(const Path& from, const Path& to);

std::shared_ptr<Domain> make_fpga_domain();
std::shared_ptr<Domain> make_ib_qos_domain();
std::shared_ptr<Domain> make_ckpt_domain();
std::shared_ptr<Domain> make_rtc_domain();

}  // namespace davit::sim
