#include "tests/cluster/cluster.h"

namespace davit::test {
namespace {

class Diskless : public Cluster {
 protected:
  // Only the configuration and the credential are left, and whatever the cards' memory holds.
  void boot_afresh() const {
    sandbox("kill", "node:n1");
    ok("rm -r $BOX/n1/state");
    sandbox("reboot", "n1");
  }
  void await_in_slurm(const std::string& format, const std::string& text) const {
    await("Slurm to show " + text,
          [&] { return node_field("n1", format).find(text) != std::string::npos; });
  }
};

TEST_F(Diskless, ANodeRejoinsWithItsDrainsAndNobodyGetsAnothersData) {
  up("--nodes 1");
  ok("davit card drain n1:1 --reason fan");
  for (const char* next : {"--fpga-fw=vadd", "--gres=fpga:1"}) {
    run("--fpga-fw=vadd", "card-probe write $DAVIT_FPGA_BDF secret", kFirstUser);
    ok("davit node drain n1 --reason cable");
    boot_afresh();
    await_in_slurm("%E", "davit: cable");
    ok("davit node resume n1");
    await_in_slurm("%f", "davit_can_vadd@1");
    EXPECT_EQ(run(next, "echo $DAVIT_FPGA_BDF $(card-probe read $DAVIT_FPGA_BDF)", kSecondUser),
              kBdf0 + " [][]");
  }
  EXPECT_EQ(card("n1:1")["reason"], "fan");
  // The new agent counts its events from one again, and none is taken for a repeat.
  await("the events", [&] { return ok("davit events -n 1000 | grep -c 'leased to'") == "4"; });
}

TEST_F(Diskless, WithTheManagerDownANodeOffersNoCardThatMayBeDrained) {
  up("--nodes 1");
  ok("davit card drain n1:0 --reason fan");
  sandbox("kill", "manager");
  boot_afresh();
  await_in_slurm("%G", "fpga:sim:0");
  EXPECT_EQ(run("", "echo ran"), "ran");

  sandbox("start", "manager");
  await_in_slurm("%G", "fpga:sim:1");
  EXPECT_EQ(run("--gres=fpga:1", "echo $DAVIT_FPGA_BDF"), kBdf1);
  EXPECT_THAT(card_log("n1", 0).back(), testing::StartsWith("boot"));
}

}  // namespace
}  // namespace davit::test
