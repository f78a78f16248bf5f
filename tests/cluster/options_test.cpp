// The ways in which a job's options can reach Davit.

#include "tests/cluster/cluster.h"

namespace davit::test {
namespace {

using Options = Cluster;

TEST_F(Options, OneThatIsGivenTwiceMustAgreeButTheCommandLineOverridesTheScript) {
  up("--nodes 1");
  for (const char* command : {"sbatch --wrap true", "salloc", "srun"}) {
    EXPECT_THAT(refused(fmt::format("{} --fpga-fw=vadd --fpga-fw matmul{}", command,
                                    command[1] == 'b' ? "" : " true")),
                AllOf(HasSubstr("given twice"), HasSubstr("--fpga-fw=A,B")));
  }
  write("twice.sh", "#!/bin/sh\n#SBATCH --ib-sl=1\n#SBATCH -n1 --ib-sl=2\ntrue");
  EXPECT_THAT(refused("sbatch twice.sh"), HasSubstr("gives --ib-sl twice"));
  EXPECT_EQ(run("--fpga-fw=vadd --fpga-fw=vadd", "#SBATCH --fpga-fw=matmul\necho $DAVIT_FPGA_FW"),
            "vadd");
}

TEST_F(Options, AJobSubmittedFromSallocsShellAsksOnlyForWhatItNames) {
  up("--nodes 1 --cards 1");
  EXPECT_EQ(
      ok("salloc -Q --fpga-fw=vadd --ib-sl=1 sh -c 'sbatch -Q -W -o inner --wrap \"srun env\" && "
         "srun printenv DAVIT_FPGA_FW'"),
      "vadd");
  EXPECT_THAT(read("inner").value(),
              AllOf(HasSubstr("SLURM_JOB_ID"), Not(testing::ContainsRegex("DAVIT_(FPGA|IB)"))));
}

TEST_F(Options, RefusalsEndWithACodeThatFits) {
  up("--nodes 1 --cards 1");
  ok("davit fw limit matmul --groups root");
  for (const auto& [options, code] : {std::pair("--fpga-fw=vad", "Invalid argument"),
                                      {"--fpga-fw=mine.xclbin", "write --fpga-fw=./FILE"},
                                      {"--fpga-fw=matmul", "Access/permission denied"},
                                      {"--fpga-fw=vadd:2", "Invalid generic resource"}}) {
    EXPECT_THAT(refused(fmt::format("sbatch {} --wrap true", options), kFirstUser),
                AllOf(HasSubstr(code), Not(HasSubstr("Unspecified"))));
  }
}

using Terminal = Cluster;

TEST_F(Terminal, HasColoursAndAProgressBarAndAPipeHasNeither) {
  up("--nodes 1 --cards 1");
  const auto on_terminal = [&](const std::string& command) {
    return ok(fmt::format("TERM=xterm script -qec '{}' /dev/null", command));
  };
  EXPECT_THAT(on_terminal("davit card list"), HasSubstr("\033[32mfree\033[0m"));
  EXPECT_THAT(on_terminal("NO_COLOR=1 davit card list"), Not(HasSubstr("\033")));
  EXPECT_THAT(on_terminal("davit node reprogram n1 --fw vadd"), HasSubstr("....] 1 card to go"));
  EXPECT_THAT(ok("TERM=xterm davit node reprogram n1 --fw matmul 2>&1"),
              AllOf(testing::StartsWith("operation 2 is under way"), Not(HasSubstr("\033"))));
  EXPECT_THAT(ok("davit"), HasSubstr("why"));
}

}  // namespace
}  // namespace davit::test
