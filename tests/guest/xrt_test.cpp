#include "tests/guest/guest.h"

namespace davit::test {
namespace {

using CurrentXrt = Guest;

TEST_F(CurrentXrt, ASnapshotTakesTheMemoryWindowsToAnotherCard) {
  up("u200,u200");
  const std::string both = "--fpga-fw=counter --gres=fpga:2";
  run(both, "davit card selftest");
  // Each step of the counter depends on its registers, its block RAM and its window.
  const Strings sums = split(run(both, R"sh(set -e
    count() { card-probe count "$(echo $DAVIT_FPGA_BDF | cut -d, -f$1)" "$DAVIT_FPGA_IMAGE" $2; }
    count 1 500 >/dev/null
    davit card snapshot --card 0 state >/dev/null
    count 1 100
    count 2 100
    davit card restore --card 1 state >/dev/null
    count 2 100)sh",
                                 kFirstUser),
                             "\n");
  ASSERT_EQ(sums.size(), 3) << join(sums, "\n");
  EXPECT_NE(sums[1], sums[0]);
  EXPECT_EQ(sums[2], sums[0]);
}

TEST_F(CurrentXrt, AMissingSymbolShowsInTheDoctorAndKeepsJobsAway) {
  expects_a_faulty_card = true;
  up("u200");
  const std::string doctor = "davit doctor --timeout 2m";
  EXPECT_THAT(ok(doctor), Not(testing::ContainsRegex("warning|fault")));
  // The sandbox's images are ones that the real driver takes.
  EXPECT_EQ(run("--gres=fpga:1", "card-probe sum $DAVIT_FPGA_BDF /srv/firmware/sandbox-vadd.xclbin",
                kFirstUser),
            "7");

  // As the releases from 2.17 on did to the calls that Davit once used.
  ok("sed -i --follow-symlinks s/xclInternalResetDevice/xclInternalResetHidden/g "
     "/usr/lib/x86_64-linux-gnu/libxrt_core.so.2");
  EXPECT_THAT(refused(doctor), HasSubstr("undefined symbol"));
  ok("systemctl restart davit-agent");
  await_card("n1:0", "faulty");
  EXPECT_THAT(card("n1:0")["reason"].get<std::string>(), HasSubstr("undefined symbol"));
}

}  // namespace
}  // namespace davit::test
