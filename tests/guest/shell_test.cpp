#include "tests/guest/guest.h"

namespace davit::test {
namespace {

using testing::ElementsAre;

class ShellChange : public Guest {
 protected:
  void await_change(std::size_t id) const {
    Json change;
    await("the shell change", [&] {
      const Json all = json("davit op list --all");
      if (all.size() >= id) change = all[id - 1];
      return !change.is_null() && change["state"] != "running";
    });
    if (change["state"] != "done") throw std::runtime_error(to_text(change) + events());
  }
  void flash(const std::string& shell, std::size_t id) const {
    sh("davit node flash n1 --shell " + shell);  // It ends with the guest's power, if not before.
    await_change(id);
    EXPECT_EQ(card("n1:0")["shell"], shell);
  }
};

TEST_F(ShellChange, AJobGetsItsShellThroughXbmgmtAndAColdBoot) {
  up("u200");
  const int job =
      submit("--fpga-fw=fft", "card-probe load $DAVIT_FPGA_BDF $DAVIT_FPGA_IMAGE", kFirstUser);
  EXPECT_EQ(outcome(job), "COMPLETED") << output(job);
  await_change(1);
  EXPECT_THAT(card_log(0, "boot"),
              ElementsAre("boot xilinx_u200_xdma_201830_2", "boot xilinx_u200_xdma_201830_3"));
  EXPECT_THAT(card_log(0, "load"), testing::Contains("load fft 1000"));
  EXPECT_THAT(card_log(0, "satellite"), testing::IsEmpty());

  // The controller is rewritten where the package brings another version.
  set_card_file(0, "satellite", "4.1.0");
  power_cycle();
  await_card("n1:0", "free");
  flash("xilinx_u200_xdma_201830_2", 2);
  EXPECT_THAT(card_log(0, "satellite"), ElementsAre("satellite 4.2.0"));
  EXPECT_THAT(run("--fpga-fw=vadd", kVadd, kFirstUser), kSumsAreRight);
}

TEST_F(ShellChange, ASecondStageChangesWithoutARebootAndComesBackAfterOne) {
  const std::string stage = "xilinx_u250_gen3x16_xdma_shell_";
  up("u250");
  run("--fpga-fw=fft", "true", kFirstUser);
  await_change(1);
  EXPECT_EQ(card_log(0, "boot").size(), 1);
  EXPECT_THAT(card_log(0, "flash"), testing::IsEmpty());

  power_cycle();
  await_card("n1:0", "free");
  run("--fpga-fw=fft", "true", kFirstUser);

  // This one needs another base.
  flash(stage + "3_1", 2);
  EXPECT_EQ(card_log(0, "boot").back(), "boot xilinx_u250_gen3x16_base_3");
  EXPECT_THAT(card_log(0, "stage"),
              ElementsAre("stage " + stage + "4_1", "stage " + stage + "2_1",
                          "stage " + stage + "2_1", "stage " + stage + "3_1"));
  EXPECT_THAT(card_log(0, "satellite"), testing::IsEmpty());
}

}  // namespace
}  // namespace davit::test
