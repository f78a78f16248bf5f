#include "tests/cluster/cluster.h"

namespace davit::test {
namespace {

class WithoutSlurm : public Cluster {
 protected:
  // The sandbox only lends its node and cards.
  void SetUp() override {
    up("--nodes 1");
    for (const char* daemon : {"manager", "agent:n1", "slurmctld"}) sandbox("kill", daemon);
  }
  void TearDown() override {
    sandbox("start", "slurmctld");
    Cluster::TearDown();
  }

  std::string on_node(const std::string& script, const std::string& user = "root") {
    const std::string name = fmt::format("on-node{}.sh", ++scripts_);
    write(name, script);
    return fmt::format(
        "davit sandbox exec $BOX n1 -- setpriv --reuid {0} --regid {0} --init-groups bash {1}",
        user, name);
  }

 private:
  int scripts_ = 0;
};

TEST_F(WithoutSlurm, AWorkstationRunsCommandsWithOnlyTheAgent) {
  ok(R"(for name in vadd matmul fft; do
    mkdir -p packages/$name; cp $BOX/firmware/$name.xclbin packages/$name
    printf 'format = 1\nname = "%s"\nimages = ["%s.xclbin"]\n' $name $name >packages/$name/firmware.toml
  done; rm -r $BOX/n1/state $BOX/pki/admin.pem)");
  edit("agent-n1.toml",
       fmt::format(R"(s|^manager = .*|firmware_dir = "{}/packages"|)", work().native()));
  const auto start_agent = [&] { sandbox("start", "agent:n1"); };
  start_agent();
  const auto cards = [&] {
    return ok(on_node("davit card list --noheader | awk '{ print $4, $5, $8 }' | xargs"));
  };

  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(ok(on_node("davit run --fpga-fw=vadd -- davit-example-vadd", kFirstUser)),
                HasSubstr("sums are right"));
  }
  for (const std::string& user : {kFirstUser, std::string("root")}) {
    await("the release", [&] { return cards() == "free vadd@1 1 free - 0"; });
    EXPECT_EQ(ok(on_node("davit run --fpga-fw=vadd -- card-probe devices", user)), kBdf0);
  }
  EXPECT_EQ(sh(on_node("davit run --fpga-fw=vadd -- sh -c 'exit 7'")).status, 7);
  EXPECT_THAT(refused(on_node("davit run --fpga-fw=vad -- true")),
              HasSubstr(R"(did you mean "vadd"?)"));
  EXPECT_THAT(refused(on_node("davit run --fpga-fw=fft -- true")), HasSubstr("needs a reboot"));
  EXPECT_THAT(refused(on_node("davit run --cards 3 -- true")), HasSubstr("fewer than 3 cards"));
  EXPECT_THAT(ok(on_node("DAVIT_RUN_DIR=$BOX/run/davit module-probe matmul vadd fft", kFirstUser)),
              testing::StartsWith("matmul: 0 image matmul@1 \nvadd: 0 image vadd@1 \nfft: 1"));

  ok(on_node("davit run --cards 2 -- sh -c 'touch holds; until [ -e go ]; do sleep .05; done'",
             kFirstUser) +
     " >/dev/null 2>&1 &");
  await("both cards to be taken", [&] { return path_exists(work() / "holds"); });
  sandbox("kill", "agent:n1");
  start_agent();
  EXPECT_THAT(refused(on_node("davit run --no-wait -- true", kSecondUser)),
              HasSubstr("too few cards are free"));
  EXPECT_THAT(refused(on_node("cat /dev/dri/renderD128", kSecondUser)),
              HasSubstr("Permission denied"));
  EXPECT_THAT(ok("(sleep 1; touch go) & " +
                 on_node("davit run --fpga-module=vadd -- davit-example-vadd", kSecondUser)),
              HasSubstr("sums are right"));
}

TEST_F(WithoutSlurm, ThePbsScriptsCarryAJobFromSubmissionToRelease) {
  const Path shipped = source_dir() / "deploy/pbs";
  ok(fmt::format(R"(mkdir pbs; cp {}/* {}/tests/support/pbs/qstat pbs; cd pbs
    for name in qsub qmgr qrerun qdel pbsnodes; do ln -s qstat $name; done
    echo '     state = free' >node-state
    printf '#!/bin/sh\nPBS_FILES=%s PATH=%s:$PATH exec davit-pbs "$@"\n' $PWD $PWD >script; chmod +x script
    sed -i "/^auto_flash/d; s|^slurm_conf.*|batch_script = '$PWD/script'|" $BOX/etc/{{manager,agent-n1}}.toml)",
                 shipped.native(), source_dir().native()));
  sandbox("start", "manager");
  sandbox("start", "agent:n1");
  await("the cards to be published", [&] {
    return sh("grep -q 'fpga = 2' pbs/node-* && grep -q davit_can_vadd@1 pbs/node-*").status == 0;
  });

  ok("PBS_FILES=pbs PATH=$PWD/pbs:$PATH davit-qsub --fpga-module=vadd job.sh");
  EXPECT_EQ(ok("grep ^qsub pbs/calls"),
            "qsub -l select=1:fpga=1:davit=davit_can_vadd@1 -l fpga_fw=vadd@1 -l fpga_module=vadd "
            "job.sh");
  const auto run_job = [&](int id, const char* resources) {
    write(fmt::format("pbs/job-{}", id), fmt::format("Job Id: {}.head\n    Job_Owner = {}@login\n  "
                                                     "  job_state = R\n    exec_host = n1/0*2\n{}",
                                                     id, kFirstUser, resources));
    return sh(on_node(fmt::format("pbs/prologue {}.head", id)));
  };
  const char* vadd = "    Resource_List.fpga = 2\n    Resource_List.fpga_fw = vadd@1\n";
  EXPECT_EQ(run_job(7, vadd).status, 0);
  EXPECT_THAT(ok(on_node("eval \"$(davit job env 7)\"; davit-example-vadd", kFirstUser)),
              HasSubstr("sums are right"));
  EXPECT_EQ(run_job(8, "").status, 0);
  EXPECT_THAT(run_job(9, "    Resource_List.fpga_fw = vadd\n").err,
              HasSubstr("needs at least one card"));
  EXPECT_THAT(run_job(10, vadd).err, HasSubstr("too few cards are free"));
  EXPECT_EQ(ok("grep ^qrerun pbs/calls"), "qrerun 10");
  ok(on_node("pbs/epilogue 7.head"));
  await_card("n1:1", "free");

  ok("davit node drain n1 --reason 'new fan'");
  EXPECT_EQ(ok("xargs <pbs/node-state"), "state = offline comment = davit: new fan");
  ok("davit node resume n1");
  EXPECT_EQ(ok("xargs <pbs/node-state"), "state = free comment =");
}

}  // namespace
}  // namespace davit::test
