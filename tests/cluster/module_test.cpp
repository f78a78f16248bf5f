#include "tests/cluster/cluster.h"

namespace davit::test {
namespace {

// One card with slots, and a firmware "dsp" with two small slots and a large one.
class Modules : public Cluster {
 protected:
  void SetUp() override {
    up("--nodes 1 --cards 1");
    sandbox("kill", "agent:n1");
    ok(fmt::format(R"(mkdir card dsp; rm -r $BOX/n1/state
      printf '[[drivers.command]]\ncommand = ["%s", "%s"]\ncards = ["{}"]\n' \
        $BOX/lib/slotted-card $PWD/card >>$BOX/etc/agent-n1.toml
      for kernel in frame {{small0,small1}}_{{fir,iir,crc}} large0_{{svd,qr}}; do
        davit sandbox image vadd dsp/$kernel.xclbin --kernel $kernel
      done)",
                   kBdf0));
    sandbox("start", "agent:n1");
    std::string manifest = R"(format = 1
name = "dsp"
images = ["frame.xclbin"]
slots = { small = 2, large = 1 }
[[module]]
name = "dma"
)";
    for (const char* name : {"fir", "iir", "crc"}) {
      manifest += fmt::format(
          "[[module]]\nname = '{0}'\nsize = 'small'\nimages = ['small0_{0}.xclbin', "
          "'small1_{0}.xclbin']\n",
          name);
    }
    for (const char* name : {"svd", "qr"}) {
      manifest += fmt::format(
          "[[module]]\nname = '{0}'\nsize = 'large'\nimages = ['large0_{0}.xclbin']\n", name);
    }
    write("dsp/firmware.toml", manifest);
    ok("davit fw sync dsp");
    await("the card", [&] { return node_field("n1", "%f").find("can_dsp") != std::string::npos; });
  }

  // What the card has been given since the last call.
  std::string loads() const { return ok("touch card/log; xargs <card/log; rm card/log"); }
};

TEST_F(Modules, AJobGetsThemByTheCheapestWay) {
  const auto slots_for = [&](const char* modules) {
    return run(fmt::format("--fpga-module={}", modules), "echo $DAVIT_FPGA_FW $DAVIT_FPGA_SLOTS");
  };
  EXPECT_EQ(slots_for("fir,svd"), "dsp svd=large0,fir=small0");
  EXPECT_EQ(loads(), "load frame load-slot large0_svd load-slot small0_fir");
  EXPECT_EQ(slots_for("dma,fir"), "dsp fir=small0");
  EXPECT_EQ(loads(), "");
  EXPECT_EQ(slots_for("iir"), "dsp iir=small1");
  EXPECT_EQ(loads(), "load-slot small1_iir");
  EXPECT_EQ(slots_for("crc,fir"), "dsp fir=small0,crc=small1");
  EXPECT_EQ(loads(), "load-slot small1_crc");
  EXPECT_EQ(slots_for("vadd"), "vadd");
  EXPECT_EQ(loads(), "load vadd");
  EXPECT_EQ(total_loads(), 2);
  EXPECT_EQ(card("n1:0")["slot_loads"], 4);

  // Of two firmwares that offer a module, the one on the card is taken, whichever that is.
  ok("davit sandbox image vadd both.xclbin --kernel both; davit fw add both both.xclbin --modules "
     "vadd,dma");
  EXPECT_EQ(slots_for("vadd"), "vadd");
  EXPECT_EQ(slots_for("vadd,dma"), "both");
  EXPECT_EQ(slots_for("vadd"), "both");
  EXPECT_EQ(loads(), "load both");

  EXPECT_THAT(refused("sbatch --fpga-module=fur --wrap true"),
              HasSubstr(R"(unknown module "fur"; did you mean "fir"?)"));
  for (const char* asked : {"svd,qr", "fir,vadd", "fir --fpga-fw=vadd"}) {
    EXPECT_THAT(refused(fmt::format("sbatch --fpga-module={} --wrap true", asked)),
                testing::ContainsRegex("can hold .* at once|cannot hold fir[.]"))
        << asked;
  }
  EXPECT_THAT(refused("salloc --fpga-module=fir srun --fpga-module=iir true"),
              HasSubstr("its job was not given"));
}

TEST_F(Modules, ARunningJobAsksForOthersOnItsOwnCard) {
  const int job = occupy("--fpga-module=fir",
                         "module-probe fir iir crc matmul fft nothing; srun printenv DAVIT_FPGA_FW",
                         kFirstUser);
  EXPECT_EQ(output(job), R"(fir: 0 loaded dsp@1 small0
iir: 0 slot dsp@1 small1
crc: 0 slot dsp@1 small0
matmul: 0 image matmul@1 
fft: 1   fft@1, which has fft, is built for another shell, and changing the shell needs a reboot
nothing: 2   no firmware that you may use can hold nothing; see: davit fw list -m
matmul)");
  EXPECT_THAT(
      loads(),
      testing::EndsWith(
          "load frame load-slot small0_fir load-slot small1_iir load-slot small0_crc load matmul"));
  EXPECT_THAT(run("", fmt::format("SLURM_JOB_ID={} module-probe fir", job), kSecondUser),
              HasSubstr("fir: 3"));
  EXPECT_THAT(run("", "module-probe fir", kFirstUser), HasSubstr("fir: 3"));
  EXPECT_EQ(loads(), "");
  finish(job);
}

TEST_F(Modules, APartialLoadThatDoesNotReadBackFailsTheJob) {
  ok("touch card/deaf");
  const int job = submit("--fpga-module=fir", "echo ran");
  EXPECT_EQ(outcome(job), "FAILED");
  EXPECT_THAT(output(job),
              HasSubstr("cannot load module fir into slot small0: the card does not read it back"));
  await_card("n1:0", "free");
}

}  // namespace
}  // namespace davit::test
