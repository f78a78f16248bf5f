#include "tests/guest/guest.h"

namespace davit::test {
namespace {

// Prints each PCI function of which it can open any device file. It takes the files from sysfs, so
// it shares no idea of their names with Davit. Some are for writing only, and the driver refuses
// others for reasons of its own, so the kernel's permission is what counts.
constexpr const char* kReach = R"(#!/bin/bash
for function in /sys/bus/pci/devices/0000:0[1-9]:*; do
  for name in $(find "$function/" -name uevent -exec sed -n 's/^DEVNAME=//p' {} +); do
    [[ ! -r /dev/$name && ! -w /dev/$name ]] || { echo "${function##*/}"; break; }
  done
done | sort | paste -sd ' ' | sed 's/^$/nothing/')";

class Access : public Guest {
 protected:
  void SetUp() override {
    up("u200,u200");
    write("reach", kReach);
  }
  void expect_no_card_without_a_lease() {
    EXPECT_EQ(ok("./reach", kSecondUser), "nothing");
    for (const std::string& user : {kFirstUser, std::string("root")}) {
      EXPECT_EQ(run("", "./reach", user), "nothing") << user;
    }
  }
};

TEST_F(Access, EachJobOpensItsOwnCardAndNoFileOfAnother) {
  ASSERT_EQ(ok("./reach"), "0000:01:00.0 0000:01:00.1 0000:02:00.0 0000:02:00.1");
  ok("grep -q 'xclmgmt.*0666' /usr/lib/udev/rules.d/99-xclmgmt.rules");
  expect_no_card_without_a_lease();
  const int first = occupy("--fpga-fw=vadd", ":", kFirstUser);
  const int second = occupy("--fpga-fw=vadd", ":", kSecondUser);
  EXPECT_EQ(run("", "./reach", kFirstUser), "nothing");
  // Programs that know nothing of Davit find their job's card as device 0, and no other.
  const std::string unchanged = R"(./reach; card-probe devices; card-probe sum 0 $DAVIT_FPGA_IMAGE
    opencl-probe $DAVIT_FPGA_IMAGE 2>&1 | tail -n 1; xrt-smi examine | grep -o '0000:[0-9a-f:.]*')";
  write(fmt::format("then-{}", second), unchanged);
  const auto on_card = [](int card) {
    return fmt::format("{0}\n{0}\n7\ndevices 1, sum 7\n{0}", bdf(card));
  };
  EXPECT_EQ(finish(first, unchanged), on_card(0));
  EXPECT_EQ(outcome(second), "COMPLETED");
  EXPECT_EQ(output(second), on_card(1));

  // With the agent down, only the udev rule stands between XRT's rules and the users.
  ok("systemctl stop davit-agent; xrt-smi reset --force --device " + bdf(0) + "; udevadm settle");
  EXPECT_EQ(ok("./reach", kFirstUser), "nothing");
  ok("systemctl start davit-agent");
  expect_no_card_without_a_lease();

  ok("mv /usr/bin/davit-agent /usr/bin/absent");
  power_cycle();
  await("the drivers", [&] { return split(ok("udevadm settle; ./reach"), " ").size() == 4; });
  EXPECT_EQ(ok("./reach", kFirstUser), "nothing");
  ok("mv /usr/bin/absent /usr/bin/davit-agent; systemctl reset-failed; systemctl restart "
     "davit-agent");
  expect_no_card_without_a_lease();
}

TEST_F(Access, ACardThatComesBackUnderAnotherNumberStaysWithItsJob) {
  const int bystander = occupy("", ":", kFirstUser);
  const int job = occupy("--fpga-fw=vadd", ":", kFirstUser);
  const std::string node = "ls /sys/bus/pci/devices/" + bdf(0) + "/drm | grep render";
  const std::string before = ok(node);
  write(fmt::format("then-{}", job), fmt::format("card-probe reset $DAVIT_FPGA_BDF; touch back\n"
                                                 "until [ -e go ]; do sleep 1; done; ./reach; {}",
                                                 kVadd));
  // Another DRM driver takes the number while the card is away.
  ok(fmt::format("while [ -e /dev/dri/{} ]; do sleep .1; done; modprobe vgem", before));
  await("the reset", [&] { return read("back").has_value(); });
  EXPECT_NE(ok(node), before);

  EXPECT_EQ(finish(bystander, "./reach"), "nothing");
  ok("touch go");
  EXPECT_EQ(outcome(job), "COMPLETED");
  EXPECT_THAT(output(job), AllOf(HasSubstr(bdf(0) + "\n"), kSumsAreRight));

  // The same between the ranks of one step, the first of which resets its card.
  write("rank", R"(#!/bin/bash
    [ $SLURM_PROCID = 1 ] || { xrt-smi reset --force --device $DAVIT_FPGA_BDF >/dev/null; touch again; }
    until [ -e again ]; do sleep 1; done
    echo $SLURM_PROCID $(./reach) $(card-probe devices) $(card-probe sum 0 $DAVIT_FPGA_IMAGE))");
  EXPECT_EQ(ok("srun -n2 --fpgas-per-task=1 --fpga-fw=vadd ./rank | sort", kFirstUser),
            fmt::format("0 {0} {0} 7\n1 {1} {1} 7", bdf(0), bdf(1)));
}

}  // namespace
}  // namespace davit::test
