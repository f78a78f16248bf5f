// The command lines of a private fabric: ibsim, a real opensm on it, and programs that use it.
#pragma once

#include <map>

#include "common/os/files.h"
#include "common/text.h"

namespace davit::sim {

// ibsim's description of a fat tree with adapters n1, n2, ... under leaf0, leaf1, ..., each with a
// link to every one of spine0, spine1, ...
std::string fat_tree(int hosts, int hosts_a_leaf, int spines);

class SimulatedFabric {
 public:
  // `folder` names the fabric: its sockets are found by it.
  explicit SimulatedFabric(Path folder) : folder_(std::move(folder)) {}

  // Writes the files that the commands need. ibsim runs its `console`, which is a FIFO.
  Result<> create(std::string_view topology, std::string_view opensm_text) const;

  const Path& folder() const { return folder_; }
  Path opensm_conf() const { return folder_ / "opensm.conf"; }
  Path console() const { return folder_ / "console"; }

  Strings ibsim_command() const;
  // It reads NAME.conf and writes NAME.log, so a standby needs a name of its own.
  Strings opensm_command(const std::string& host, const std::string& name = "opensm") const;
  // To be followed by a program, which then has the adapter of `host`, or the fabric's first port.
  Strings on_host(const std::string& host) const;

  bool is_listening() const;
  // How many sweeps have ended with the subnet up.
  int sweeps() const;
  // Such as `Unlink "n2"`. ibsim acts on it before it takes another client's packet.
  Result<> tell(std::string_view line) const;
  // ibsim has ten places for clients, and keeps that of one that was killed. `ibsim_log` is where
  // its output goes.
  Result<> free_places_of_the_dead(const Path& ibsim_log) const;

 private:
  using Clients = std::map<int, pid_t>;  // By place.
  Result<Clients> attached(const Path& ibsim_log) const;
  std::string socket_name() const;
  Path folder_;
};

}  // namespace davit::sim
