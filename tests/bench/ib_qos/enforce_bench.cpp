// qos-enforce-bench [ROUNDS]: what an enforced class adds to a launch, on a switch of 40 ports.
// Each figure is a median, with the quartiles.
#include <thread>

#include "tests/bench/ib_qos/fabric_sandbox.h"

int main(int argc, char** argv) try {
  using namespace davit;
  const int rounds = argc > 1 ? std::stoi(argv[1]) : 100;
  // With PrologFlags=Alloc, srun waits for the prolog in steps of 100 ms, which would hide the
  // cost.
  const test::FabricSandbox sandbox("--slurm-conf PrologFlags=");
  sandbox.swap_fabric(sim::fat_tree(40, 20, 20));
  sandbox.shell(R"(sed -i 's/^sl = 1$/&\nenforce = true/' $BOX/etc/manager.toml &&
                   kill -HUP $(cut -d' ' -f1 $BOX/run/manager.pid))");
  sandbox.await("grep class_enforced $BOX/manager/snapshot && davit qos verify");
  sandbox.await("srun --ib-sl=latency true");

  const std::string is_closed = "davit qos verify >open && ! grep '\"n1\"' open";
  std::map<std::string, test::Timings> timings;
  Strings order{"bulk", "latency"};
  for (int round = 0; round < rounds; ++round) {
    for (const std::string& name : order) {
      // Each launch has the whole fence to open, and no epilog to wait for.
      sandbox.await("! squeue -h | grep . && " + is_closed);
      std::this_thread::sleep_for(50ms);
      const Command launch = sandbox.bare({"srun", "--ib-sl=" + name, "true"});
      timings[name].time([&] { test::must(output_of(launch, now() + 1min)); });
    }
    std::ranges::reverse(order);
  }
  timings["bulk"].print("srun in a class that is not enforced");
  timings["latency"].print("srun in an enforced class");
  fmt::print("enforcement adds {:.1f} ms; the target is 20\n",
             timings["latency"].median() - timings["bulk"].median());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
