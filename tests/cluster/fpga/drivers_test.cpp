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
  run("--fpga-fw=spi", "true", kFirstUser);
  EXPECT_EQ(card("n1:0")["firmware"], "spi");
  EXPECT_EQ(total_loads(), 1);
  EXPECT_THAT(card_log("n1", 0), testing::IsEmpty());
}

}  // namespace
}  // namespace davit::test
