#include "sim/fpga/xvc_server.h"
#include "tests/cluster/cluster.h"

namespace davit::test {
namespace {

using OtherDrivers = Cluster;

TEST_F(OtherDrivers, AJobGetsABoardThatOpenFpgaLoaderHasProgrammed) {
  sim::Silicon artix = sim::small_silicon(sim::Generation::seven, 1);
  artix.dies[0].idcode = 0x0362d093;
  sim::Fabric fabric(artix);
  const auto cable = must(sim::XvcServer::start(fabric));
  const auto configured = [&] {
    const std::scoped_lock lock(fabric.mutex);
    return fabric.done();
  };

  up("--nodes 1 --cards 1");
  // The board takes the place of the sandbox's own card.
  ok(fmt::format(R"(cat >>$BOX/etc/agent-n1.toml <<END
[[drivers.jtag]]
card = "{}"
xvc = "{}"
part = "xc7a35tcpg236"
devices = ["/dev/dri/renderD128"]
wipe = []
END)",
                 kBdf0, cable->address()));
  ok("sed -i s/:sim:/:xc7a35tcpg236:/ $BOX/etc/slurm.conf; sed -i s/Type=sim/Type=xc7a35tcpg236/ "
     "$BOX/etc/gres.conf");
  for (const char* daemon : {"agent:n1", "slurmd:n1", "slurmctld"}) sandbox("kill", daemon);
  for (const char* daemon : {"slurmctld", "slurmd:n1", "agent:n1"}) sandbox("start", daemon);
  ok("zcat /usr/share/openFPGALoader/spiOverJtag_xc7a35tcpg236.bit.gz >spi.bit");
  ok("davit fw add spi spi.bit");
  await("the board",
        [&] { return sh("sbatch --test-only --fpga-fw=spi --wrap=true").status == 0; });

  ASSERT_FALSE(configured());
  EXPECT_EQ(
      run("--fpga-fw=spi", "cmp spi.bit $DAVIT_FPGA_IMAGE && echo $DAVIT_FPGA_BDF", kFirstUser),
      kBdf0);
  EXPECT_TRUE(configured());
  // That job could have loaded something else, and JTAG cannot tell.
  run("--fpga-fw=spi", "true", kFirstUser);
  EXPECT_EQ(total_loads(), 2);
  EXPECT_THAT(card_log("n1", 0), testing::IsEmpty());
}

TEST_F(OtherDrivers, ASitesCommandLoadsAnOpaqueImageForThePlatformThatWasNamed) {
  up("--nodes 1 --cards 1");
  write("site", R"(#!/bin/sh
[ $1 != read ] || echo '{"shell": "amd_sim_aved_1", "devices": ["/dev/dri/renderD128"]}'
[ $1 != load ] || cat $3 >>${0%/*}/loaded)");
  ok(
      fmt::format("printf '[[drivers.command]]\\ncommand = [\"%s\"]\\ncards = [\"{}\"]' $PWD/site "
                  ">>$BOX/etc/agent-n1.toml",
                  kBdf0));
  sandbox("kill", "agent:n1");
  sandbox("start", "agent:n1");
  ok("echo -n design. >design.pdi");
  EXPECT_THAT(refused("davit fw add design design.pdi"), HasSubstr("--platform"));
  EXPECT_THAT(refused("davit fw add design $BOX/firmware/vadd.xclbin --platform amd_sim_aved_1"),
              HasSubstr("built for davit_sim_base_1, not for amd_sim_aved_1"));
  ok("davit fw add design design.pdi --platform amd_sim_aved_1");
  await("the card", [&] { return sh("sbatch --test-only --fpga-fw=design --wrap=:").status == 0; });

  for (int job = 0; job < 2; ++job) {
    run("--fpga-fw=design", "cmp design.pdi $DAVIT_FPGA_IMAGE", kFirstUser);
  }
  // The command reads nothing back, so each job costs a load.
  EXPECT_EQ(ok("cat loaded"), "design.design.");
}

}  // namespace
}  // namespace davit::test
