#include <gmock/gmock.h>

#include <random>

#include "tests/unit/ib_qos/private_fabric.h"

namespace davit::test {
namespace {

using testing::Contains;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;

// The specification's arbiter, packet by packet. It shares no code with the model.
class PacketArbiter {
 public:
  PacketArbiter(const ib::Tables& tables, int packet_bytes, ib::LaneSet busy)
      : high_{tables.high}, low_{tables.low}, limit_(tables.high_limit), bytes_(packet_bytes) {
    constexpr int kPackets = 100000;
    std::array<int, ib::kDropLane> last_sent{};
    for (int sent = 1; sent <= kPackets; ++sent) {
      const auto lane = next(busy);
      if (!lane) return;
      percent.at(*lane) += 100.0 / kPackets;
      longest_wait.at(*lane) = std::max(longest_wait.at(*lane), sent - last_sent.at(*lane) - 1);
      last_sent.at(*lane) = sent;
    }
  }

  ib::PerLane percent{};
  std::array<int, ib::kDropLane> longest_wait{};

 private:
  struct Table {
    ib::Arbitration entries;
    std::size_t current = 0;
    int bytes_left = entries.empty() ? 0 : entries[0].weight * 64;
  };

  std::optional<int> send_from(Table& table, ib::LaneSet busy) const {
    for (std::size_t tried = 0; !table.entries.empty() && tried <= table.entries.size(); ++tried) {
      const int lane = table.entries[table.current].lane;
      if (table.bytes_left > 0 && busy[lane]) {
        table.bytes_left -= bytes_;
        return lane;
      }
      table.current = (table.current + 1) % table.entries.size();
      table.bytes_left = table.entries[table.current].weight * 64;
    }
    return std::nullopt;
  }

  std::optional<int> next(ib::LaneSet busy) {
    if (limit_ != 255 && high_counter_ < 0) {
      high_counter_ = limit_ * 4096;
      if (const auto lane = send_from(low_, busy)) return lane;
    }
    const auto lane = send_from(high_, busy);
    if (lane && limit_ != 255) high_counter_ -= bytes_;
    return lane ? lane : send_from(low_, busy);
  }

