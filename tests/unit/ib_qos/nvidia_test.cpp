// What NVIDIA's opensm and adapters have beyond the others.
#include <gmock/gmock.h>

#include "ib_qos/fabric/local_port.h"
#include "tests/unit/ib_qos/private_fabric.h"

namespace davit::test {
namespace {

using testing::Contains;
using testing::Field;
using testing::HasSubstr;
using testing::Not;

auto says(const char* text) { return Contains(Field(&ib::Finding::message, HasSubstr(text))); }

TEST(Nvidia, ItsDefaultFileHasTwoLanesAndNoMistake) {
  SKIP_WITHOUT_OUTSIDE_DATA();
  const auto read = ib::explain_opensm_conf(
      must(read_file(outside_data() / "ib/nvidia-5.21-default-opensm.conf")), {});
  EXPECT_TRUE(read.conf.nvidia);
  EXPECT_EQ(read.shape.lanes, 2);
  EXPECT_THAT(read.findings, testing::Each(Field(&ib::Finding::code, "folded")));
}

TEST(Nvidia, ItsOpensmHasTwoLanesUnlessItsFileSaysOtherwise) {
  EXPECT_EQ(ib::parse_opensm_conf("qos TRUE\n", true).most_lanes, 2);
  EXPECT_EQ(ib::parse_opensm_conf("max_op_vls 4\n", true).most_lanes, 8);
  EXPECT_EQ(ib::parse_opensm_conf("qos_sw2sw_high_limit 1\n").most_lanes, 2);
  EXPECT_EQ(ib::parse_opensm_conf("qos_sw2sw_high_limit 1\n", false).most_lanes, 15);
}

TEST(Nvidia, LinksBetweenSwitchesHaveTheirOwnTablesAndLanes) {
  const auto read = ib::explain_opensm_conf(
      "qos TRUE\nmax_op_vls 3\nmax_op_vls_ca 2\nqos_swe_vlarb_high 1:9\nqos_sw2sw_vlarb_low "
      "0:8,2:8\n",
      {});
  EXPECT_EQ(std::pair(read.shape.lanes, read.link_shape.lanes), std::pair(2, 4));
  EXPECT_EQ(ib::table_text(read.programmed[ib::PortKind::switch_link].high), "1:9");
  EXPECT_THAT(read.findings, says("on links between switches, SL 3,7,11,15 would never be sent"));
  // They would override the planned tables.
  EXPECT_EQ(must(ib::with_table_keys("qos_sw2sw_sl2vl 0,1\n", {})),
            "qos_sw2sw_sl2vl (null)\nqos TRUE\n");
}

TEST(Nvidia, ItsTablesCountBetweenSwitchesUnlessTheOpensmThatRunsIgnoresThem) {
  const std::string conf = "qos TRUE\nqos_sw2sw_vlarb_high 3:7\n";
  PrivateFabric fabric(conf);
  EXPECT_THAT(must(fabric.call<ib::ManagerState>(ib::fabric_verb::kState)).conf.keys,
              testing::IsEmpty());

  const Scratch scratch;
  ib::FabricProgram other = fabric.program();
  other.host.opensm_conf = scratch.write("other.conf", conf);
  EXPECT_EQ(must(other.call(ib::fabric_verb::kRepair, {}, now() + 1min)).size(), 8);
  EXPECT_THAT(fabric.smpquery({"vlarb", "0,1", "3"}), HasSubstr("WEIGHT: 0x7 "));
  EXPECT_THAT(fabric.smpquery({"vlarb", "0,1", "2"}), Not(HasSubstr("WEIGHT: 0x7 ")));
}

TEST(Nvidia, AnSlOutsideTheAdaptiveRoutingMaskIsNamed) {
  const auto findings = [](const std::string& engine) {
    return ib::check_adaptive_routing(
        ib::parse_opensm_conf("ar_sl_mask 0xFFF9\nrouting_engine " + engine), {0, 2, 1, 3});
  };
  EXPECT_THAT(findings("ar_updn"), says("gives SL 1-2 no adaptive routing"));
  EXPECT_THAT(findings("updn"), testing::IsEmpty());
}

TEST(Nvidia, ADataPortIsManagedThroughItsSiblingAndAVirtualFunctionNotAtAll) {
  const std::vector<ib::PortStatus> known{{{"mlx5_0"}, 7, true, false},
                                          {{"mlx5_1"}, 8, true, true},
                                          {{"mlx5_2"}, 9, true, false},
                                          {{"smi0", 1}, 7, false, true},
                                          {{"smi0", 2}, 7, true, true}};
  const auto ports =
      ib::pair_ports({{"mlx5_0"}, {"mlx5_1"}, {"mlx5_2"}, {"smi0", 1}, {"smi0", 2}}, known);
  ASSERT_EQ(ports.size(), 3);
  EXPECT_EQ(ports[0].smi->text(), "smi0:2");
  EXPECT_FALSE(ports[0].unmanaged || ports[1].unmanaged || ports[1].smi);
  EXPECT_TRUE(ports[2].unmanaged && ports[2].active);
}

}  // namespace
}  // namespace davit::test
