// A sandbox of one node, whose fabric can be swapped for a larger one.
#pragma once

#include "sim/ib_qos/simulated_fabric.h"
#include "tests/support/test_sandbox.h"

namespace davit::test {

class FabricSandbox : public TestSandbox {
 public:
  // Neither the manager's verify nor the agent's watch runs against the measurement.
  explicit FabricSandbox(const std::string& options = "")
      : TestSandbox("--nodes 1 --cards 0 " + options) {
    shell(R"(sed -i 's/^verify_interval.*/verify_interval = "1h"/' $BOX/etc/manager.toml &&
             sed -i 's/^watch_interval.*/watch_interval = "1h"/' $BOX/etc/agent-n1.toml &&
             for daemon in manager agent:n1; do
               davit sandbox kill $BOX $daemon && davit sandbox start $BOX $daemon
             done)");
  }

  sim::SimulatedFabric fabric() const { return sim::SimulatedFabric(dir() / "parts/ib_qos"); }

  void swap_fabric(const std::string& topology) const {
    must(replace_file(fabric().folder() / "topology", topology));
    shell(R"(for daemon in opensm ibsim; do davit sandbox kill $BOX $daemon; done
             rm $BOX/parts/ib_qos/guid2*
             davit sandbox start $BOX ibsim && davit sandbox start $BOX opensm)");
    await("davit qos verify");
  }

  std::string shell(const std::string& command) const {
    const Finished finished = sh(command);
    if (finished.status != 0) throw std::runtime_error(command + ": " + finished.err);
    return finished.out;
  }

  void await(const std::string& command) const {
    if (!eventually([&] { return sh(command).status == 0; })) shell(command);
  }
};

class Timings {
 public:
  void time(const std::function<void()>& work) {
    const Instant start = now();
    work();
    ms_.push_back(std::chrono::duration<double, std::milli>(now() - start).count());
    std::ranges::sort(ms_);
  }
  double median() const { return ms_.at(ms_.size() / 2); }
  void print(std::string_view label) const {
    fmt::print("{:48}{:9.1f} ms   ({:.1f} to {:.1f})\n", label, median(), ms_.at(ms_.size() / 4),
               ms_.at(ms_.size() * 3 / 4));
  }

 private:
  std::vector<double> ms_;
};

}  // namespace davit::test
