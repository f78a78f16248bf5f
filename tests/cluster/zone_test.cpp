#include "tests/cluster/cluster.h"

namespace davit::test {
namespace {

class Zones : public Cluster {
 protected:
  void SetUp() override {
    up("--cards 1");
    ok(R"(printf '[[zone]]\nname = "development"\nnodes = "n2"\nown_images = true\n' >>$BOX/etc/manager.toml)");
    reload("manager");
    await("the zones", [&] {
      return ok("sinfo -hN -o%b | grep -c davit_zone_ || true") == "2" &&
             sh("grep -q ^shell $BOX/manager/snapshot").status == 0;
    });
  }
};

TEST_F(Zones, KeepJobsOnTheirOwnNodes) {
  EXPECT_EQ(run("--fpga-fw=vadd --fpga-zone=development", "hostname"), "n2");
  EXPECT_EQ(run("--fpga-fw=vadd", "hostname"), "n1");
  EXPECT_EQ(run("--gres=fpga:1 --fpga-zone=development", "hostname"), "n2");
  EXPECT_EQ(json("davit node show n2")[0]["zone"], "development");
  EXPECT_THAT(refused("sbatch --fpga-fw=vadd --fpga-zone=developmnt --wrap true"),
              HasSubstr(R"(did you mean "development"?)"));
  EXPECT_THAT(refused("sbatch --fpga-fw=fft --fpga-zone=development --wrap true"),
              HasSubstr("no card has the shell"));

  const int edited = submit("-H --fpga-fw=vadd --fpga-zone=development", "hostname");
  ok(fmt::format("scontrol update job={0} features='odd|even'; scontrol release {0}", edited));
  EXPECT_EQ(outcome(edited), "COMPLETED");
  EXPECT_EQ(output(edited), "n2");
}

TEST_F(Zones, FollowFromThePartitionOrTheNodesAndRefuseWhatTheyCanNeverServe) {
  ok("scontrol create PartitionName=teach Nodes=n2");
  EXPECT_EQ(ok("srun -p teach --fpga-fw=vadd hostname"), "n2");
  EXPECT_EQ(run("--gres=fpga:1 -w n2", "hostname"), "n2");
  EXPECT_EQ(run("--fpga-fw=vadd -x n1", "hostname"), "n2");
  for (const auto& [options, cause] :
       {std::pair("-N2", "needs 2 nodes with 1 sim card in zone default, but partition main has 1"),
        {"-p teach --fpga-zone=default", "but partition teach has 0"},
        {"-w n[1-2]", "not every node of --nodelist"}}) {
    EXPECT_THAT(
        refused(fmt::format("sbatch --fpga-fw=vadd {} --wrap true", options)),
        AllOf(HasSubstr(cause), HasSubstr("Requested node configuration is not available")));
  }
  EXPECT_THAT(ok("davit zone list --noheader | tr -s ' ' | sort", kFirstUser),
              "default yes no yes 1 n1\ndevelopment no yes no 1 n2");
  EXPECT_EQ(
      ok("davit shell list --noheader | tr -s ' '", kFirstUser),
      "davit_sim_base_1 sim yes 2 n[1-2] counter,matmul,vadd\ndavit_sim_dsp_1 sim yes 0 - fft");
}

TEST_F(Zones, ReadTheFileOfAJobThatWaitsForItsBuildWhenItStarts) {
  const std::string own = "--fpga-zone=development --fpga-fw=./out/new.xclbin";
  EXPECT_THAT(refused("sbatch " + own + " --wrap true", kFirstUser), HasSubstr("No such file"));
  const auto after = [&](const std::string& build) {
    const int builder = submit("-H", "mkdir -p out; " + build, kFirstUser);
    const int job = submit(fmt::format("-d afterok:{} {}", builder, own),
                           "srun card-probe sum 0 $DAVIT_FPGA_IMAGE", kFirstUser);
    ok(fmt::format("scontrol release {}", builder));
    const std::string state = outcome(job);
    return state + " " + output(job);
  };
  EXPECT_THAT(after("true"), testing::MatchesRegex("FAILED .*new.xclbin.*No such file.*"));
  EXPECT_EQ(after("cp $BOX/firmware/vadd.xclbin out/new.xclbin"), "COMPLETED 7");
  // The file of the last build is there at submission, and is not the one that is meant.
  EXPECT_EQ(after("davit sandbox image matmul out/new.xclbin --kernel vadd"), "COMPLETED 12");
  EXPECT_THAT(after("cp $BOX/firmware/fft.xclbin out/new.xclbin"),
              testing::MatchesRegex("FAILED .*built for davit_sim_dsp_1.*"));
}

TEST_F(Zones, RunAUsersOwnFileAsItWasAtSubmissionAndReadItAsThatUser) {
  ok(
      fmt::format("mkdir -m700 'a b'; davit sandbox image vadd 'a b/mine.xclbin' --padding 8; "
                  "chown -R {} 'a b'",
                  kFirstUser));
  const std::string own = "--fpga-zone=development '--fpga-fw=./a b/mine.xclbin'";
  EXPECT_THAT(run(own, "srun davit-example-vadd; echo $DAVIT_FPGA_FW", kFirstUser),
              AllOf(HasSubstr("sums are right"), HasSubstr("mine.xclbin")));
  EXPECT_THAT(ok("srun " + own + " davit-example-vadd", kFirstUser), HasSubstr("sums are right"));
  EXPECT_EQ(total_loads(), 1);
  EXPECT_THAT(refused("sbatch '--fpga-fw=./a b/mine.xclbin' --wrap true", kFirstUser),
              HasSubstr("Zones that do (--fpga-zone): development"));
  EXPECT_THAT(refused("sbatch " + own + " --wrap true", kSecondUser),
              HasSubstr("Permission denied"));
  EXPECT_THAT(refused("sbatch --fpga-zone=development --fpga-fw=./job1.sh --wrap true"),
              HasSubstr("job1.sh"));
  EXPECT_THAT(
      refused("sbatch --fpga-zone=development --fpga-fw=$BOX/firmware/fft.xclbin --wrap true"),
      HasSubstr("no card of this zone has a shell"));

  // The node has the image in its cache by now, and root could still read the file.
  for (const auto& [change, cause] :
       {std::pair("chown root 'a b'", "Permission denied"),
        {"echo >>'a b/mine.xclbin'", "has changed since the job was submitted"}}) {
    ok(fmt::format("chown {} 'a b'", kFirstUser));
    const int job = submit("-H " + own, "echo ran", kFirstUser);
    ok(fmt::format("{}; scontrol release {}", change, job));
    EXPECT_EQ(outcome(job), "FAILED");
    EXPECT_THAT(output(job), HasSubstr(cause));
  }
  EXPECT_THAT(refused("cat $BOX/n2/state/images/*", kSecondUser), HasSubstr("Permission denied"));
  EXPECT_EQ(run("--gres=fpga:1 --fpga-zone=development", "cat $BOX/n2/card0/design", kSecondUser),
            "verify");
}

using PrivateFirmware = Cluster;

TEST_F(PrivateFirmware, IsForItsGroupsAndLeavesTheCardBeforeAnybodyElseGetsIt) {
  up("--nodes 1 --cards 1 --slurm-conf PrivateData=jobs");
  ok("davit sandbox image vadd secret.xclbin --padding 8");
  EXPECT_THAT(refused("davit fw add secret secret.xclbin --accounts physics"),
              HasSubstr("AccountingStorageEnforce=associations"));
  ok("davit fw add secret secret.xclbin --modules cipher --groups " + kFirstUser);
  for (const char* asked : {"--fpga-fw=secret", "--fpga-fw=secret -A arts"}) {
    EXPECT_THAT(refused(fmt::format("sbatch {} --wrap true", asked), kSecondUser),
                HasSubstr("is only for: group daemon"));
  }
  EXPECT_THAT(refused("sbatch --fpga-module=cipher --wrap true", kSecondUser),
              HasSubstr("no firmware that you may use"));
  EXPECT_THAT(run("--fpga-fw=vadd", "module-probe cipher", kSecondUser), HasSubstr("cipher: 2"));
  EXPECT_THAT(ok("davit fw list", kFirstUser),
              testing::ContainsRegex("secret +1\\* +1 +0 +n1 +.private.\n"));
  EXPECT_THAT(ok("davit fw list", kSecondUser),
              testing::ContainsRegex("secret +1\\* +0 +0 +- +.private: not for you"));
  EXPECT_EQ(ok("davit fw find --fpga-module=cipher", kFirstUser), "secret@1");
  refused("davit fw find --fpga-fw=secret", kSecondUser);
  EXPECT_THAT(refused("sbatch --fpga-fw=other --wrap true", kSecondUser), Not(HasSubstr("secret")));

  const int job =
      occupy("--fpga-fw=secret", "echo $DAVIT_FPGA_IMAGE >image; davit-example-vadd", kFirstUser);
  EXPECT_THAT(refused("cat $(cat image)", kSecondUser), HasSubstr("Permission denied"));
  await_card("n1:0", "leased");
  EXPECT_EQ(json("davit card list", kFirstUser)[0]["job"], job);
  const Json seen = json("davit card list", kSecondUser)[0];
  EXPECT_TRUE(seen["job"].is_null() && seen["uid"].is_null() && seen["firmware"].is_null()) << seen;
  EXPECT_THAT(finish(job), HasSubstr("sums are right"));
  await_idle();
  EXPECT_THAT(refused("cat $(cat image)", kFirstUser), HasSubstr("Permission denied"));
  // This leaves the card wiped, which would do for anybody if the firmware were not private.
  ok("davit node reprogram n1 --fw secret");
  EXPECT_EQ(run("--gres=fpga:1", "cat $BOX/n1/card0/design", kSecondUser), "verify");

  ok("davit fw limit secret --groups " + kSecondUser);
  const int moved = submit("-H --fpga-fw=secret", "echo ran", kSecondUser);
  ok("davit fw limit secret --groups " + kFirstUser + fmt::format("; scontrol release {}", moved));
  EXPECT_EQ(outcome(moved), "FAILED");
  EXPECT_THAT(output(moved), HasSubstr("is only for: group daemon"));
  ok("davit fw limit secret --everybody");
  EXPECT_THAT(run("--fpga-fw=secret", "davit-example-vadd", kSecondUser),
              HasSubstr("sums are right"));
}

}  // namespace
}  // namespace davit::test
