#include "tests/cluster/ib_qos/classes.h"

#include <csignal>
#include <future>

namespace davit::test {
namespace {

TEST_F(Classes, SlurmHoldsAClassToItsUsersAndItsLimit) {
  up("--cards 0 --slurm-conf Licenses=site:4");
  configure(R"(s/^sl = 1$/&\nmax_jobs = 2\nusers = ["daemon"]/; s/^sl = 2$/&\ngroups = ["bin"]/)",
            "davit_sl_1:1000000");
  await_output("cat $BOX/manager/snapshot", "class_license");
  EXPECT_THAT(ok("davit slurm-config", kFirstUser), HasSubstr("\nLicenses=davit_sl_1:1000000\n"));
  EXPECT_THAT(refused("sbatch --ib-sl=1 --wrap=true", kSecondUser),
              HasSubstr(R"(not among the users of class "latency")"));
  EXPECT_THAT(refused("srun --ib-sl=bulk true", kFirstUser), HasSubstr("not among the users"));
  EXPECT_THAT(run("--ib-sl=bulk", "srun ucx_info -c", kSecondUser),
              HasSubstr("UCX_RC_VERBS_SL=2\n"));
  EXPECT_THAT(refused("davit qos apply", kFirstUser), HasSubstr("administrator"));

  const int first = occupy("--ib-sl=latency -L site:1", ":", kFirstUser);
  const int second = occupy("--ib-sl=1 -N2", ":", kFirstUser);
  const int third = submit("--ib-sl=1 -L davit_sl_1:1", "echo $UCX_IB_SL", kFirstUser);
  await("the third to wait", [&] { return job_field(third, "%r") == "Licenses"; });
  EXPECT_EQ(job_field(first, "%W"), "site:1,davit_sl_1:500000");

  ok(fmt::format("scontrol update job {} Licenses= Features=odd", third), kFirstUser);
  EXPECT_EQ(job_field(third, "%W/%f"), "davit_sl_1:500000/odd&davit_sl_1");
  EXPECT_EQ(run("--ib-sl=0", "echo $UCX_IB_SL"), "0");
  EXPECT_EQ(job_field(third, "%T"), "PENDING");
  finish(first);
  EXPECT_EQ(outcome(third), "COMPLETED");
  EXPECT_EQ(output(third), "1");
  finish(second);
}

TEST_F(Classes, TheNodeJudgesAGroupWhoseMembersCannotBeListed) {
  up("--cards 0 --nodes 1");
  configure(R"(s/^sl = 2$/&\ngroups = ["domain users"]/)", "classes");
  await_output("cat $BOX/manager/snapshot", "class_groups bulk domain%20users\n");
  // As if a directory had withheld the members of a group that the nodes know.
  sandbox("kill", "manager");
  ok("sed -i 's/^class_groups.*/&,bin/' $BOX/manager/snapshot");
  for (const bool agent_runs : {true, false}) {
    if (!agent_runs) sandbox("kill", "agent:n1");
    EXPECT_EQ(run("--ib-sl=bulk", "echo $UCX_IB_SL", kSecondUser), "2");
    const int outsiders = submit("--ib-sl=bulk", "echo ran", kFirstUser);
    EXPECT_EQ(outcome(outsiders), "FAILED");
    EXPECT_THAT(output(outsiders),
                AllOf(HasSubstr(R"(not among the users of class "bulk")"), Not(HasSubstr("ran"))));
  }
}

TEST_F(Classes, StorageGetsNoPriorityByAccidentAndAClassOnRequest) {
  up("--cards 0");
  const Path policy = fabric().folder() / "qos-policy.conf";
  const Path standby = fabric().folder() / "n2-policy.conf";
  const std::string site = "qos-ulps\n default : 0\n any, service-id 0x10603DB : 1\nend-qos-ulps\n";
  must(replace_file(policy, site));
  const std::string priority =
      R"(qos-policy.conf:3 uses SL 1 (Lustre, service id 0x10603db), where class "latency")";
  EXPECT_THAT(refused("davit qos verify"),
              AllOf(HasSubstr(priority), HasSubstr("its files say SL 1")));
  EXPECT_THAT(refused("davit qos apply >&2"), HasSubstr(priority));

  const auto write_standby = [&](const char* engine) {
    must(replace_file(
        fabric().folder() / "n2.conf",
        fmt::format("qos_policy_file {}\npartition_config_file /dev/null\nrouting_engine {}\n",
                    standby.native(), engine)));
  };
  write_standby("ar_torus");
  configure(
      R"(s/^sl = 2$/&\nstorage = ["lustre"]/; s/^subnet_managers = .*/subnet_managers = "n[1-2]"/)",
      "on the standby n2, routing engine ar_torus is not known");
  write_standby("ar_updn");
  EXPECT_THAT(refused("davit qos verify"), HasSubstr("does not hold the planned rules"));
  EXPECT_THAT(ok("davit qos apply"), HasSubstr("opensm gave the right SL to 3 paths"));
  EXPECT_THAT(must(read_file(policy)), testing::EndsWith(site));
  EXPECT_THAT(must(read_file(standby)), HasSubstr("service-id: 0x10603db"));
  EXPECT_EQ(json("davit qos verify --json")["paths"]["asked"], 3);
  remove_file(standby);
  EXPECT_THAT(refused("davit qos verify"), HasSubstr("n2 has other rules"));
  ok("davit qos verify --repair && davit qos verify");

  must(replace_file(policy, must(read_file(policy)) + "qos-ulps\n"));
  EXPECT_THAT(refused("davit qos verify"), HasSubstr("opensm drops the whole policy"));
  must(replace_file(fabric().opensm_conf(),
                    opensm_conf() + "routing_engine torus-2QoS\nqos_vlarb_low 0:32,2:32\n"));
  EXPECT_THAT(refused("davit qos verify"), HasSubstr("routing engine torus-2QoS"));
  EXPECT_THAT(refused("davit qos verify --repair"),
              HasSubstr("nothing was repaired, because routing engine"));
  EXPECT_EQ(low_weights(), "0x60|0x20|0x0");
}

TEST_F(Classes, ApplyReachesTheFabricAndTheStandbyAndTakesThePapersTables) {
  up("--cards 0");
  const Path standby = fabric().folder() / "n2.conf";
  configure(R"(s/^share = 25/share = 40/; s/^subnet_managers = .*/subnet_managers = "n[1-2]"/)",
            "standby");
  EXPECT_THAT(refused("davit qos apply"), HasSubstr("nothing was changed"));
  must(replace_file(standby, "sm_priority 1\n"));
  ok("davit qos apply --dry-run");
  EXPECT_THAT(refused("davit qos apply --verify-only"), HasSubstr("8 ports without the planned"));
  EXPECT_THAT(refused("davit qos verify"), HasSubstr("does not hold the planned tables"));
  EXPECT_EQ(low_weights(), "0x60|0x20|0x0");

  EXPECT_EQ(json("davit qos apply --json")["result"]["outcome"], "applied");
  EXPECT_EQ(low_weights(), "0x60|0x40|0x0");
  EXPECT_THAT(must(read_file(standby)),
              AllOf(HasSubstr("sm_priority 1\n"), HasSubstr("0:96,2:64")));
  EXPECT_EQ(json("davit qos verify --json")["unverified"], Json({"high_limit"}));
  must(replace_file(standby, "qos TRUE\n"));
  EXPECT_THAT(refused("davit qos verify"), HasSubstr("n2 has other tables"));
  ok("davit qos verify --repair && davit qos verify");

  // opensm loads neither of these edits.
  const auto edit_low_table = [&](const std::string& table) {
    ok(fmt::format("sed -i 's/^qos_vlarb_low .*/qos_vlarb_low {}/' {}", table,
                   fabric().opensm_conf().native()));
  };
  edit_low_table("2:32");
  EXPECT_THAT(refused("davit qos verify --repair"),
              AllOf(HasSubstr("nothing was repaired"), HasSubstr("would never be sent")));
  EXPECT_EQ(low_weights(), "0x60|0x40|0x0");
  EXPECT_THAT(must(read_file(standby)), HasSubstr("0:96,2:64"));
  edit_low_table("0:32,2:32");
  EXPECT_THAT(refused("davit qos verify --repair"), Not(HasSubstr("nothing was repaired")));
  EXPECT_EQ(low_weights(), "0x20|0x20|0x0");
  EXPECT_EQ(json("davit qos apply --json")["result"]["attempt"]["repaired"].size(), 8);
  EXPECT_EQ(low_weights(), "0x60|0x40|0x0");

  const auto use_raw = [&](const std::string& tables, const std::string& sign) {
    configure(
        fmt::format(R"(/^priority/d; /^share/d; /^raw_tables/d; s/^.qos.$/&\nraw_tables = "{}"/)",
                    join(split(tables, "\n"), R"(\\n)")),
        sign);
  };
  use_raw(paper_plain_tables(), "qos_swe_sl2vl");
  ok("davit qos apply");
  EXPECT_EQ(low_weights(), "0x0|0x4|0x4");
  use_raw(paper_tuned_tables(), "stray_priority");
  EXPECT_THAT(refused("davit qos apply"), HasSubstr("2 errors, so nothing was changed"));
  EXPECT_EQ(low_weights(), "0x0|0x4|0x4");
  ok("davit qos apply --force");
  EXPECT_EQ(low_weights(), "0x0|0x40|0xBF");
  overwrite_ports("qos TRUE\n");
  ok("davit qos verify --repair");
  EXPECT_EQ(low_weights(), "0x40|0xBF|0x0");  // A direct write leaves out entries with no weight.

  const std::string conf = opensm_conf();
  configure(R"(/^raw_tables/d; s/^.qos.$/&\nverify_only = true/)", R"("verify_only": true)");
  EXPECT_THAT(refused("davit qos apply"), HasSubstr("give these keys to whatever manages"));
  EXPECT_THAT(refused("davit qos verify --repair"), HasSubstr("writes to no port"));
  EXPECT_EQ(opensm_conf(), conf);
  overwrite_ports(ok("davit qos plan | grep ^qos"));
  ok("davit qos verify && davit qos apply");
}

TEST_F(Classes, ANodeWhosePortHasDriftedGetsNoJobOfThatClassUntilTheRepair) {
  up("--cards 0");
  configure(R"(s/^verify_interval = .*/verify_interval = "500ms"/)", "classes");
  overwrite_ports(opensm_conf() + "qos_vlarb_high 0:0\n");
  ok("davit qos ports");
  await_output("cat $BOX/manager/snapshot", "nowhere");
  EXPECT_THAT(refused("srun --ib-sl=1 true"),
              HasSubstr(R"(no node's ports carry class "latency")"));
  must(fabric().tell(R"(Error "n2"[1] 100 24)"));
  overwrite_ports(opensm_conf());
  must(fabric().tell(R"(Error "n2"[1] 0)"));

  const Json ports = json("davit qos ports --json");
  EXPECT_EQ(ports[0]["not_carried"].size(), 0);
  EXPECT_EQ(ports[1]["not_carried"], Json({{"latency", "ibsim0:1: VL1 has no weight"}}));
  const Json drift = Json::parse(sh("davit qos verify --json").out)["fabric"]["differences"];
  ASSERT_EQ(drift.size(), 1);
  EXPECT_EQ(drift[0]["ports"].size(), 1);
  EXPECT_EQ(drift[0]["ports"][0]["node"], "n2");
  await_output("davit events", R"(1 port without the right tables: "n2"[1])");

  await_output("grep -q nowhere $BOX/manager/snapshot || sinfo -hn n1 -o%b", "davit_sl_1");
  EXPECT_EQ(run("--ib-sl=bulk -w n2", "hostname"), "n2");
  EXPECT_THAT(refused("srun --ib-sl=1 -w n2 true"), HasSubstr("configuration is not available"));
  EXPECT_EQ(run("--ib-sl=1", "hostname"), "n1");

  configure(R"(s/^.qos.$/&\nrepair = true/)", "classes");
  await_output("sinfo -hn n2 -o%b", "davit_sl_1");
  EXPECT_EQ(run("--ib-sl=1 -w n2", "hostname"), "n2");
  EXPECT_THAT(events(),
              AllOf(HasSubstr(R"(no jobs of class "latency")"), HasSubstr("wrote the tables")));
}

TEST_F(Classes, AStandbyOnAHostWithoutSlurmTakesOverWithTheAppliedTables) {
  up("--cards 0");
  // ibsim has no timeouts, so a master that asks a standby which is still starting waits for ever.
  sandbox("kill", "opensm");
  must(replace_file(fabric().opensm_conf(), opensm_conf() + "sweep_on_trap FALSE\n"));
  sandbox("start", "opensm");
  // The login host becomes a subnet manager's, on the adapter that low_weights reads.
  const Path standby = fabric().folder() / "standby.conf";
  must(replace_file(standby,
                    opensm_conf() + "sminfo_polling_timeout 500\npolling_retry_number 6\n"));
  sandbox("kill", "agent:login");
  edit("agent-login.toml",
       R"(s|^relay_only.*|fabric_only = true\nstate_dir = "../login"\nslurm_conf = "absent"|)");
  ok(R"(sed -n '/^.qos.$/,/^wrapper/p' $BOX/etc/agent-n2.toml | sed s/n2.conf/standby.conf/ \
        >>$BOX/etc/agent-login.toml)");
  sandbox("start", "agent:login");
  const Background second(fabric().opensm_command("n2", "standby"), work() / "standby.out");
  await_output("cat $BOX/parts/ib_qos/standby.log", "Entering STANDBY state");

  configure(R"(s/^share = 25/share = 40/; s/^subnet_managers = .*/subnet_managers = "login,n1"/)",
            R"("asked_percent": 40.0)");
  await("both hosts", [&] { return sh("davit qos apply --dry-run").status == 0; });
  EXPECT_EQ(json("davit qos apply")["host"], "n1");
  EXPECT_EQ(json("davit status --json")["problems"], Json::array());
  EXPECT_EQ(json("davit node show login --json")[0]["features"], Json::array());

  sandbox("kill", "opensm");
  await_output("cat $BOX/parts/ib_qos/standby.log", "SUBNET UP");
  EXPECT_EQ(low_weights(), "0x60|0x40|0x0");
  EXPECT_EQ(json("davit qos verify --json")["host"], "login");

  configure("s/^share = 40/share = 80/", R"("asked_percent": 80.0)");
  EXPECT_EQ(json("davit qos apply --json")["result"]["attempt"]["repaired"], Json::array());
  EXPECT_EQ(low_weights(), "0x20|0x80|0x0");
  EXPECT_THAT(opensm_conf(), HasSubstr("0:32,2:128"));
}

TEST_F(Classes, TheTimerRepairsNothingFromAFlawedFileAndNobodyLogsTheManagementKey) {
  up("--cards 0");
  for (const char* daemon : {"manager", "agent-n1"}) {
    edit(daemon + std::string(".toml"), R"(/^log_level/d; 1s/^/log_level = "debug"\n/)");
  }
  reload("agent-n1");
  // opensm does not load this edit.
  const std::string sound = opensm_conf() + "m_key 0x0a1b2c3d4e5f6071\n";
  must(replace_file(fabric().opensm_conf(), sound + "qos_vlarb_low 2:32\n"));
  configure(R"(s/^verify_interval = .*/verify_interval = "500ms"\nrepair = true/)", "classes");
  await_output("davit events", "nothing was repaired");
  EXPECT_EQ(low_weights(), "0x60|0x20|0x0");
  EXPECT_THAT(events(), Not(HasSubstr("wrote the tables")));
  must(replace_file(fabric().opensm_conf(), sound + "qos_vlarb_low 0:32,2:32\n"));
  await_output("davit events", "wrote the tables");
  EXPECT_EQ(low_weights(), "0x20|0x20|0x0");

  ok(R"(for command in apply plan verify ports "check $BOX/parts/ib_qos/opensm.conf"; do
          davit qos $command && davit qos $command --json || exit
        done >$BOX/said 2>&1)");
  // In hexadecimal and in decimal. The copy for a rollback is root's alone. opensm logs each
  // setting that it loads.
  EXPECT_EQ(ok("cd $BOX; grep -rliE -D skip --exclude=opensm.log "
               "'a1b2c3d4e5f6071|728224406569967729' said log manager "
               "n1/state n1/run | xargs stat -c '%a %n'"),
            "600 n1/state/ib_qos/fabric/opensm.conf.before");
}

TEST_F(Classes, WithTheManagerDownAnAgentGoesByTheClassesThatItStoredInVersion1) {
  up("--cards 0 --nodes 1");
  for (const char* daemon : {"manager", "agent:n1"}) sandbox("kill", daemon);
  ok(fmt::format("cp {}/tests/unit/ib_qos/formats/1/carried.json $BOX/n1/state/ib_qos/",
                 source_dir().native()));
  sandbox("start", "agent:n1");
  // The file has two classes, and the port gives no priority to the one on SL 6.
  await_output("sinfo -h -o'%b.'", "odd,davit_sl_5.");
  sandbox("start", "manager");
  await_output("sinfo -h -o'%b.'", "odd,davit_sl_0,davit_sl_1,davit_sl_2.");
}

TEST_F(Classes, AnApplyThatIsInterruptedWhileItWaitsForItsTurnNeverRuns) {
  up("--cards 0");
  const std::string old_conf = opensm_conf();
  configure("s/^share = .*/share = 40/", R"("asked_percent": 40.0)");
  signal_opensm(SIGSTOP);
  auto first = std::async(std::launch::async, [&] { return sh("davit qos apply"); });
  await("the new file", [&] { return opensm_conf() != old_conf; });
  const std::string first_conf = opensm_conf();
  edit("manager.toml", "s/^share = .*/share = 60/");
  reload("manager");
  EXPECT_EQ(sh("timeout -s INT 3 davit qos apply").status, 124);
  signal_opensm(SIGCONT);
  EXPECT_EQ(first.get().status, 0);
  // Each waits for its own turn, so the interrupted one has had its chance by the second.
  for (int time = 0; time < 2; ++time)
    await_output("davit qos plan --json", R"("asked_percent": 60.0)");
  EXPECT_EQ(opensm_conf(), first_conf);
  EXPECT_EQ(ok("davit events --json | grep -c qos_apply"), "1");
}

TEST_F(Classes, AnAgentThatCannotStartADomainSaysWhyAndExitsWithOne) {
  up("--nodes 1");
  sandbox("kill", "agent:n1");
  ok(R"(echo '{"version": 99}' >$BOX/n1/state/ib_qos/carried.json)");
  const std::string bin = test_prefix() / "bin";
  const Finished agent =
      sh("davit sandbox exec $BOX n1 -- " + bin + "/davit-agent --config $BOX/etc/agent-n1.toml");
  EXPECT_EQ(agent.status, 1);
  EXPECT_THAT(agent.err, testing::EndsWith("upgrade Davit\n"));
}

TEST_F(Classes, AnApplyEndsWithTheNewTablesWhicheverProcessIsKilled) {
  up("--cards 0");
  // Without its children. davit-fabric takes its parent for alive until the last thread has gone.
  const auto kill_alone = [](const std::string& daemon) {
    return "pid=$(cut -d' ' -f1 $BOX/run/" + daemon +
           ".pid) && kill -9 $pid && while grep -qs '^State:.[^Z]' /proc/$pid/task/*/status; do "
           "sleep 0.02; done";
  };
  const std::vector<std::array<std::string, 3>> rounds{
      {kill_alone("manager"), "manager", "40"},
      {kill_alone("agent-n1"), "agent:n1", "60"},
      {"davit sandbox kill $BOX node:n1", "node:n1", "80"}};
  for (const auto& [kill, victim, share] : rounds) {
    const std::string old_conf = opensm_conf();
    configure("s/^share = .*/share = " + share + "/", R"("asked_percent": )" + share + ".0");
    await("a plan",
          [&] { return !json("davit qos plan --json")["fabric"]["differences"].empty(); });
    signal_opensm(SIGSTOP);
    auto applying = std::async(std::launch::async, [&] { return sh("davit qos apply"); });
    await("the new file", [&] { return opensm_conf() != old_conf; });
    ok(kill);
    if (victim != "node:n1") signal_opensm(SIGCONT);
    sandbox("start", victim);
    EXPECT_THAT(applying.get().out, Not(HasSubstr("already"))) << victim;
    await("the planned tables", [&] { return sh("davit qos verify").status == 0; });
    if (victim == "agent:n1") await_output("davit events", "an apply was cut short: applied");
  }
  await_output("davit events -n 1000 | grep -c 'an apply was cut short: applied'", "2");
  EXPECT_THAT(events(), Not(HasSubstr("had these tables already")));
  EXPECT_EQ(low_weights(), "0x20|0x80|0x0");
}

}  // namespace
}  // namespace davit::test
