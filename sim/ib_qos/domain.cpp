// The sandbox's fabric: each node has an adapter in ibsim, and a real opensm runs on n1.
#include "sim/sandbox/domain.h"

#include <set>
#include <thread>

#include "ib_qos/plan.h"
#include "sim/ib_qos/simulated_fabric.h"

namespace davit::sim {
namespace {

constexpr const char* kSubnetManagerHost = "n1";
// What ibsim's ports are like.
constexpr ib::PortShape kSimulatedPort{.mtu = 2048};

SimulatedFabric fabric_of(const Sandbox& sandbox) {
  return SimulatedFabric(sandbox.dir / "parts/ib_qos");
}

void add_after(std::string& text, std::string_view line, std::string_view addition) {
  const std::size_t at = text.find(line);
  if (at != std::string::npos) text.insert(at + line.size(), addition);
}

// opensm starts with the planned tables, as after `davit qos apply`.
Result<std::string> first_opensm_conf() {
  const ib::QosPolicy policy{{{"default", 0}, {"latency", 1, true}, {"bulk", 2, false, 25}}};
  const ib::Survey ports{{{{ib::PortKind::adapter, kSimulatedPort}}}};
  return "# The sandbox's opensm.\n" + ib::keys_text(TRY(ib::make_plan(policy, ports)).keys);
}

class FabricDomain : public Domain {
 public:
  Result<> populate(const Sandbox& sandbox, const Layout&, ConfigFiles& files) const override {
    if (!sandbox.with_davit) return {};
    const SimulatedFabric fabric = fabric_of(sandbox);
    TRY(fabric.create(fat_tree(sandbox.nodes, sandbox.nodes > 8 ? 8 : 2, 2),
                      TRY(first_opensm_conf())));

    std::string& manager = files["manager.toml"];
    add_after(manager, "sl = 1\n", "priority = true\n");
    add_after(manager, "sl = 2\n", "share = 25\n");
    manager.insert(manager.find("[[qos.class]]"),
                   fmt::format("[qos]\nsubnet_managers = \"{}\"\nunverifiable = [\"high_limit\"]\n"
                               "verify_interval = \"10s\"\napply_timeout = \"20s\"\n\n",
                               kSubnetManagerHost));

    std::string& slurm = files["slurm.conf"];
    if (slurm.find("\nLicenses=") == std::string::npos) slurm += "Licenses=\n";
    std::string licenses;
    for (const int sl : {0, 1, 2})
      licenses += fmt::format("{}:{},", ib::license_name(sl), ib::kLicenseSize);
    if (slurm.ends_with("Licenses=\n")) licenses.pop_back();
    add_after(slurm, "\nLicenses=", licenses);

    for (int number = 1; number <= sandbox.nodes; ++number) {
      const std::string node = fmt::format("n{}", number);
      // ibsim has places for ten clients, so all nodes but the first take turns at six.
      Strings wrapper;
      if (number > 1)
        wrapper = {"flock", "-F", fabric.folder() / fmt::format("turn{}", number % 6)};
      std::ranges::move(fabric.on_host(node), std::back_inserter(wrapper));
      files["agent-" + node + ".toml"] += fmt::format(
          "\n[qos]\nopensm_conf = \"{}\"\nwatch_interval = \"3s\"\nwrapper = [\"{}\"]\n",
          (number == 1 ? fabric.opensm_conf() : fabric.folder() / (node + ".conf")).native(),
          join(wrapper, "\", \""));
    }
    return {};
  }

  std::vector<Daemon> daemons(const Sandbox& sandbox, const Layout&) const override {
    const SimulatedFabric fabric = fabric_of(sandbox);
    return {{"ibsim", kHeadHost, {fabric.ibsim_command()}, [=] { return fabric.is_listening(); }},
            {"opensm",
             kSubnetManagerHost,
             {fabric.opensm_command(kSubnetManagerHost)},
             [=, earlier = fabric.sweeps()] { return fabric.sweeps() > earlier; },
             [=, log = sandbox.log("ibsim")] { return fabric.free_places_of_the_dead(log); }}};
  }

  // Until the agents have told Slurm, it would refuse a job of any class.
  Result<> finish(const Sandbox& sandbox, const Layout&, const Run& run) const override {
    const auto all_carry = [&]() -> Result<bool> {
      const Strings lines = split(TRY(run({"sinfo", "-hN", "-o%N %b"})), "\n");
      std::set<std::string> nodes;
      for (const std::string& line : lines) {
        if (line.find("davit_sl_1") != std::string::npos)
          nodes.insert(line.substr(0, line.find(' ')));
      }
      const std::string snapshot = TRY(read_file(sandbox.dir / "manager/snapshot"));
      return std::ssize(nodes) == sandbox.nodes && snapshot.find(" nowhere\n") == std::string::npos;
    };
    for (const Instant deadline = now() + 1min; !TRY(all_carry());) {
      if (now() > deadline) return fail("the nodes do not carry the classes; see: davit qos ports");
      std::this_thread::sleep_for(20ms);
    }
    return {};
  }
};

}  // namespace

std::shared_ptr<Domain> make_ib_qos_domain() { return std::make_shared<FabricDomain>(); }

}  // namespace davit::sim