  Table high_;
  Table low_;
  int limit_;
  int bytes_;
  int high_counter_ = limit_ * 4096;
};

ib::Survey fabric_of(const ib::PortShape& adapters, const ib::PortShape& switches) {
  return {{{{ib::PortKind::adapter, adapters}, {{1, 1, "n1"}}},
           {{ib::PortKind::switch_port, switches}, {{2, 1, "leaf"}}}}};
}

Result<ib::QosPolicy> policy_in(const std::string& toml) {
  const Scratch scratch;
  ib::QosPolicy policy;
  TRY(ConfigTable::load(scratch.write("qos.toml", toml),
                        [&](ConfigTable& root) { policy = ib::read_policy(root); }));
  return policy;
}

Result<ib::Plan> plan_of(const std::string& classes, const ib::Survey& fabric = {}) {
  return ib::make_plan(TRY(policy_in("class = [" + classes + "]")), fabric);
}

auto has_code(const char* code) { return Contains(Field(&ib::Finding::code, code)); }

TEST(Model, AgreesWithAPacketByPacketArbiterOnRandomTables) {
  std::mt19937 random(1);
  const auto byte = [&](int limit) { return static_cast<std::uint8_t>(random() % limit); };
  for (int round = 0; round < 60; ++round) {
    ib::Tables tables{.high_limit = std::array{0, 1, 5, 255}.at(byte(4))};
    for (int i = byte(4); i > 0; --i) tables.high.push_back({byte(4), byte(256)});
    for (int i = byte(9); i > 0; --i) tables.low.push_back({byte(8), byte(256)});
    const ib::PortShape shape{.mtu = 256 << byte(5)};
    const ib::LaneSet busy(byte(256));
    const PacketArbiter simulated(tables, shape.mtu + 26, busy);
    const ib::PerLane shares = ib::saturated_shares(tables, shape, busy);
    for (int lane = 0; lane < 8; ++lane) {
      ASSERT_NEAR(100 * shares.at(lane), simulated.percent.at(lane), 0.3) << Json(tables);
      if (shares.at(lane) == 0) continue;
      ASSERT_GE(ib::worst_wait_packets(tables, shape, busy, lane), simulated.longest_wait.at(lane));
    }
  }
}

TEST(Model, GivesTheFirstTwoRowsOfThePapersTableButNotTheThird) {
  const ib::Tables tuned =
      ib::explain_opensm_conf(paper_tuned_tables(), {}).programmed[ib::PortKind::adapter];
  const double demand = 6638;
  const double link = 6634 + 3163;
  EXPECT_NEAR(ib::throughput(tuned, {}, {demand}, link)[0], 6638, 1);
  const ib::PerLane two = ib::throughput(tuned, {}, {demand, demand}, link);
  EXPECT_NEAR(two[0], 6634, 5);
  EXPECT_NEAR(two[1], 3163, 5);
  // Measured: 6223, 2175 and 2167.
  const ib::PerLane three = ib::throughput(tuned, {}, {demand, demand, demand}, link);
  EXPECT_NEAR(three[0], 6638, 1);
  EXPECT_NEAR(three[1], 790, 1);
  EXPECT_NEAR(three[2], 2369, 1);
}

ib::QosPolicy random_shares(std::mt19937& random, int classes) {
  ib::QosPolicy policy;
  for (int sl = 0; sl < classes; ++sl) {
    policy.classes.push_back({.name = fmt::format("c{}", sl), .sl = sl, .share = 5});
  }
  for (int left = 100 - 5 * classes; left > 0;) {
    const int part = 1 + static_cast<int>(random() % left);
    policy.classes.at(random() % classes).share += part;
    left -= part;
  }
  return policy;
}

TEST(Plan, SharesAreWithinAPointInThePacketArbiterOrElseAnError) {
  std::mt19937 random(2);
  for (const auto& [entries, mtu, least_planned] :
       {std::array{8, 4096, 55}, {8, 2048, 60}, {16, 4096, 60}, {64, 4096, 60}}) {
    const ib::PortShape shape{.low_entries = entries, .mtu = mtu};
    int planned = 0;
    for (int round = 0; round < 60; ++round) {
      const ib::QosPolicy policy = random_shares(random, 2 + round % 3);
      const ib::Plan plan = must(ib::make_plan(policy, fabric_of(shape, shape)));
      const ib::Tables tables = ib::as_programmed(
          ib::tables_of(
              ib::parse_opensm_conf(ib::keys_text(plan.keys)).keys)[ib::PortKind::adapter],
          shape);
      const PacketArbiter simulated(tables, mtu + 26, ib::LaneSet().set());
      double worst = 0;
      for (const ib::PlannedClass& one : plan.classes) {
        const int lane = tables.sl2vl.at(one.sl);
        worst =
            std::max(worst, std::abs(simulated.percent.at(lane) - policy.classes[one.sl].share));
        EXPECT_NEAR(one.on_adapters.percent, simulated.percent.at(lane), 0.05);
        EXPECT_DOUBLE_EQ(*one.on_adapters.worst_wait_us,
                         simulated.longest_wait.at(lane) * (mtu + 26) * 8 / 1e5);
      }
      if (ib::has_error(plan.findings)) {
        EXPECT_GT(worst, 0.99);
      } else {
        EXPECT_LE(worst, 1.01);
        ++planned;
      }
    }
    RecordProperty(fmt::format("planned_{}_{}", entries, mtu), planned);
    EXPECT_GE(planned, least_planned) << entries << " entries, MTU " << mtu;
  }
}

TEST(Plan, PutsPriorityInTheHighTableAndStraySlsInTheDefaultClass) {
  const ib::Plan plan = must(plan_of(R"({name="bulk", sl=2, share=25}, {name="usual", sl=0},
                                        {name="urgent", sl=9, priority=true, max_jobs=2})"));
  EXPECT_EQ(ib::keys_text(plan.keys),
            "qos TRUE\nqos_high_limit 255\nqos_sl2vl 0,0,1,0,0,0,0,0,0,2,0,0,0,0,0,0\n"
            "qos_vlarb_high 2:64\nqos_vlarb_low 0:192,1:64\n");
  EXPECT_THAT(plan.findings, IsEmpty());
  EXPECT_EQ(plan.classes[0].on_switches.percent, 75);
  EXPECT_TRUE(plan.classes[2].on_switches.strict);
  EXPECT_NEAR(*plan.classes[2].on_switches.worst_wait_us, 0.33, 0.01);
}

TEST(Plan, WarnsOfPriorityOnSl0AndKeepsStraySlsOutOfIt) {
  const ib::Plan plan = must(plan_of(R"({name="urgent", sl=0, priority=true})"));
  EXPECT_EQ(plan.keys.at("qos_sl2vl"), "1,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0");
  EXPECT_THAT(plan.findings, has_code("sl0_priority"));
  EXPECT_THAT(plan.findings, has_code("unbounded_priority"));
  EXPECT_FALSE(ib::has_error(plan.findings));
}

TEST(Plan, FitsEachKindOfPortAndNamesThoseThatAreTooNarrow) {
  const std::string classes = R"({name="a", sl=0, share=90}, {name="b", sl=1}, {name="c", sl=2})";
  ib::Survey fabric = fabric_of({.mtu = 2048}, {.low_entries = 16});
  fabric.groups.push_back({{ib::PortKind::adapter, {.lanes = 2}}, {{7, 1, "old"}}});
  const ib::Plan plan = must(plan_of(classes, fabric));
  EXPECT_NE(plan.keys.at("qos_vlarb_low"), plan.keys.at("qos_swe_vlarb_low"));
  EXPECT_THAT(plan.findings, testing::ElementsAre(Field(&ib::Finding::message, HasSubstr("old"))));
  EXPECT_THAT(error_of(plan_of(classes, fabric_of({.lanes = 2}, {}))), HasSubstr("need 3 lanes"));
  EXPECT_THAT(error_of(plan_of(classes, fabric_of({}, {.low_entries = 2}))),
              HasSubstr("switch ports have room for"));
}

TEST(Plan, RefusesWishesThatCannotBeMet) {
  const std::vector<std::pair<std::string, std::string>> wrong{
      {R"({name="a", sl=1, share=70}, {name="b", sl=2, share=30})", "nothing for SLs that have no"},
      {R"({name="a", sl=0, share=70}, {name="b", sl=2, share=20})", "add up to 90"},
      {R"({name="a", sl=0, share=70}, {name="b", sl=2, share=40})", "add up to 110"},
      {R"({name="a", sl=0, share=70, priority=true})", "either priority or a share"},
      {R"({name="a", sl=0, default=true, priority=true})", "priority to every SL"},
      {R"({name="a", sl=0, default=true}, {name="b", sl=1, default=true})", "default already"}};
  for (const auto& [classes, cause] : wrong)
    EXPECT_THAT(error_of(plan_of(classes)), HasSubstr(cause));
  EXPECT_THAT(must(plan_of(R"({name="a", sl=0}, {name="b", sl=1, share=1})")).findings,
              has_code("share_missed"));
  EXPECT_THAT(error_of(policy_in(R"(raw_tables = "m_key 5")")), HasSubstr("not one of opensm's"));
}

TEST(Classes, APortCarriesAClassOnlyIfItGivesWhatTheClassPromises) {
  const ib::Classes classes{
      {"plain", 0}, {"urgent", 1, true}, {.name = "bulk", .sl = 2, .share = 9}};
  const auto causes = [&](const char* map, const char* high) {
    const ib::Tables tables{ib::parse_lane_map(map), ib::parse_arbitration(high), {{0, 4}, {2, 4}}};
    Strings found;
    for (const auto& one : classes) {
      found.push_back(ib::why_not_carried(one, classes, tables, {}).value_or("ok"));
    }
    return join(found, "; ");
  };
  EXPECT_EQ(causes("0,1,2", "1:4"), "ok; ok; ok");
  EXPECT_EQ(causes("0,1,0", ""), R"(ok; VL1 has no weight; it shares VL0 with class "plain")");
  EXPECT_EQ(causes("0,2,15", ""), "ok; VL2 is not in the high table; SL 2 is dropped");
}

}  // namespace
}  // namespace davit::test
