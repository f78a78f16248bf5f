#include "tests/cluster/cluster.h"

namespace davit::test {
namespace {

class Backup : public Cluster {
 protected:
  static std::string restore(const std::string& arguments) {
    return fmt::format("{} --config $BOX/etc/manager.toml --restore {}",
                       (test_prefix() / "bin/davitd").native(), arguments);
  }
  std::string store_contents() const {
    return ok("cd $BOX/manager/store; find . -type f ! -name holder | sort | xargs sha256sum");
  }
};

TEST_F(Backup, BringsALostStateBackAndTheClusterAgreesWithIt) {
  up();
  const int job = occupy("-w n1 --fpga-fw=vadd");
  ok("davit sandbox image matmul big.xclbin --padding 700000 && davit fw add big big.xclbin");
  ok("davit card drain n1:1 --reason fan; davit node drain n2 --reason cable");
  ok("timeout 100 davit card reset n1:0 >/dev/null 2>&1 &");
  ok("timeout 100 davit node flash n1 --shell davit_sim_dsp_1 >/dev/null 2>&1 &");
  await("both operations",
        [&] { return json("davit op list").size() == 2 && node_field("n1", "%t") == "drng"; });
  EXPECT_EQ(json("umask 0; davit backup saved")["images"], 5);
  EXPECT_EQ(ok("stat -c %a saved"), "600");
  EXPECT_THAT(events(), testing::ContainsRegex("admin.*took a backup"));

  ok("davit card resume n1:1; davit node resume n2; davit fw add later big.xclbin");
  ok("davit fw remove big");
  sandbox("kill", "manager");
  ok("rm -r $BOX/manager; " + restore("saved"));
  sandbox("start", "manager");

  EXPECT_THAT(events(), HasSubstr("restored the backup of"));
  await_card("n1:1", "drained");
  await("the drains", [&] {
    return node_field("n2", "%E") == "davit: cable" && node_field("n1", "%E") == "none";
  });
  await("the features", [&] {
    const std::string features = node_field("n1", "%f");
    return features.find("can_big@1") != std::string::npos &&
           features.find("can_later") == std::string::npos;
  });
  EXPECT_EQ(card("n1:0")["job"], job);
  await("the old work to be given up", [&] { return json("davit op list").empty(); });
  for (const Json& operation : json("davit op list --all"))
    EXPECT_EQ(operation["state"], "cancelled");
  finish(job);
  EXPECT_EQ(run("--fpga-fw=big", "cmp $DAVIT_FPGA_IMAGE big.xclbin && echo same"), "same");
  EXPECT_THAT(card_log("n1", 0), testing::Each(Not(testing::ContainsRegex("^(flash|reset|boot)"))));
}

TEST_F(Backup, IsWholeWhileTheCatalogChangesAndNeverOfADamagedStore) {
  up("--nodes 1");
  ok(R"(davit sandbox image matmul big.xclbin --padding 3000000
        until [ -e enough ]; do davit fw add big big.xclbin; davit fw remove big; done >/dev/null &
        for i in 1 2 3 4 5 6; do davit backup saved$i || failed=1; done
        touch enough; wait; [ -z "$failed" ])");
  for (int i = 1; i <= 6; ++i) {
    ok(fmt::format(
        "sed 's|^state_dir.*|state_dir = \"../../work/state{0}\"|' $BOX/etc/manager.toml "
        ">$BOX/etc/other.toml; {1} --config $BOX/etc/other.toml",
        i, restore(fmt::format("saved{}", i))));
  }

  EXPECT_THAT(refused("davit backup saved1"), HasSubstr("add --force"));
  EXPECT_THAT(refused("mkfifo pipe; davit backup pipe --force"), HasSubstr("not a plain file"));
  EXPECT_THAT(refused("davit backup mine", kFirstUser), HasSubstr("only an administrator"));
  ok("cp saved1 before; echo rot >>$(ls $BOX/manager/store/images/* | head -1)");
  EXPECT_THAT(refused("davit backup saved1 --force"),
              HasSubstr("is damaged in the manager's store"));
  EXPECT_EQ(ok("cmp saved1 before; ls -A | grep -c staged || :"), "0");
}

TEST_F(Backup, ARestoreRefusesDamageAndLosesNoStateOrRevocation) {
  up("--nodes 1");
  ok("davit backup saved; davit fw add later $BOX/firmware/verify.xclbin");
  ok("davit pki revoke $BOX/pki/agent-login.pem");
  EXPECT_THAT(refused(restore("saved --force")), HasSubstr("is in use by another process"));
  sandbox("kill", "manager");
  const std::string before = store_contents();
  EXPECT_THAT(refused(restore("saved")), HasSubstr("has a database; add --force"));
  for (const auto& [damage, complaint] : std::vector<std::pair<std::string, std::string>>{
           {"head -c -1 saved", "it is cut off"},
           {"head -c 5000 saved", "it is cut off"},
           {"cat saved saved", "more after its end"},
           {"sed 's/adds two/adds six/' saved", "its checksum is wrong"},
           {"sed '1s/backup 1/backup 2/' saved", "upgrade Davit"},
           {"sed 's|image [0-9a-f]\\{3\\}|image ../|' saved", "header cannot be read"},
           {"cat $BOX/firmware/vadd.xclbin", "not a backup"},
           {":", "not a backup"}}) {
    ok(damage + " >bad");
    EXPECT_THAT(refused("davit backup --check bad"), HasSubstr(complaint)) << damage;
    EXPECT_THAT(refused(restore("bad --force")), HasSubstr(complaint)) << damage;
  }
  EXPECT_EQ(store_contents(), before);

  ok("davit backup --check saved; cp $BOX/manager/store/davit.db old.db");
  ok(restore("saved --force"));
  ok("cmp old.db $BOX/manager/store/replaced-*/davit.db");
  EXPECT_EQ(ok("ls $BOX/manager/store/replaced-*/images | wc -l"), "5");
  sandbox("start", "manager");
  EXPECT_EQ(json("davit fw list").size(), 4);
  await("the revocation",
        [&] { return sh("davit status", kFirstUser).err.find("is revoked") != std::string::npos; });
}

TEST_F(Backup, ARestoreOverAnEmptyDatabaseKeepsLaterLimitsRetirementsAndVersionNumbers) {
  up("--nodes 1 --cards 1");
  ok(R"(set -e; davit backup saved; cd $BOX/firmware
    davit fw add cipher verify.xclbin --groups root; davit fw remove cipher@1
    davit fw add vadd@2 matmul.xclbin; davit fw retire fft@1)");
  await("the snapshot",
        [&] { return sh("grep 'fft 1 retired' $BOX/manager/snapshot").status == 0; });
  sandbox("kill", "manager");
  EXPECT_THAT(ok(": >$BOX/manager/store/davit.db; " + restore("saved --force") + " 2>&1"),
              HasSubstr("versions added or withdrawn"));
  sandbox("start", "manager");

  EXPECT_THAT(ok("davit fw show fft@1"), HasSubstr("retired"));
  EXPECT_THAT(refused("davit fw add vadd@2 $BOX/firmware/counter.xclbin"),
              HasSubstr("never mean other files"));
  ok("davit fw add vadd@2 $BOX/firmware/matmul.xclbin; davit fw add cipher "
     "$BOX/firmware/vadd.xclbin");
  EXPECT_THAT(refused("srun --fpga-fw=cipher true", kFirstUser), HasSubstr("group root"));
}

}  // namespace
}  // namespace davit::test
