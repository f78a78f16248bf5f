#include "tests/cluster/cluster.h"

namespace davit::test {
namespace {

class Submission : public Cluster {
 protected:
  // As at a site that calls only davit.submit.
  void let_edits_through() const { edit("job_submit.lua", "s/davit.modify(.*)/slurm.SUCCESS/"); }
};

TEST_F(Submission, ABadRequestIsRefusedWithTheCauseAndTheChoices) {
  up();
  const std::vector<std::pair<std::string, std::string>> cases{
      {"--fpga-fw=vad",
       R"(unknown firmware "vad"; did you mean "vadd"? Choose from: counter, fft, matmul, vadd)"},
      {"--fpga-fw=vadd@7", R"(has no version "7". Choose from: 1)"},

      {"--fpga-fw='%s&a|b'", R"(unknown firmware "%s&a|b")"},
      {"--ib-sl=9", "Choose from: 0 (default), 1 (latency), 2 (bulk)"},
      {"--ib-sl=fast", R"("fast" is not a service level or class)"},
      {"--ib-sl=-1", R"("-1" is not a service level or class)"},
      {"--fpga-fw=vadd --gres=fpga:3",
       "no node has 3 cards for vadd@1. One node can give: up to 2 of sim"},
      {"--gres=fpga:3", "no node has 3 cards. One node can give: up to 2 of sim"},
      {"--gres=fpga:u280:1", R"(no node has 1 "u280" card)"},
      {"--gres=fpga:a:1,fpga:sim:1", "ask for cards once"},
      {"--fpga-fw=vadd --gres=fpga:0", "needs at least one card"},
      {"--fpga-fw=vadd -C 'odd*1'", "a node count (*)"}};
  for (const auto& [options, message] : cases) {
    for (const char* command : {"sbatch {} --wrap true", "srun {} true", "salloc {} true"}) {
      EXPECT_THAT(refused(fmt::format(fmt::runtime(command), options), kFirstUser),
                  HasSubstr(message));
    }
  }
  EXPECT_EQ(ok("squeue -h -t all"), "");
}

TEST_F(Submission, AForgedOptionVariableYieldsNoCard) {
  up("--nodes 1");
  const std::string forged = "--export=ALL,_SLURM_SPANK_OPTION_davit_fpga_fw=";
  for (const char* value : {"vadd", "../../etc/passwd"}) {
    const int job = submit(forged + value, "echo ran", kFirstUser);
    EXPECT_EQ(outcome(job), "FAILED");
    EXPECT_THAT(output(job), AllOf(HasSubstr("its job was given none"), Not(HasSubstr("ran\n"))));
  }
  EXPECT_THAT(refused("_SLURM_SPANK_OPTION_davit_ib_sl=7 srun true", kFirstUser),
              HasSubstr("was given none"));
  EXPECT_THAT(refused("SLURM_SPANK__SLURM_SPANK_OPTION_davit_ib_sl=7 srun true", kFirstUser),
              HasSubstr("Choose from"));
  EXPECT_EQ(run("--export=ALL,DAVIT_FPGA_BDF=" + kBdf0, "echo ${DAVIT_FPGA_BDF-none}", kFirstUser),
            "none");
  EXPECT_THAT(events(), Not(HasSubstr("leased")));
}

TEST_F(Submission, ExportNoneStillGetsItsCardAndServiceLevel) {
  up();
  EXPECT_THAT(run("--export=NONE --fpga-fw=vadd --ib-sl=2",
                  "echo $DAVIT_FPGA_FW $UCX_IB_SL; " + (box() / "bin/davit-example-vadd").native()),
              AllOf(HasSubstr("vadd 2\n"), HasSubstr("4096 of 4096")));
}

TEST_F(Submission, AStepCannotAskForAnotherFirmwareOrClass) {
  up("--nodes 1");
  EXPECT_THAT(refused("salloc --fpga-fw=vadd srun --fpga-fw=matmul echo ran"),
              HasSubstr("this step asks for --fpga-fw=matmul, but its job was given vadd@1"));
  EXPECT_THAT(refused("salloc srun --fpga-fw=matmul true"), HasSubstr("its job was given none"));
  EXPECT_THAT(refused("salloc --ib-sl=2 srun --ib-sl=1 true"), HasSubstr("its job was given bulk"));
  EXPECT_EQ(
      run("--fpga-fw=vadd --ib-sl=2", "srun --fpga-fw=vadd@1 --ib-sl=bulk printenv DAVIT_FPGA_FW"),
      "vadd");
  EXPECT_EQ(total_loads(), 1);
}

TEST_F(Submission, AnEditKeepsThePinnedRequest) {
  up();
  const int job = submit("--hold --fpga-fw=vadd",
                         "hostname; test -r /dev/gpu0 && davit-example-vadd", kFirstUser);
  const std::string update = fmt::format("scontrol update job={} ", job);
  refused(update + "Gres=fpga:2", kFirstUser);
  refused(update + "AdminComment=davit:1", kFirstUser);
  ok(update + "Features=even", kFirstUser);
  ok(update + "Gres=gpu:1", kFirstUser);
  ok(update + "AdminComment=ticket-7");
  EXPECT_THAT(job_field(job, "%f %b"),
              testing::MatchesRegex("even&davit_can_vadd@1 gres[:/]gpu:1,gres[:/]fpga:sim:1"));
  ok(fmt::format("scontrol release {}", job), kFirstUser);
  EXPECT_EQ(outcome(job), "COMPLETED");
  EXPECT_THAT(output(job), testing::StartsWith("n2\nvadd on"));

  const int plain = submit("--hold", "true", kFirstUser);
  refused(fmt::format("scontrol update job={} Gres=fpga:1", plain), kFirstUser);
}

TEST_F(Submission, AnEditThatGetsThroughYieldsNoWrongCard) {
  up();
  let_edits_through();
  // Or the manager might give n2 the shell that the edited job needs.
  edit("manager.toml", "/^auto_flash/d");
  reload("manager");
  ok("echo davit_sim_dsp_1 | tee $BOX/n2/card?/attributes/rom.u.0/VBNV");
  await("n2 to lose vadd",
        [&] { return node_field("n2", "%b").find("davit_can_vadd") == std::string::npos; });
  const auto edited = [&](const std::string& options, const std::string& change) {
    const int job = submit("--hold " + options, "echo cards: ${DAVIT_FPGA_BDF-none}", kFirstUser);
    ok(fmt::format("scontrol update job={0} {1} && scontrol release {0}", job, change), kFirstUser);
    const std::string state = outcome(job);
    return state + " " + output(job);
  };
  EXPECT_THAT(edited("--fpga-fw=vadd --gres=fpga:2", "Gres=fpga:sim:1"),
              AllOf(HasSubstr("FAILED"), HasSubstr("GRES was changed")));
  EXPECT_THAT(edited("--fpga-fw=vadd", "Features=even Prefer=even"),
              AllOf(HasSubstr("FAILED"), HasSubstr("no card here has a shell for vadd@1")));
  EXPECT_EQ(edited("--fpga-fw=vadd", "Gres=fpga:sim:2"), "COMPLETED cards: " + kBdf0);
  EXPECT_EQ(edited("", "Gres=fpga:sim:1"), "COMPLETED cards: none");
}

TEST_F(Submission, TheSitesOwnAdminCommentSurvives) {
  up();
  edit("job_submit.lua",
       R"(s/  return davit.submit/  job_desc.admin_comment = job_desc.comment\n&/)");
  const std::string show =
      "scontrol show job $SLURM_JOB_ID | sed -n s/.*AdminComment=//p; echo ${DAVIT_FPGA_BDF-none}";
  EXPECT_THAT(run("--fpga-fw=vadd --comment='project 7'", show),
              testing::StartsWith("project 7 davit:1;cards=1;"));
  EXPECT_THAT(run("--comment='davit:1;cards=1;board=sim'", show), testing::EndsWith("none"));
}

TEST_F(Submission, AJobThatMissedDavitLuaDoesNotRunWithoutItsFirmware) {
  up();
  edit("job_submit.lua", "s/davit.submit(.*)/slurm.SUCCESS/");
  const int job = submit("--export=NONE --fpga-fw=vadd", "true");
  EXPECT_EQ(outcome(job), "FAILED");
  EXPECT_THAT(output(job), HasSubstr("does job_submit.lua call davit.lua?"));
}

TEST_F(Submission, WithoutASnapshotOnlyDavitsJobsAreRefused) {
  up();
  sandbox("kill", "manager");
  ok("rm $BOX/manager/snapshot");
  EXPECT_THAT(refused("sbatch --fpga-fw=vadd --wrap true"),
              HasSubstr("the catalog cannot be read"));
  EXPECT_EQ(run("--gres=gpu:1", "echo ran"), "ran");
}

}  // namespace
}  // namespace davit::test
