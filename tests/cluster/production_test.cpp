// What a production cluster has and a small one lacks: reservations, limits, sleeping nodes,
// queues.

#include "tests/cluster/cluster.h"

namespace davit::test {
namespace {

class Production : public Cluster {
 protected:
  std::string flashed_nodes() const {
    return ok("davit op list --all --noheader | awk '{print $5}' | xargs");
  }
  // A job that may cause a change is looked at in the same pass as all that came before it.
  void expect_the_only_change_on(const std::string& node, const std::string& options) {
    EXPECT_EQ(run("--fpga-fw=fft " + options, "hostname", kFirstUser), node);
    EXPECT_EQ(flashed_nodes(), node);
  }
  // Of one kind of call to slurmctld, since `sdiag -r`.
  int calls(const std::string& kind) const {
    return std::stoi("0" + ok("sdiag | sed -n 's/.*" + kind + " .* count:\\([0-9]*\\).*/\\1/p'"));
  }
  // Slurm's programs for that leave the files "suspended" and "resumed".
  void enable_power_saving() const {
    write("suspend", "#!/bin/sh\ntouch $(dirname $0)/suspended");
    write("resume", "#!/bin/sh\ntouch $(dirname $0)/resumed");
    ok(fmt::format(
        "printf 'SuspendProgram={0}/suspend\\nResumeProgram={0}/resume\\nSuspendTime=3600\\n"
        "SuspendTimeout=1\\nResumeTimeout=600\\n' >>$BOX/etc/slurm.conf",
        work().native()));
    sandbox("kill", "slurmctld");
    sandbox("start", "slurmctld");
    await("the node", [&] { return node_field("n1", "%t") == "idle"; });
  }
  void put_to_sleep(const std::string& node) const {
    sandbox("kill", "node:" + node);
    ok("scontrol update state=power_down node=" + node);
    await("its sleep", [&] { return read("suspended") && node_field(node, "%t").ends_with('~'); });
  }
  // After a reconfigure, 26.05 wakes a sleeping node for no job at all until it has been resumed.
  void reconfigure_around(const std::string& sleeping) const {
    ok("scontrol reconfigure");
    if (!node_field(sleeping, "%t").starts_with("unk")) return;
    ok("scontrol update state=down reason=none node=" + sleeping);
    ok("scontrol update state=resume node=" + sleeping);
  }
  void reserve(const std::string& settings) const {
    ok("scontrol create reservation duration=600 " + settings);
  }
};

TEST_F(Production, NoShellChangesInOrJustBeforeAnothersReservation) {
  up("--nodes 3 --cards 1");
  reserve("ReservationName=class nodes=n1 start=now users=" + kSecondUser);
  reserve("ReservationName=soon nodes=n2 start=now+1hour flags=maint users=root");
  const int too_long = submit("--fpga-fw=fft -t 120 -x n3", "true", kFirstUser);
  expect_the_only_change_on("n3", "-t 120");
  await("the cause", [&] {
    return testing::Value(ok(fmt::format("davit why {}", too_long), kFirstUser),
                          HasSubstr("a reservation"));
  });

  EXPECT_EQ(run("--fpga-fw=fft -t 5 --reservation=class", "hostname", kSecondUser), "n1");
  EXPECT_EQ(flashed_nodes(), "n3 n1");
}

TEST_F(Production, AReservationThatLuaIsNotShownStillTakesJobs) {
  up("--nodes 2 --cards 1");
  ok("davit card drain n1:0 --reason fan");
  await("the count", [&] { return node_field("n1", "%G").find("sim:0") != std::string::npos; });
  ok("sleep $(date +%N | awk '{print 1 - $1 / 1e9}'); "
     "scontrol create reservation duration=600 ReservationName=a nodes=n2 start=now users=root; "
     "sbatch --test-only --wrap true --reservation=a; "
     "scontrol create reservation duration=600 ReservationName=b nodes=n1 start=now users=root");
  const int job = submit("--fpga-fw=vadd --reservation=b", "hostname");
  ok("davit card resume n1:0");
  EXPECT_EQ(outcome(job), "COMPLETED");
  EXPECT_EQ(output(job), "n1");
}

TEST_F(Production, NoShellChangesForAJobThatItsPartitionWouldNotStart) {
  up("--nodes 3 --cards 1");
  ok("scontrol create PartitionName=short Nodes=n1 MaxTime=30; "
     "scontrol create PartitionName=closed Nodes=n2 State=DOWN");
  for (const char* options : {"-p short -t 600", "-p closed", "-p short,closed -t 600"}) {
    submit(std::string("--fpga-fw=fft ") + options, "true", kFirstUser);
  }
  expect_the_only_change_on("n3", "-w n3");
}

TEST_F(Production, JobsQueueWhileTheirCardsAreDrainedAndKeepTheirPlaceAndComment) {
  up("--nodes 1 --cards 1");
  ok("davit card drain n1:0 --reason fan");
  const int first = submit("--fpga-fw=vadd --exclusive --comment=mine", "echo first >>order");
  const int second = submit("--gres=fpga:1 --exclusive", "echo second >>order");
  await("Slurm's hold", [&] {
    return job_field(first, "%r") + job_field(second, "%r") == "BadConstraintsBadConstraints";
  });
  ok("davit node drain n1 --reason wait");
  const int last = submit("--exclusive", "echo last >>order");
  ok("davit card resume n1:0");
  await("their release", [&] {
    return job_field(first, "%Q") == job_field(last, "%Q") &&
           job_field(second, "%Q") == job_field(last, "%Q");
  });
  EXPECT_EQ(job_field(first, "%k"), "mine");
  ok("davit node resume n1");
  outcome(last);
  EXPECT_EQ(read("order"), "first\nsecond\nlast\n");
}

TEST_F(Production, ReconfiguresInARowStartNoJobOnADrainedCard) {
  up("--nodes 1 --cards 1");
  ok("davit card drain n1:0 --reason fan");
  const int job = submit("--fpga-fw=vadd --no-requeue", "true");
  await("Slurm's hold", [&] { return job_field(job, "%r") == "BadConstraints"; });
  ok("for pause in .3 .5 .7 1; do scontrol reconfigure; sleep $pause; done");
  await("the count", [&] { return node_field("n1", "%G").find("sim:0") != std::string::npos; });
  EXPECT_EQ(job_field(job, "%T"), "PENDING");
  ok("davit card resume n1:0");
  EXPECT_EQ(outcome(job), "COMPLETED");
}

TEST_F(Production, AHeterogeneousJobGetsAShellForEachPartButNoneIfOneCannotStart) {
  up("--nodes 3 --cards 1");
  ok("scontrol create PartitionName=closed Nodes=n2 State=DOWN");
  submit("--fpga-fw=fft -w n1 : -p closed", "true", kFirstUser);
  submit("--fpga-fw=fft -x n1 : --fpga-fw=fft -x n1", "touch ran", kFirstUser);
  await("the second job", [&] { return read("ran").has_value(); });
  EXPECT_EQ(flashed_nodes(), "n2 n3");
}

TEST_F(Production, AJobThatOnlyWaitsForABusyCardHasSlurmsUsualReason) {
  // The sandbox's frequent passes would overwrite the reason that backfill leaves.
  up("--nodes 1 --cards 1 --slurm-conf "
     "SchedulerParameters=ignore_prefer_validation,nohold_on_prolog_fail,bf_interval=2");
  const int running = occupy("--fpga-fw=vadd");
  await("the preference to end",
        [&] { return node_field("n1", "%b").find("davit_fw_") == std::string::npos; });
  for (int job = 0; job < 3; ++job) submit("--fpga-fw=vadd", "true");
  submit("--exclusive", "true");
  await("the usual reasons",
        [&] { return ok("squeue -h -t PD -o %r | sort -u | xargs") == "Priority Resources"; });
  await("the queue to be in order",
        [&] { return ok("squeue -h -t PD -S -p,i -o %i | xargs") == "2 3 4 5"; });
  finish(running);
}

TEST_F(Production, AJobWakesASleepingNodeAlsoAfterAReconfigureAndWithANewFirmware) {
  up("--nodes 1 --cards 1");
  enable_power_saving();
  put_to_sleep("n1");
  reconfigure_around("n1");
  ok("davit fw add later $BOX/firmware/vadd.xclbin");
  await("its features",
        [&] { return node_field("n1", "%b").find("davit_can_later") != std::string::npos; });

  const int job = submit("--fpga-fw=later", "davit-example-vadd");
  await("Slurm to wake it", [&] { return read("resumed").has_value(); });
  sandbox("reboot", "n1");
  EXPECT_EQ(outcome(job), "COMPLETED");
  EXPECT_THAT(output(job), HasSubstr("sums are right"));
}

TEST_F(Production, AJobWakesANodeThatDavitHasNeverSeenAndQueuesForOneThatIsOff) {
  up("--nodes 2 --cards 1");
  enable_power_saving();
  sandbox("kill", "node:n2");
  put_to_sleep("n1");
  ok("scontrol update node=n2 state=down reason=off");
  await("the nodes to be forgotten", [&] { return sh("davit node forget n[1-2]").status == 0; });
  reconfigure_around("n1");
  await("the snapshot",
        [&] { return sh("grep -q '^nodes .* n2$' $BOX/manager/snapshot").status == 0; });

  const int wakes = submit("--fpga-fw=vadd --ib-sl=1 -w n1", "davit-example-vadd");
  const int waits = submit("--fpga-fw=vadd -w n2", "davit-example-vadd");
  await("Slurm to wake one", [&] { return read("resumed").has_value(); });
  EXPECT_EQ(job_field(waits, "%T"), "PENDING");
  sandbox("reboot", "n1");
  sandbox("reboot", "n2");
  sh("scontrol update node=n2 state=resume");
  for (const int job : {wakes, waits}) {
    EXPECT_EQ(outcome(job), "COMPLETED");
    EXPECT_THAT(output(job), HasSubstr("sums are right"));
  }
}

TEST_F(Production, NoJobIsRefusedWhileSlurmHasForgottenTheFeatures) {
  up("--nodes 2 --cards 1");
  const auto submit_unnoticed = [&](const std::function<void()>& make_slurm_forget) {
    ok("kill -STOP $(cut -d' ' -f1 $BOX/run/manager.pid)");
    make_slurm_forget();
    const int job = submit("--fpga-fw=vadd --ib-sl=1 -C even --comment=mine", "hostname");
    const int held = submit("--fpga-fw=matmul --hold -w n1", "echo $DAVIT_FPGA_FW", kFirstUser);
    ok("kill -CONT $(cut -d' ' -f1 $BOX/run/manager.pid)");
    EXPECT_EQ(outcome(job), "COMPLETED");
    EXPECT_EQ(output(job), "n2");
    EXPECT_THAT(job_field(job, "%f"), testing::StartsWith("even&davit_can_vadd@1&davit_sl_1"));
    EXPECT_EQ(job_field(job, "%k"), "mine");
    EXPECT_EQ(job_field(held, "%r %f"), "JobHeldUser (null)");
    ok(fmt::format("scontrol release {}", held), kFirstUser);
    EXPECT_THAT(job_field(held, "%f"), testing::StartsWith("davit_can_matmul@1"));
    EXPECT_EQ(outcome(held), "COMPLETED");
    EXPECT_EQ(output(held), "matmul");
  };
  submit_unnoticed([&] { ok("scontrol reconfigure"); });
  submit_unnoticed([&] {
    ok("scontrol shutdown slurmctld");
    await("its end", [&] { return sh("test -e $BOX/head/pid").status != 0; });
    sandbox("kill", "slurmctld");
    sandbox("start", "slurmctld");
  });
}

TEST_F(Production, AJobQueuesForTheDrainedCardThatItsOwnConstraintLeavesIt) {
  up("--nodes 2 --cards 1");
  ok("davit card drain n1:0 --reason fan");
  const int job = submit("--fpga-fw=vadd -C odd", "hostname");
  EXPECT_THAT(refused("sbatch --fpga-fw=vadd -C 'odd&even' --wrap true"),
              HasSubstr("Requested node configuration is not available"));
  ok("davit card resume n1:0");
  EXPECT_EQ(outcome(job), "COMPLETED");
  EXPECT_EQ(output(job), "n1");
}

TEST_F(Production, AJobThatAsksNothingOfANodeWithoutCardsCostsNoQuery) {
  up("--nodes 1 --cards 0");
  ok("sdiag -r; srun true; sbatch --wait --wrap true");
  const int for_plain_jobs = calls("REQUEST_JOB_INFO_SINGLE");
  sandbox("kill", "agent:n1");
  ok("sdiag -r; srun true; sbatch --wait --wrap true");
  EXPECT_EQ(calls("REQUEST_JOB_INFO_SINGLE"), for_plain_jobs + 2);
  sandbox("start", "agent:n1");
  const int inner = std::stoi(run("", "sbatch --parsable --ib-sl=1 --wrap 'echo $DAVIT_IB_SL'"));
  EXPECT_EQ(outcome(inner), "COMPLETED");
  EXPECT_EQ(output(inner), "1");
}

TEST_F(Production, ALargeCatalogKeepsConstraintsShortAndASyncOfItCheap) {
  up("--nodes 1 --cards 1");
  ok(R"(for i in $(seq 100 160); do
          mkdir -p catalog/$i && cp $BOX/firmware/vadd.xclbin catalog/$i
          printf 'format = 1\nname = "pipeline-%s"\nimages = ["vadd.xclbin"]\n[[module]]\nname = "dma"\n' \
            $i >catalog/$i/firmware.toml
        done
        davit fw sync catalog)");
  const int job = submit("--fpga-module=dma", "echo $DAVIT_FPGA_FW");
  EXPECT_EQ(outcome(job), "COMPLETED");
  EXPECT_THAT(output(job), testing::StartsWith("pipeline-"));
  EXPECT_LT(job_field(job, "%f").size(), 500);
  await_idle();
  ok("sdiag -r; davit fw sync catalog");
  EXPECT_LE(calls("REQUEST_UPDATE_NODE"), 1);
}

TEST_F(Production, AStepThatCannotBeConfinedDoesNotRunAndItsNodeStopsOfferingCards) {
  up("--nodes 1 --cards 1");
  edit("agent-n1.toml", R"(s/^recheck_interval.*/recheck_interval = "1h"/)");
  reload("agent-n1");
  edit("plugstack.conf", "/spank_davit/s|$| cgroup_root=/nowhere|");
  sandbox("kill", "slurmd:n1");
  sandbox("start", "slurmd:n1");
  EXPECT_THAT(refused("srun touch ran", kFirstUser), HasSubstr("cannot be confined"));
  EXPECT_FALSE(read("ran"));
  await_card("n1:0", "drained");
  EXPECT_THAT(card("n1:0")["reason"].get<std::string>(), HasSubstr("cannot be confined"));
}

TEST_F(Production, TheDoctorNamesSettingsThatChangeWhatDavitCanPromise) {
  up("--nodes 1 --cards 1");
  const std::string doctor = "davit sandbox exec $BOX n1 -- davit doctor";
  const auto names_any = testing::ContainsRegex("JobRequeue|user namespace|lacks gres/fpga");
  EXPECT_THAT(sh(doctor).out, Not(names_any));
  ok(R"(cd $BOX/etc
        printf '%s\n' JobRequeue=0 NamespaceType=namespace/linux \
          AccountingStorageType=accounting_storage/slurmdbd >>slurm.conf
        echo 'defaults: { clone_ns_flags: [CLONE_NEWUSER] }' >namespace.yaml)");
  EXPECT_THAT(sh(doctor).out, AllOf(HasSubstr("JobRequeue=0"), HasSubstr("user namespace"),
                                    HasSubstr("lacks gres/fpga")));
  edit("slurm.conf", "/^NamespaceType/d; /slurmdbd$/d");
}

class Accounting : public Production {
 protected:
  void SetUp() override {
    up("--nodes 2 --cards 1 --accounting --slurm-conf "
       "AccountingStorageEnforce=associations,limits,qos --slurm-conf "
       "PriorityType=priority/multifactor");
    manage("add account physics,biology");
    manage("add user " + kFirstUser + " account=physics");
    manage("add user " + kSecondUser + " account=biology");
    await("slurmctld to know them",
          [&] { return sh("sbatch --test-only --wrap true", kSecondUser).status == 0; });
  }
  void manage(const std::string& command) const { ok("sacctmgr -i " + command); }
  void await_limit(const std::string& shown) const {
    await(shown,
          [&] { return sh("scontrol show assoc_mgr | grep -q '" + shown + "'").status == 0; });
  }
};

TEST_F(Accounting, SacctAndUsageShowAJobsCardsAndAQuotaHoldsASecondJob) {
  manage("modify account physics set GrpTRES=gres/fpga=1");
  await_limit("gres/fpga=1(0)");
  const int first = occupy("--fpga-fw=vadd -w n2", ":", kFirstUser);
  const int second = submit("--fpga-fw=vadd", "true", kFirstUser);
  await("the quota", [&] { return job_field(second, "%r") == "AssocGrpGRES"; });
  EXPECT_EQ(json(fmt::format("davit why {}", second), kFirstUser)["cause"], "quota");
  finish(first);
  EXPECT_EQ(outcome(second), "COMPLETED");
  await("sacct", [&] {
    return testing::Value(ok(fmt::format("sacct -nXP -j {} -o AllocTRES", first)),
                          HasSubstr("gres/fpga=1"));
  });
  await("the usage", [&] {
    return ok("davit usage --by zone,account --noheader | awk '{print $1, $2, $3}'") ==
           "default physics 2";
  });
  EXPECT_THAT(ok("davit usage --by node"), HasSubstr("\nn2 "));

  ok("davit fw add secret $BOX/firmware/vadd.xclbin --accounts physics");
  EXPECT_EQ(run("--fpga-fw=secret", "echo $DAVIT_FPGA_FW", kFirstUser), "secret");
  EXPECT_THAT(refused("sbatch --fpga-fw=secret --wrap true", kSecondUser), HasSubstr("only for"));
  refused("sbatch --fpga-fw=secret -A physics --wrap true", kSecondUser);
}

TEST_F(Accounting, ThePartsOfAHeterogeneousJobCountTogether) {
  manage("modify account physics set GrpTRES=gres/fpga=1");
  await_limit("gres/fpga=1(0)");
  const int job = submit("--fpga-fw=fft : --fpga-fw=fft", "true", kFirstUser);
  await("the quota", [&] {
    return testing::Value(ok(fmt::format("davit why {}", job), kFirstUser),
                          HasSubstr("GrpTRES=gres/fpga=1 of account physics"));
  });
  expect_the_only_change_on("n2", "-w n2");
}

TEST_F(Accounting, AJobOverAQuotaCausesNoReboot) {
  manage("add qos capped MaxTRESPerUser=cpu=1");
  manage("add qos generous GrpTRES=gres/fpga=1");
  manage("modify account physics set GrpTRES=gres/fpga=0 QOS+=generous");
  manage("modify account biology set GrpTRESMins=cpu=0 QOS+=capped");
  await_limit("GrpTRESMins=cpu=0");
  for (const auto& [user, options, quota] :
       {std::tuple(kFirstUser, "", "GrpTRES=gres/fpga=0 of account physics"),
        {kSecondUser, "", "GrpTRESMins=cpu=0 of account biology"},
        {kSecondUser, "--qos=capped -c2", "MaxTRESPerUser=cpu=1 of QOS capped"}}) {
    const int job = submit(std::string("--fpga-fw=fft -w n1 ") + options, "true", user);
    await(quota, [&, &user = user, &quota = quota] {
      return testing::Value(ok(fmt::format("davit why {}", job), user), HasSubstr(quota));
    });
  }
  // A QOS's limit replaces the account's.
  expect_the_only_change_on("n2", "-w n2 --qos=generous");
}

}  // namespace
}  // namespace davit::test
