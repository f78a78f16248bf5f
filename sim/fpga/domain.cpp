// Gives each card of the sandbox a JTAG cable, and the catalog the firmware `counter`.

#include "sim/sandbox/domain.h"

#include <set>
#include "common/os/subprocess.h"
#include "fpga/jtag/xvc_firewall.h"
#include "fpga/state/card_state.h"
#include "fpga/state/helper_request.h"
#include "sim/fpga/counter_image.h"
#include "sim/fpga/fabric_link.h"

namespace davit::sim {
namespace {

struct CabledCard {
  std::string node;
  std::string bdf;
  std::string host;  // A sandbox has few ports, but loopback has many addresses.
  Path folder;
};

int cable_port(const Sandbox& sandbox) { return sandbox.manager_port() - 1; }
Path counter_image(const Sandbox& sandbox) { return sandbox.dir / "firmware/counter.xclbin"; }

std::vector<CabledCard> cabled_cards(const Sandbox& sandbox) {
  std::vector<CabledCard> cards;
  int number = 0;
  for (const std::string& node : sandbox.node_names()) {
    ++number;
    for (int index = 0; index < sandbox.cards; ++index) {
      cards.push_back({node, fmt::format("0000:{:02x}:00.1", 0x3b + (index * 0x10)),
                       fmt::format("127.77.{}.{}", number, index + 1),
                       sandbox.node_dir(node) / fmt::format("card{}", index)});
    }
  }
  return cards;
}

class FpgaDomain : public Domain {
 public:
  Result<> populate(const Sandbox& sandbox, const Layout& layout,
                    ConfigFiles& files) const override {
    if (!sandbox.with_davit) return {};
    // The inputs stay, for trying `davit fw state-map` on.
    TRY(write_counter_image({}, sandbox.dir / "parts/fpga", counter_image(sandbox)));
    const Path example = layout.private_file("davit-example-counter");
    if (path_exists(example)) TRY(copy_program(example, sandbox.dir / "bin" / example.filename()));

    TRY(write_profile("sim", sandbox.etc("sim-profile.toml")));
    const fpga::Profile profile = TRY(fpga::read_profile(sandbox.etc("sim-profile.toml")));
    for (const CabledCard& card : cabled_cards(sandbox)) {
      const std::string cable = fmt::format("{}:{}", card.host, cable_port(sandbox));
      files.at("agent-" + card.node + ".toml") += fmt::format(
          "\n[[card_state]]\ncard = \"{}\"\nxvc = \"{}\"\nprofile = \"sim-profile.toml\"\n",
          card.bdf, cable);
      // As if an administrator had run the self-test, which would take a job on each node.
      const Path folder = sandbox.node_dir(card.node) / "state/fpga";
      TRY(fpga::Approval{fpga::approval_path(folder, card.bdf), cable}.grant(profile));
    }
    return {};
  }

  std::vector<Daemon> daemons(const Sandbox& sandbox, const Layout& layout) const override {
    const std::vector<CabledCard> cards = cabled_cards(sandbox);
    if (cards.empty()) return {};
    Strings arguments{layout.private_file("davit-sim-fpga"), std::to_string(cable_port(sandbox))};
    for (const CabledCard& card : cards)
      arguments.insert(arguments.end(), {card.host, card.folder});
    return {{"fpgas", kHeadHost, {arguments}, [last = cards.back().folder] {
               return path_exists(last / kFabricSocket);
             }}};
  }

  // The nodes share the host's network, where their agents have closed the cables' ports.
  void clean_up(const Sandbox& sandbox) const override {
    std::set<std::uint16_t> ports{static_cast<std::uint16_t>(cable_port(sandbox))};
    for (const Path& file : expand_glob(sandbox.etc("agent-*.toml"))) {
      std::ignore = ConfigTable::load(file, [&](ConfigTable& root) {
        for (const fpga::XvcAddress& server : fpga::read_xvc_servers(root))
          ports.insert(server.port);
      });
    }
    for (const std::uint16_t port : ports) {
      std::ignore =
          run_command({{"nft", "delete", "table", "inet", fpga::xvc_table(port)}}, now() + 30s);
    }
  }

  Result<> finish(const Sandbox& sandbox, const Layout& layout, const Run& run) const override {
    TRY(run({layout.program("davit"), "fw", "add", "counter", counter_image(sandbox),
             "--description", kCounterDescription}));
    return {};
  }
};

}  // namespace

std::shared_ptr<Domain> make_fpga_domain() { return std::make_shared<FpgaDomain>(); }

}  // namespace davit::sim
