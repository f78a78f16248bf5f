#include "tests/cluster/ib_qos/classes.h"

namespace davit::test {
namespace {

class Enforcement : public Classes {
 protected:
  void up_with_three_nodes() {
    up("--cards 0 --nodes 3");
    edit("manager.toml", R"(s/^verify_interval.*/verify_interval = "1h"/)");
  }

  void set_fence_interval(const std::string& interval) const {
    for (const std::string agent : {"agent-n1", "agent-n2", "agent-n3"}) {
      edit(agent + ".toml",
           fmt::format(R"(/^fence_interval/d; s/^.qos.$/&\nfence_interval = "{}"/)", interval));
      reload(agent);
    }
  }

  // A command that prints the nodes for which SL 1 is open, as a tool that is not ours reads them.
  // A node that has it open to only some of its switch's ports gets a question mark.
  std::string list_open() const {
    return fmt::format(R"(for leaf in 0,1:n1:n2 0,1,3,2:n3; do
      for output in 1 2 3 4; do {} /usr/sbin/smpquery -D sl2vl ${{leaf%%:*}} $output; done |
      awk -F'[ ,|:]+' -v leaf=$leaf 'BEGIN {{ count = split(leaf, node, ":") - 1 }}
        $1 == "ports" {{ lanes[$3] = lanes[$3] $6 "/" $7 "/" $8 " " }}
        END {{ for (i = 1; i <= count; i++) {{
          if (lanes[i] == "0/1/2 0/1/2 0/1/2 0/1/2 ") print node[i + 1]
          else if (lanes[i] != "0/15/2 0/15/2 0/15/2 0/15/2 ") print node[i + 1] "?" }} }}'
      done | xargs)",
                       join(fabric().on_host("n1"), " "));
  }

  void await_open(const std::string& nodes) const {
    std::string found;
    eventually([&] { return (found = ok(list_open())) == nodes; });
    if (found != nodes) throw std::runtime_error("SL 1 is open for: " + found + "; not: " + nodes);
  }

  void enforce() const {
    configure(R"(s/^sl = 1$/&\nenforce = true/)", "classes");
    await_output("cat $BOX/manager/snapshot", "class_enforced latency");
  }
};

TEST_F(Enforcement, AnSlIsOpenForJustTheNodesThatRunItsJobs) {
  up_with_three_nodes();
  // So that only prologs and epilogs can be the cause.
  set_fence_interval("1h");
  EXPECT_EQ(ok(list_open()), "n1 n2 n3");
  enforce();
  await_open("");
  write("open", "#!/bin/bash\n" + list_open());
  EXPECT_EQ(ok("srun --ib-sl=latency -w n3 ./open"), "n3");
  await_open("");
  EXPECT_EQ(ok("srun --ib-sl=bulk -w n3 ./open"), "");

  EXPECT_THAT(refused("davit qos probe"), HasSubstr("probe in a job with --ib-sl=latency"));

  const int first = occupy("--ib-sl=latency -N2 -w n[1-2]");
  const int second = occupy("--ib-sl=latency -N2 -w n[2-3]");
  await_open("n1 n2 n3");
  finish(first);
  await_open("n2 n3");
  EXPECT_THAT(ok("davit qos verify"),
              testing::ContainsRegex(R"(SL 1 is enforced, and open for "n2"[^,]*, "n3"[^,]*$)"));

  // opensm writes every map as it starts.
  sandbox("kill", "opensm");
  sandbox("start", "opensm");
  EXPECT_EQ(ok(list_open()), "n1 n2 n3");
  EXPECT_THAT(refused("davit qos verify"), HasSubstr(R"(n1: SL 1 was open at "leaf0"[1])"));
  ok("davit qos verify");
  EXPECT_EQ(ok(list_open()), "n2 n3");

  configure("s/^share = 25/share = 40/", R"("asked_percent": 40.0)");
  EXPECT_EQ(json("davit qos apply --json")["result"]["attempt"]["repaired"], Json::array());
  EXPECT_EQ(ok(list_open()), "n2 n3");
  finish(second);
  await_open("");
  configure("/^enforce/d", "classes");
  await_open("n1 n2 n3");
  ok("davit qos verify");
}

TEST_F(Enforcement, HoldsThroughALinkFlapAndKillsOfTheManagerOpensmAndTheAgent) {
  up_with_three_nodes();
  edit("plugstack.conf", "s/agent_patience=.*/agent_patience=1s/");
  set_fence_interval("1s");
  enforce();
  await_open("");
  sandbox("kill", "manager");
  const int job = occupy("--ib-sl=latency -w n2");
  EXPECT_EQ(ok(list_open()), "n2");

  for (const char* verb : {"Unlink", "ReLink"}) {
    const int sweeps = fabric().sweeps();
    must(fabric().tell(fmt::format(R"({} "n2")", verb)));
    await("a sweep", [&] { return fabric().sweeps() > sweeps; });
  }
  await_open("n2");
  sandbox("kill", "opensm");
  await_open("n2");
  sandbox("start", "opensm");
  await_open("n2");
  sandbox("kill", "agent:n2");
  sandbox("start", "agent:n2");
  sandbox("start", "manager");
  await("a clean fabric", [&] { return sh("davit qos verify").status == 0; });
  EXPECT_EQ(ok(list_open()), "n2");

  sandbox("kill", "agent:n2");
  finish(job);
  await_output("davit qos verify 2>&1", "n2: SL 1 is open, and its jobs are not known");
  sandbox("start", "agent:n2");
  await_open("");

  await_output("sinfo -hn n3 -o%b", "davit_sl_1");
  sandbox("kill", "agent:n3");
  EXPECT_THAT(refused("srun --ib-sl=latency -w n3 echo ran"),
              HasSubstr("the class cannot be opened"));
  EXPECT_THAT(ok("sinfo -hn n3 -o%b"),
              AllOf(Not(HasSubstr("davit_sl_1")), HasSubstr("davit_sl_2")));
  sandbox("start", "agent:n3");
  await_output("sinfo -hn n3 -o%b", "davit_sl_1");
}

TEST_F(Enforcement, LeavesAnSlOpenWhileTheSitesPolicyPutsStorageOnIt) {
  up_with_three_nodes();
  const Path policy = fabric().folder() / "qos-policy.conf";
  must(replace_file(policy,
                    "qos-ulps\n default : 0\n any, service-id 0x10603DB : 1\nend-qos-ulps\n"));
  enforce();
  EXPECT_THAT(
      refused("davit qos verify"),
      AllOf(HasSubstr(R"((Lustre, service id 0x10603db), so class "latency" is not enforced)"),
            HasSubstr("no node begins to enforce")));
  EXPECT_EQ(ok(list_open()), "n1 n2 n3");
  remove_file(policy);
  ok("davit qos verify");
  EXPECT_EQ(ok(list_open()), "");
}

}  // namespace
}  // namespace davit::test
