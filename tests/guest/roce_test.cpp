// Service classes on the kernel's soft-RoCE, with Debian's own RDMA programs.
#include "tests/guest/guest.h"

namespace davit::test {
namespace {

class Roce : public Guest {};

TEST_F(Roce, UnchangedProgramsSendTheirClasssTypeOfServiceFromPortsThatTheAgentLists) {
  up("u200");
  ok("/usr/local/sbin/soft-roce");
  const Json node = json("davit qos ports --json")[0];
  ASSERT_EQ(node["ports"].size(), 2);
  EXPECT_EQ(node["ports"][1]["name"], "rxe1:1");
  EXPECT_EQ(node["ports"][1]["roce"], true);
  EXPECT_EQ(node["carried"], Json({"default", "latency", "bulk"}));

  write("capture", must(read_file(source_dir() / "tests/guest/capture-rdma")));
  const char* rounds = std::getenv("DAVIT_VM_ROUNDS");
  for (int round = parse_integer<int>(rounds != nullptr ? rounds : "1").value(); round-- > 0;) {
    for (const std::string program : {"ib_write_bw", "rping", "fi_pingpong", "ibv_rc_pingpong"}) {
      EXPECT_EQ(ok("./capture " + program + " --ib-sl=bulk"), "10.9.0.1=0x40 10.9.0.2=0x40")
          << program;
      EXPECT_EQ(ok("./capture " + program), "10.9.0.1=0x0 10.9.0.2=0x0") << program;
    }
  }
}

}  // namespace
}  // namespace davit::test
