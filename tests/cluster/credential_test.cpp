#include "tests/cluster/cluster.h"

namespace davit::test {
namespace {

class Credential : public Cluster {
 protected:
  // The CA's folder becomes "ca", apart from the files that the daemons read.
  void SetUp() override {
    up("--nodes 1");
    ok("cp -r $BOX/pki ca; cat $BOX/run/{manager,agent-*}.pid >pids");
  }

  void expect_no_restart() const { ok("cat $BOX/run/{manager,agent-*}.pid | cmp - pids"); }
  void await_log(const std::string& process, const std::string& text) const {
    await(process + " to log " + text, [&] {
      return must(read_file(box() / "log" / (process + ".log"))).find(text) != std::string::npos;
    });
  }
  // The one that was last used under this name.
  Json listed(const std::string& name) const {
    Json found = Json::object();
    for (const Json& row : json("davit pki list")) {
      if (row["name"] == name && (found.empty() || row["last_seen"] > found["last_seen"]))
        found = row;
    }
    return found;
  }
  std::int64_t end_of(const std::string& file) const {
    return std::stoll(ok(
        fmt::format("date +%s -d \"$(openssl x509 -noout -enddate -in {} | cut -d= -f2)\"", file)));
  }
  bool manager_shows(const std::string& file) const {
    return ok(R"sh(openssl s_client -alpn h2 </dev/null 2>/dev/null -connect \
                   $(grep ^listen $BOX/etc/manager.toml | cut -d'"' -f2) | openssl x509)sh") ==
           ok("openssl x509 -in " + file);
  }
};

TEST_F(Credential, AgentsFetchTheirRenewedCertificates) {
  const Json before = listed("n1");
  EXPECT_THAT(refused("davit pki renew ca agent n1 --days 5"), HasSubstr("give more --days"));
  EXPECT_THAT(refused("davit pki renew ca agent n1,n7"), HasSubstr("ca/agent-n7.pem"));
  ok("cmp ca/agent-n1.pem $BOX/pki/agent-n1.pem");
  ok("davit pki renew ca agent n1,login --days 900");
  EXPECT_EQ(listed("login")["state"], "renewing");
  EXPECT_THAT(events(), testing::ContainsRegex("admin.*renewed the certificate"));

  // A reload spares the wait for their next question.
  for (const std::string node : {"n1", "login"}) {
    reload("agent-" + node);
    await_log("agent-" + node, "now using the credential");
    ok(fmt::format("cmp ca/agent-{0}.pem $BOX/pki/agent-{0}.pem", node));
  }
  await("the agent to use it", [&] { return listed("n1")["state"] == "valid"; });
  EXPECT_EQ(listed("n1")["key"], before["key"]);
  EXPECT_EQ(listed("n1")["expires"], end_of("ca/agent-n1.pem"));
  EXPECT_GT(listed("n1")["expires"], before["expires"]);
  EXPECT_EQ(ok("stat -c %a $BOX/pki/agent-n1.pem"), "600");
  EXPECT_EQ(run("--fpga-fw=vadd", "echo ran"), "ran");
  expect_no_restart();
}

TEST_F(Credential, DaemonsTakeUpReplacedFilesButNotBadOnes) {
  ok("davit pki init new && davit pki issue new agent n1,login");
  ok("head -c 500 new/manager.pem >$BOX/pki/manager.pem");
  ok("cp ca/agent-login.pem $BOX/pki/agent-n1.pem; cp new/agent-login.pem $BOX/pki/");
  await_log("manager", "keeping the old credential");
  await_log("agent-n1", R"(is for "login", but this node is "n1")");
  await_log("agent-login", "the CA does not vouch for it");
  EXPECT_TRUE(manager_shows("ca/manager.pem"));
  EXPECT_EQ(run("--fpga-fw=vadd", "echo ran"), "ran");
  ok("davit status", kFirstUser);

  // Everything moves to another CA, and the old one's credentials no longer connect.
  ok("cp new/*.pem $BOX/pki/");
  for (const char* daemon : {"manager", "agent-n1", "agent-login"})
    await_log(daemon, "now using the credential");
  EXPECT_TRUE(manager_shows("new/manager.pem"));
  await("the login node", [&] { return sh("davit status", kFirstUser).status == 0; });
  EXPECT_EQ(run("--fpga-fw=matmul", "echo ran"), "ran");
  EXPECT_THAT(refused(R"(cat ca/ca.pem new/ca.pem >both.pem
                         sed 's|../pki/ca|both|; s|../pki|ca|' $BOX/etc/client.toml >old.toml
                         davit --config old.toml status)"),
              HasSubstr("cannot reach the manager"));
  expect_no_restart();
}

TEST_F(Credential, ARevocationHoldsOnOpenConnectionsAndAfterAFailover) {
  ok("davit pki issue ca admin alice; sed 's|../pki/admin|ca/admin-alice|; s|../pki|ca|' "
     "$BOX/etc/client.toml >alice.toml");
  ok("davit status", kFirstUser);
  const std::string key = listed("login")["key"];
  EXPECT_THAT(refused("davit pki revoke " + key, kFirstUser), HasSubstr("only an administrator"));
  EXPECT_THAT(refused("davit pki revoke ca/agent-n1.pem ca/manager.pem"),
              HasSubstr("change the CA"));
  EXPECT_THAT(refused("davit pki revoke n1"), HasSubstr("expected a file, or a key"));
  EXPECT_EQ(listed("n1")["state"], "valid");

  ok("davit --config alice.toml pki revoke ca/agent-n1.pem " + key + " --reason stolen");
  EXPECT_THAT(refused("davit status", kFirstUser), HasSubstr("agent login with the key " + key));
  await_log("agent-n1", "is revoked");
  ok("davit card drain n1:1 --reason fan");
  EXPECT_EQ(json("davit node list")[0]["agent_up"], false);
  EXPECT_THAT(node_field("n1", "%G"), HasSubstr("fpga:sim:2"));
  EXPECT_THAT(ok("davit events -w n1"), testing::ContainsRegex("alice.*revoked the key.*stolen"));
  EXPECT_THAT(sh("davit pki renew ca agent n1 --days 900").err, HasSubstr("n1 stays revoked"));

  ok("davit pki renew ca admin alice --days 900; cp ca/admin-alice.pem lost.pem");
  ok("davit pki revoke lost.pem; davit pki renew ca admin alice --days 999");
  sandbox("failover", "");
  EXPECT_THAT(refused("davit --config alice.toml status"), HasSubstr("is revoked"));
  EXPECT_THAT(sh("davit --config alice.toml doctor").out, HasSubstr("pki issue DIR admin NAME"));
  EXPECT_EQ(listed("n1")["revoked_by"], "alice");

  ok("davit pki issue ca agent n1 --force; cp ca/agent-n1.pem $BOX/pki/");
  await_card("n1:1", "drained");
}

}  // namespace
}  // namespace davit::test
