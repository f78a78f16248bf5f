#include "tests/cluster/cluster.h"

namespace davit::test {
namespace {

class Observing : public Cluster {
 protected:
  void restart_agent(const std::string& sed_script) const {
    edit("agent-n1.toml", sed_script);
    sandbox("kill", "agent:n1");
    sandbox("start", "agent:n1");
  }
  bool has_all_its_gres() const {
    const Strings gres = split(node_field("n1", "%G"), ",");
    return contains(gres, "gpu:1") && contains(gres, "fpga:sim:2");
  }
  std::string modes() const {
    return ok("davit sandbox exec $BOX n1 -- sh -c 'stat -c %a /dev/dri/* | xargs'");
  }
};

TEST_F(Observing, ANodeIsHandedBackAndTakenOverAgainAroundItsJobs) {
  up();
  const int leased = occupy("-w n1 --fpga-fw=vadd", ":", kFirstUser);
  restart_agent("1i observe = true");
  await("the free card to be open", [&] { return modes() == "660 666"; });
  refused("srun -w n1 card-probe open " + kBdf0, kSecondUser);
  EXPECT_THAT(finish(leased, "srun davit-example-vadd"), HasSubstr("sums are right"));
  await("both cards to be open", [&] { return modes() == "666 666"; });
  await("the features to go", [&] { return node_field("n1", "%f") == "odd"; });
  EXPECT_TRUE(list_folder(box() / "n1/state/closed").empty());

  // Slurm now counts the cards of n1 again, and no job may get them.
  ok("scontrol reconfigure");
  await("n1 to be shunned", [&] {
    return sh("grep -x 'unmanaged n1' $BOX/manager/snapshot").status == 0 && has_all_its_gres() &&
           node_field("n2", "%f").find("vadd") != std::string::npos;
  });
  const Strings before = card_log("n1", 0);
  for (const char* wish : {"--gres=fpga:1", "--fpga-fw=vadd"}) {
    EXPECT_EQ(ok(fmt::format("srun {} hostname", wish)), "n2");
    refused(fmt::format("srun -w n1 {} true", wish));
  }
  for (const char* order : {"card reset n1:0", "node reprogram n1 --fw matmul",
                            "node flash n1 --shell davit_sim_dsp_1"}) {
    EXPECT_THAT(refused(fmt::format("davit {}", order)), HasSubstr("only observed"));
  }
  EXPECT_EQ(card_log("n1", 0), before);
  EXPECT_THAT(ok("davit status"), AllOf(HasSubstr("n1: only observed"), Not(HasSubstr("n1:0"))));

  // Between its two programs, nothing shows that this job uses a card.
  const int earlier = occupy("-w n1", "card-probe write " + kBdf0 + " mine", kFirstUser);
  restart_agent("/^observe/d");
  await("the agent to wait", [&] { return card("n1:0")["reason"].dump().starts_with("\"waits"); });
  sandbox("kill", "agent:n1");
  sandbox("start", "agent:n1");
  ok("sleep 1");  // Slurm gives a job's start in whole seconds.
  const int later = occupy("-w n1", ":", kSecondUser);
  refused("srun -w n1 card-probe open " + kBdf0, kSecondUser);
  EXPECT_EQ(finish(earlier, "srun card-probe read " + kBdf0), "[mine][mine]");
  await_card("n1:0", "free");
  EXPECT_EQ(modes(), "600 600");
  finish(later);
  await("the cards to be offered", [&] { return has_all_its_gres(); });
  EXPECT_EQ(run("-w n1 --gres=fpga:2", "card-probe read " + kBdf0, kSecondUser), "[][]");
}

}  // namespace
}  // namespace davit::test
