#include "tests/cluster/cluster.h"

namespace davit::test {
namespace {

using XvcServer = Cluster;

TEST_F(XvcServer, IsClosedToUsersEvenAfterTheFirewallHasLostItsRules) {
  up("--nodes 1 --cards 1");
  const Strings server = split(ok("grep ^xvc $BOX/etc/agent-n1.toml | cut -d'\"' -f2"), ":");
  const std::string connect = fmt::format(": </dev/tcp/{}/{}", server.at(0), server.at(1));
  const std::string doctor = "davit sandbox exec $BOX n1 -- davit doctor";
  ok(connect);
  EXPECT_THAT(refused(connect, kFirstUser), HasSubstr("Connection refused"));
  EXPECT_THAT(sh(doctor).out, HasSubstr("users cannot reach the XVC servers"));

  const std::string drop_rules = "nft delete table inet davit_xvc_" + server.at(1);
  ok(drop_rules);
  await("the rules", [&] { return sh(connect, kFirstUser).status != 0; });

  sandbox("kill", "agent:n1");
  refused(connect, kFirstUser);
  ok(drop_rules);
  EXPECT_THAT(sh(doctor).out, HasSubstr("any user can read and reprogram the FPGA behind"));
}

}  // namespace
}  // namespace davit::test
