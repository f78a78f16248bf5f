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
  EXPECT_THAT(refused("sbatch --fpga-fw=vadd -w n2 --wrap true"), HasSubstr("not available"));
  const int edited = submit("-H --fpga-fw=vadd --fpga-zone=development", "hostname");
  ok(fmt::format("scontrol update job={0} features='odd|even'; scontrol release {0}", edited));
  EXPECT_EQ(outcome(edited), "COMPLETED");
  EXPECT_EQ(output(edited), "n2");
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
