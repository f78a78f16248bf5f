#pragma once

#include "common/os/layout.h"
#include "tests/cluster/cluster.h"
#include "tests/unit/ib_qos/private_fabric.h"

namespace davit::test {

class Classes : public Cluster {
 protected:
  sim::SimulatedFabric fabric() const { return sim::SimulatedFabric(box() / "parts/ib_qos"); }
  std::string opensm_conf() const { return must(read_file(fabric().opensm_conf())); }

  // Edits manager.toml, and returns when `davit qos plan` shows `sign`.
  void configure(const std::string& sed_script, const std::string& sign) const {
    edit("manager.toml", sed_script);
    reload("manager");
    await_output("davit qos plan --json", sign);
  }

  void await_output(const std::string& command, const std::string& sign) const {
    await(sign, [&] { return sh(command).out.find(sign) != std::string::npos; });
  }

  // The low table of n2's adapter, as a tool that is not ours reads it.
  std::string low_weights() const {
    return ok(join(fabric().on_host("n2"), " ") +
              " /usr/sbin/smpquery -D vlarb 0 | grep -m1 WEIGHT | tr -d ' ' | cut -d'|' -f2-4");
  }

  // Writes to every port that answers, behind opensm's back.
  void overwrite_ports(const std::string& conf) const {
    const Scratch scratch;
    ib::FabricProgram tool{
        fabric().on_host("n1"),
        {.opensm_conf = scratch.write("conf", conf), .state_dir = scratch / "state"}};
    tool.command.push_back(Layout(test_prefix()).private_file("davit-fabric"));
    must(tool.call(ib::fabric_verb::kRepair, {.unverifiable = {"high_limit"}}, now() + 1min));
  }

  void signal_opensm(int number) const {
    ok(fmt::format("kill -{} $(cut -d' ' -f1 $BOX/run/opensm.pid)", number));
  }
};

}  // namespace davit::test
