#include "tests/cluster/cluster.h"

namespace davit::test {
namespace {

using Administration = Cluster;

TEST_F(Administration, NodeDrainDrainsInSlurmAndResumeLiftsOnlyItsOwn) {
  up("--nodes 3");
  const int job = occupy("--fpga-fw=vadd -w n1");
  ok("scontrol update node=n3 state=drain reason='by hand'");
  const Finished drained = sh("davit node drain 'n[1-3]' --reason 'new cables'");
  EXPECT_EQ(drained.out, "drained n[1-3]\n");
  EXPECT_THAT(drained.err, HasSubstr(R"(n3 is drained in Slurm for "by hand")"));
  EXPECT_EQ(ok("sinfo -hN -o '%N %T %E'"),
            "n1 draining davit: new cables\nn2 drained davit: new cables\nn3 drained by hand");
  EXPECT_THAT(ok("davit node list n1"),
              testing::ContainsRegex("n1 +1 +draining +1/1/0/2 +sim +vadd +new cables"));

  ok("scontrol update node=n2 state=resume");
  await("the drain to be restored",
        [&] { return node_field("n2", "%t %E") == "drain davit: new cables"; });
  ok("davit node resume 'n[1-3]'");
  EXPECT_EQ(ok("sinfo -hN -o %E"), "none\nnone\nby hand");
  finish(job);
}

TEST_F(Administration, ADrainMadeWhileSlurmIsDownReachesItLater) {
  up("--nodes 1");
  sandbox("kill", "slurmctld");
  EXPECT_THAT(ok("davit node drain n1 --reason fan 2>&1"), HasSubstr("Slurm will get it later"));
  sandbox("kill", "manager");
  sandbox("start", "slurmctld");
  sandbox("start", "manager");
  await("the drain", [&] { return node_field("n1", "%E") == "davit: fan"; });
}

TEST_F(Administration, ANodeIsForgottenOnlyWhenItIsGoneAndUnused) {
  up();
  const int job = occupy("--fpga-fw=vadd -w n2");
  await_card("n2:0", "leased");
  ok("davit card drain n2:1 --reason fan");
  EXPECT_THAT(refused("davit node forget n1"), HasSubstr("the agent of n1 is connected"));
  EXPECT_THAT(refused("davit node forget n3"), HasSubstr("no agent has reported"));
  EXPECT_THAT(refused("davit node forget n2", kFirstUser), HasSubstr("only an administrator"));
  sandbox("kill", "agent:n2");
  await("the loss of n2", [&] { return json("davit node list n2")[0]["agent_up"] == false; });
  EXPECT_THAT(refused("davit node forget n2"), HasSubstr(fmt::format("leased to job {}", job)));
  finish(job);
  EXPECT_THAT(refused("davit node forget n2,n1"), HasSubstr("is connected"));

  EXPECT_THAT(json("davit node forget n2")["warnings"].dump(), HasSubstr("Slurm still has n2"));
  EXPECT_THAT(events(), HasSubstr("forgot the node"));
  EXPECT_EQ(ok("awk '/^offer vadd/ {print $NF}' $BOX/manager/snapshot"), "1");
  sandbox("kill", "manager");
  sandbox("start", "manager");
  EXPECT_EQ(json("davit node list").size(), 1);

  sandbox("start", "agent:n2");
  await("n2 as a new node", [&] { return json("davit card list").size() == 4; });
  await_card("n2:1", "free");
}

TEST_F(Administration, ADrainedCardFinishesItsJobAndGetsNoOther) {
  up("--nodes 1");
  const int job = occupy("--fpga-fw=vadd");
  ok("davit card drain n1:0 --reason $'bad\\e[2J\\nfan'");
  EXPECT_EQ(card("n1:0")["reason"], "draining: bad?[2J fan");
  EXPECT_THAT(finish(job, "davit-example-vadd"), HasSubstr("4096 of 4096"));
  EXPECT_EQ(run("--fpga-fw=vadd", "echo $DAVIT_FPGA_BDF"), kBdf1);
  EXPECT_EQ(card("n1:0")["state"], "drained");
  ok("davit card resume n1:0");
  run("--fpga-fw=vadd --gres=fpga:2", "davit-example-vadd");
}

TEST_F(Administration, ReprogramWaitsForRunningJobsEvenAcrossAManagerRestart) {
  up();
  const int job = occupy("--fpga-fw=vadd -w n1");
  ok("(davit node reprogram 'n[1-2]' --fw matmul >result 2>progress; echo $? >status) >/dev/null "
     "2>&1 &");
  await("the three idle cards", [&] { return sh("grep -c done progress").out == "3\n"; });
  EXPECT_THAT(ok("cat progress"), HasSubstr(fmt::format("n1:0 waiting for job {}", job)));
  sandbox("kill", "manager");
  sandbox("start", "manager");
  EXPECT_EQ(finish(job, "cat $BOX/n1/card0/design"), "vadd");
  await("the command to end", [&] { return sh("cat status").out == "0\n"; });
  EXPECT_EQ(ok("awk '{print $1, $3}' result | xargs"),
            "CARD RESULT n1:0 done n1:1 done n2:0 done n2:1 done");
  EXPECT_EQ(ok("grep -lx matmul $BOX/n?/card?/design | wc -l"), "4");
  EXPECT_EQ(total_loads(), 5);
}

TEST_F(Administration, ReprogramShowsEachCardsFailure) {
  up("--nodes 1 --cards 3");
  const int job = occupy("--fpga-fw=vadd");
  sandbox("fault", "n1 1 load-fails");
  const Finished done =
      sh("davit node reprogram n1 --fw matmul --timeout 5s --max-failures 1 --json");
  EXPECT_EQ(done.status, 1);
  const Json results = Json::parse(done.out);
  EXPECT_EQ(results[0]["detail"], "timed out");
  EXPECT_THAT(results[1]["detail"].get<std::string>(), HasSubstr("cannot load matmul@1"));
  EXPECT_EQ(results[2]["result"], "done");
  finish(job);
  await_idle();
  EXPECT_EQ(card("n1:0")["firmware"], "vadd");
  EXPECT_THAT(refused("davit node reprogram n1 --fw fft"),
              HasSubstr("no card of these nodes has a shell for fft@1"));
}

TEST_F(Administration, CardResetResetsAndTests) {
  up("--nodes 1 --cards 1");
  run("--fpga-fw=vadd", "true");
  EXPECT_EQ(json("davit card reset n1:0")[0]["result"], "done");
  EXPECT_THAT(card_log("n1", 0), testing::ElementsAre(HasSubstr("load vadd"), HasSubstr("reset"),
                                                      HasSubstr("load verify")));
  EXPECT_TRUE(card("n1:0")["firmware"].is_null());
}

TEST_F(Administration, ALargeImageArrivesWholeAndCrossesTheNetworkOnce) {
  up("--nodes 1");
  ok("davit sandbox image vadd large.xclbin --padding 30000000");
  EXPECT_EQ(ok("davit fw add large@2.0 large.xclbin"), "added large@2.0");
  EXPECT_EQ(ok("davit fw add large large.xclbin"), "large@2.0 is in the catalog already");
  submit("--fpga-fw=large --array=1-3 -o task%a.txt",
         "cmp large.xclbin $DAVIT_FPGA_IMAGE && echo same");
  await_idle();
  EXPECT_EQ(ok("cat task?.txt | xargs; grep -c 'is fetching' $BOX/log/manager.log"),
            "same same same\n1");
  ok("davit fw remove large");
  EXPECT_THAT(refused("srun --fpga-fw=large true"), HasSubstr("unknown firmware"));
  EXPECT_EQ(ok("ls $BOX/manager/store/images | wc -l"), "4");
}

TEST_F(Administration, MistakesGetAClearErrorAndTheRightExitCode) {
  up("--nodes 1");
  ok("head -c 700 $BOX/firmware/vadd.xclbin >short.xclbin");
  const std::vector<std::tuple<std::string, int, std::string>> cases{
      {"fw add x short.xclbin", 1, "short.xclbin: truncated xclbin: it has 700 of"},
      {"fw inspect short.xclbin --json", 1, "truncated xclbin"},
      {"fw add x missing.xclbin", 1, "cannot open missing.xclbin"},
      {"fw add vadd@1 $BOX/firmware/matmul.xclbin", 1, "add this one as another version"},
      {"fw add 'a b' short.xclbin", 2, "not a valid firmware name"},
      {"fw show vad", 1, R"(did you mean "vadd"?)"},
      {"node drain n1", 2, "--reason is required"},
      {"node drain n1 --reason ' '", 1, "a drain needs a reason"},
      {"node drain n1,n9 --reason x", 1, R"(no agent has reported for node "n9")"},
      {"node list 'n[2-1]'", 2, "is not a range"},
      {"card drain n1 --reason x", 2, "write NODE:INDEX"},
      {"card drain n1:5 --reason x", 1, "there is no card n1:5"},
      {"pki init $BOX/pki", 1, "ca.key exists"},
      {"frobnicate", 2, "--help"}};
  for (const auto& [arguments, status, message] : cases) {
    const Finished done = sh("davit " + arguments);
    EXPECT_EQ(done.status, status) << arguments;
    EXPECT_THAT(done.err, HasSubstr(message));
  }
  EXPECT_EQ(json("davit status")["problems"], Json::array());
}

TEST_F(Administration, TablesGroupNodesAndEventsSayWhoDidWhat) {
  up("--nodes 3");
  ok("davit card drain 'n[1,3]:0' --reason fan");
  EXPECT_EQ(ok("davit node list"),
            "NODELIST  NODES  STATE  CARDS(A/I/O/T)  BOARD  FIRMWARE  REASON\n"
            "n[1,3]    2      up     0/1/1/2         sim    -\n"
            "n2        1      up     0/2/0/2         sim    -");
  EXPECT_EQ(ok("davit node list -N --noheader | cut -d' ' -f1 | xargs"), "n1 n2 n3");
  EXPECT_THAT(ok("davit node show n3"), HasSubstr("davit_can_vadd@1"));
  EXPECT_THAT(ok("davit status"), HasSubstr("n3:0 is drained: fan"));
  const Json last = json("davit events -w n1 -n 1 --since 1h").at(0);
  EXPECT_EQ(to_text({last["kind"], last["node"], last["card"], last["actor"]}),
            R"(["card_drained","n1",0,"admin"])");
  const int job = submit("--fpga-fw=vadd", "true");
  await_idle();
  EXPECT_EQ(ok(fmt::format("davit events -j {} --noheader | awk '{{print $6}}' | xargs", job)),
            "loaded leased released");
}

TEST_F(Administration, SlurmConfigPrintsWhatTheSandboxRunsOn) {
  up("--nodes 3");
  const Json files = json("davit slurm-config");
  EXPECT_THAT(files["slurm.conf"].get<Strings>(),
              testing::Contains("NodeName=n[1-3] Gres=fpga:sim:2"));
  for (const std::string name : {"gres.conf", "cgroup.conf", "job_submit.lua"}) {
    EXPECT_THAT(split(ok("cat $BOX/etc/" + name), "\n"),
                testing::IsSupersetOf(files[name].get<Strings>()));
  }
  const std::string plugin = split(files["plugstack.conf"][0].get<std::string>(), " ").at(1);
  ok("cmp $BOX/lib/spank_davit.so " + plugin);
}

TEST_F(Administration, TheAllowListKeepsDavitOffACard) {
  up("--nodes 1");
  sandbox("kill", "agent:n1");
  ok("rm -r $BOX/n1/state; davit sandbox exec $BOX n1 -- chmod 666 /dev/dri/renderD128");
  edit("agent-n1.toml", R"(/^\[cards\]/a allow = ["4b:00.1"])");
  sandbox("start", "agent:n1");
  await("one card", [&] {
    return node_field("n1", "%G").find("sim:1") != std::string::npos &&
           json("davit card list").size() == 1;
  });
  await("the features", [&] { return sh("srun --test-only --fpga-fw=vadd true").status == 0; });
  EXPECT_EQ(
      run("--fpga-fw=vadd", "card-probe open " + kBdf0 + " && echo $DAVIT_FPGA_BDF", kFirstUser),
      kBdf1);

  edit("agent-n1.toml", "/^allow/d");
  reload("agent-n1");
  await("both cards", [&] { return json("davit card list").size() == 2; });
  EXPECT_EQ(card("n1:0")["bdf"], kBdf1);
}

TEST_F(Administration, AReloadTakesNewClassesAndKeepsTheOldOnAMistake) {
  up("--nodes 1");
  edit("manager.toml", R"(s/name = "bulk"/name = "storage"/)");
  reload("manager");
  await("the new class",
        [&] { return sh("srun --ib-sl=storage printenv DAVIT_IB_SL").out == "2\n"; });
  edit("manager.toml", "2s/^/lisen = 1\\n/");
  reload("manager");
  const std::string mistake = R"(manager.toml:2: unknown key "lisen"; did you mean "listen"?)";
  EXPECT_THAT(ok("cat $BOX/log/manager.log"), HasSubstr(mistake));
  EXPECT_EQ(json("davit status")["classes"][2]["name"], "storage");
  EXPECT_THAT(
      refused((test_prefix() / "bin/davitd").native() + " --check --config $BOX/etc/manager.toml"),
      HasSubstr(mistake));
}

}  // namespace
}  // namespace davit::test
