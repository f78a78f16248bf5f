#include <gmock/gmock.h>
#include <sys/stat.h>

#include <csignal>
#include <future>

#include "tests/unit/ib_qos/private_fabric.h"

namespace davit::test {
namespace {

namespace verb = ib::fabric_verb;
using ib::ApplyOutcome;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

constexpr const char* kSiteConf =
    "# The site's own.\r\nsweep_interval 0\t# caf\xE9\nqos TRUE\nqos_vlarb_low 0:9,1:9 # ours\n";

Strings names_of(const ib::PortIds& ports) {
  Strings names;
  for (const ib::PortId& port : ports)
    names.push_back(fmt::format("{}:{}", port.node, port.number));
  return names;
}

Strings names_of(const std::vector<ib::UnreadPort>& unread) {
  ib::PortIds ports;
  for (const ib::UnreadPort& one : unread) ports.push_back(one.port);
  return names_of(ports);
}

class Fabric : public testing::Test {
 protected:
  Fabric() {
    const ib::QosPolicy policy{{{"usual", 0}, {"urgent", 1, true}, {"bulk", 2, false, 25}}};
    order.keys = must(ib::make_plan(policy, before)).keys;
  }

  Result<ib::ApplyReport> apply() const {
    return fabric.call<ib::ApplyReport>(verb::kApply, order);
  }
  ib::Verdict verify() const {
    const ib::FabricTables tables = ib::tables_of(ib::parse_opensm_conf(fabric.conf()).keys);
    return ib::judge(fabric.survey(), ib::expect_configured(tables), order.unverifiable);
  }
  Strings repair() const { return names_of(must(fabric.call<ib::PortIds>(verb::kRepair, order))); }
  Strings ports_without(const ib::Expectation& expected) const {
    return names_of(ib::ports_of(ib::compare(fabric.survey(), expected, order.unverifiable)));
  }
  Strings ports_not_old() const { return ports_without(ib::expect_as_in(before)); }
  Strings ports_not_new() const {
    return ports_without(ib::expect_configured(ib::tables_of(order.keys)));
  }
  std::string new_conf() const { return must(ib::with_table_keys(kSiteConf, order.keys)); }

  // Starts an apply with opensm frozen, and returns when that has replaced the file.
  std::future<Result<ib::ApplyReport>> apply_up_to_the_reload() {
    fabric.signal_opensm(SIGSTOP);
    auto report = std::async(std::launch::async, [this] { return apply(); });
    EXPECT_TRUE(
        eventually([&] { return ib::parse_opensm_conf(fabric.conf()).keys == order.keys; }));
    return report;
  }

  // Writes other tables to the ports that answer, as a tool might, while opensm looks away.
  void tamper() {
    const Scratch scratch;
    ib::FabricProgram other = fabric.program();
    other.host.opensm_conf = scratch.write("other.conf", "qos TRUE\nqos_vlarb_high 3:3\n");
    must(other.call(verb::kRepair, order, now() + 1min));
  }

  PrivateFabric fabric{kSiteConf};
  const ib::Survey before = fabric.survey();
  ib::FabricOrder order{.unverifiable = {"high_limit"}};
};

TEST_F(Fabric, AfterApplySmpqueryReadsThePlannedTables) {
  ASSERT_EQ(::chmod(fabric.sim().opensm_conf().c_str(), 0640), 0);
  const ib::ApplyReport report = must(apply());
  EXPECT_EQ(report.outcome, ApplyOutcome::applied);
  EXPECT_EQ(report.attempt.ports, 16);
  EXPECT_THAT(report.attempt.repaired, IsEmpty());
  // An adapter on the other leaf, and the port of a spine.
  for (const Strings& port : {Strings{"0,1,3,2,1"}, Strings{"0,1,3", "2"}}) {
    const auto ask = [&](Strings words) {
      words.insert(words.end(), port.begin(), port.end());
      return fabric.smpquery(words);
    };
    EXPECT_THAT(ask({"sl2vl"}), HasSubstr(": 0 1 2 0 0 0 0 0 0 0 0 0 0 0 0 0"));
    EXPECT_THAT(ask({"vlarb"}), testing::ContainsRegex(
                                    "Low priority[^H]*VL : 0x0 0x2 0x0 .*WEIGHT: 0x60 0x20 0x0 .*"
                                    "High priority.*VL : 0x1 0x0 .*WEIGHT: 0x20 0x0 "));
  }
  EXPECT_EQ(fabric.conf(),
            "# The site's own.\r\nsweep_interval 0\t# caf\xE9\nqos TRUE\n"
            "qos_vlarb_low 0:96,2:32 # ours\nqos_high_limit 255\r\n"
            "qos_sl2vl 0,1,2,0,0,0,0,0,0,0,0,0,0,0,0,0\r\nqos_vlarb_high 1:32\r\n");
  EXPECT_EQ(std::filesystem::status(fabric.sim().opensm_conf()).permissions(),
            std::filesystem::perms(0640));
  EXPECT_EQ(must(apply()).outcome, ApplyOutcome::unchanged);
}

TEST_F(Fabric, AMismatchRollsBackTheFileAndThePorts) {
  // ibsim never shows the new high limit.
  order = {.keys = order.keys, .timeout_ms = 2000};
  const ib::ApplyReport report = must(apply());
  EXPECT_EQ(report.outcome, ApplyOutcome::rolled_back);
  EXPECT_THAT(report.cause, HasSubstr("16 ports without the new tables"));
  EXPECT_EQ(fabric.conf(), kSiteConf);
  EXPECT_THAT(ports_not_old(), IsEmpty());
}

TEST_F(Fabric, RollingBackToAFileWithoutQosLeavesItOffAndTheOldTablesInPlace) {
  fabric.stop_opensm();
  must(replace_file(fabric.sim().opensm_conf(), "# Nothing."));
  fabric.start_opensm();
  order = {.keys = order.keys, .timeout_ms = 2000};
  EXPECT_EQ(must(apply()).outcome, ApplyOutcome::rolled_back);
  fabric.load(fabric.conf());
  EXPECT_EQ(fabric.conf(), "# Nothing.");
  EXPECT_THAT(ports_not_old(), IsEmpty());

  // opensm now believes that the ports hold the new tables.
  order = {order.keys, {"high_limit"}, 6000};
  EXPECT_EQ(must(apply()).outcome, ApplyOutcome::applied);
  EXPECT_THAT(ports_not_new(), IsEmpty());
}

TEST_F(Fabric, AFewDroppedMadsAreRepeatedAndASilentPortIsNamed) {
  fabric.tell(R"(Error "n3"[1] 10)");
  EXPECT_EQ(verify().ports, 16);
  fabric.tell(R"(Error "n3"[1] 100 24)");
  EXPECT_THAT(names_of(verify().unread), ElementsAre("n3:1"));
  EXPECT_THAT(error_of(apply()), HasSubstr(R"(1 port could not be read: "n3"[1])"));
  EXPECT_EQ(fabric.conf(), kSiteConf);

  fabric.tell(R"(Error "n3"[1] 100 17)");
  EXPECT_THAT(names_of(verify().unread), ElementsAre("leaf1:1"));
  fabric.tell(R"(Error "n3"[1] 100 24)");
  order.despite_unread = true;
  const ib::ApplyReport report = must(apply());
  EXPECT_EQ(report.outcome, ApplyOutcome::applied);
  EXPECT_THAT(names_of(report.attempt.unread), ElementsAre("n3:1"));
}

TEST_F(Fabric, APortThatGoesSilentDuringApplyIsNamedAndTheOthersGoBack) {
  order.timeout_ms = 3000;
  auto applying = apply_up_to_the_reload();
  fabric.tell(R"(Error "n3"[1] 100 24)");
  fabric.signal_opensm(SIGCONT);
  const ib::ApplyReport report = must(applying.get());
  EXPECT_EQ(report.outcome, ApplyOutcome::inconsistent);
  EXPECT_THAT(names_of(report.rollback.unread), ElementsAre("n3:1"));
  EXPECT_EQ(fabric.conf(), kSiteConf);
  EXPECT_THAT(ports_not_old(), IsEmpty());
}

TEST_F(Fabric, ALinkThatFlapsDuringApplyEndsWithTheNewTables) {
  auto applying = apply_up_to_the_reload();
  for (const char* line : {R"(Unlink "n2")", R"(ReLink "n2")", R"(Unlink "n4")"}) fabric.tell(line);
  fabric.signal_opensm(SIGCONT);
  EXPECT_EQ(must(applying.get()).outcome, ApplyOutcome::applied);
  fabric.tell(R"(ReLink "n4")");
  EXPECT_TRUE(eventually([&] { return verify().is_clean() && verify().ports == 16; }));
  EXPECT_THAT(ports_not_new(), IsEmpty());
}

TEST_F(Fabric, WithOpensmDownNothingChanges) {
  auto applying = apply_up_to_the_reload();
  fabric.stop_opensm();
  const ib::ApplyReport report = must(applying.get());
  EXPECT_EQ(report.outcome, ApplyOutcome::rolled_back);
  EXPECT_THAT(report.cause, HasSubstr("no opensm is running"));
  EXPECT_THAT(error_of(apply()), HasSubstr("no opensm is running"));
  EXPECT_EQ(fabric.conf(), kSiteConf);
  EXPECT_THAT(ports_not_old(), IsEmpty());

  fabric.tell(R"(Unlink "n2")");
  fabric.tell(R"(ReLink "n2")");
  EXPECT_THAT(names_of(verify().unread), ElementsAre("n2:1", "leaf0:2"));
}

TEST_F(Fabric, OpensmCanBeKilledMoreOftenThanIbsimHasPlaces) {
  for (int kills = 0; kills < 12; ++kills) {
    fabric.stop_opensm();
    fabric.start_opensm();
  }
  // A client that lives keeps its place.
  must(fabric.sim().free_places_of_the_dead(fabric.ibsim_log()));
  EXPECT_EQ(must(apply()).outcome, ApplyOutcome::applied);
}

TEST_F(Fabric, DriftSurvivesASweepAndRepairEndsIt) {
  fabric.tell(R"(Error "n3"[1] 100 24)");
  tamper();
  fabric.tell(R"(Error "n3"[1] 0)");
  fabric.load(kSiteConf);
  const ib::Verdict drifted = verify();
  ASSERT_EQ(drifted.differences.size(), 2);
  EXPECT_EQ(drifted.differences[0].found, "3:3");
  const Strings ports = names_of(ib::ports_of(drifted.differences));
  EXPECT_EQ(ports.size(), 15);
  EXPECT_FALSE(contains(ports, "n3:1"));

  EXPECT_EQ(repair(), ports);
  EXPECT_THAT(ports_not_old(), IsEmpty());
  EXPECT_EQ(fabric.conf(), kSiteConf);
}

TEST_F(Fabric, ApplyMendsDriftThatOpensmWouldLeave) {
  must(apply());
  tamper();
  order.timeout_ms = 6000;
  const ib::ApplyReport report = must(apply());
  EXPECT_EQ(report.outcome, ApplyOutcome::applied);
  EXPECT_EQ(report.attempt.repaired.size(), 16);
  EXPECT_THAT(ports_not_new(), IsEmpty());
}

TEST_F(Fabric, WritingAHighLimitLeavesTheLinksUp) {
  must(apply());
  order.unverifiable = {};
  EXPECT_EQ(repair().size(), 16);
  EXPECT_EQ(verify().ports, 16);
  EXPECT_EQ(fabric.survey().groups[0].content.shape, before.groups[0].content.shape);
}

TEST_F(Fabric, AnApplyThatIsKilledAtAnyMomentEndsWithOneSetOfTables) {
  int resumed = 0;
  for (int milliseconds = 2;; milliseconds += 1 + milliseconds / 4) {
    ib::FabricProgram doomed = fabric.program();
    // It is frozen first, since ibsim exits if a client dies while it waits to be attached.
    doomed.command.insert(doomed.command.begin(), {"timeout", "--foreground", "-sSTOP", "-k0.4",
                                                   fmt::format("{}e-3", milliseconds)});
    const bool finished = doomed.call(verb::kApply, order, now() + 1min).has_value();
    must(fabric.sim().free_places_of_the_dead(fabric.ibsim_log()));
    resumed += must(fabric.call<Json>(verb::kResume)).is_null() ? 0 : 1;
    const bool is_new = fabric.conf() != kSiteConf;
    ASSERT_EQ(fabric.conf(), is_new ? new_conf() : kSiteConf);
    ASSERT_THAT(is_new ? ports_not_new() : ports_not_old(), IsEmpty());
    if (finished) break;
    fabric.load(kSiteConf);
    ASSERT_TRUE(eventually([&] { return ports_not_old().empty(); }));
  }
  RecordProperty("resumed", resumed);
}

TEST_F(Fabric, AStoredChangeOfVersion1IsResumedUnlessTheFileWasEditedSince) {
  const Path state = fabric.program().host.state_dir;
  const auto store = [&] {
    must(replace_file(state / "opensm.conf.before", kSiteConf));
    std::filesystem::copy(source_dir() / "tests/unit/ib_qos/formats/1/change.json", state);
  };
  store();
  EXPECT_THAT(error_of(apply()), HasSubstr("cut short"));
  EXPECT_EQ(must(fabric.call<ib::ApplyReport>(verb::kResume)).outcome, ApplyOutcome::applied);
  EXPECT_THAT(fabric.smpquery({"vlarb", "0"}), HasSubstr("WEIGHT: 0x40 0x20 "));

  store();
  fabric.load("qos TRUE # Edited.\n");
  EXPECT_THAT(error_of(fabric.call<Json>(verb::kResume)), HasSubstr("edited since"));
  EXPECT_EQ(fabric.conf(), "qos TRUE # Edited.\n");
  EXPECT_FALSE(ib::change_is_pending(state));
}

TEST_F(Fabric, TheManagementKeyGoesOnTheWireAndIntoNoAnswer) {
  fabric.stop_opensm();
  must(replace_file(fabric.sim().opensm_conf(), "qos TRUE\nm_key 0xa1b2c3d4e5f60718\n"));
  fabric.tell("Verbose 3");
  for (const auto what : {verb::kPorts, verb::kState, verb::kRepair}) {
    EXPECT_THAT(lowercase(to_text(must(fabric.call<Json>(what)))), Not(HasSubstr("a1b2c3d4")));
  }
  const Scratch scratch;
  fabric.program().host.m_key_file = scratch.write("key", "0x1122334455667788\r\n");
  must(fabric.call<Json>(verb::kPorts));
  const std::string wire = join(split(must(read_file(fabric.ibsim_log())), " "), "");
  EXPECT_NE(wire.find("a1b2c3d4e5f60718"), std::string::npos);
  EXPECT_NE(wire.find("1122334455667788"), std::string::npos);
  scratch.write("key", "secret");
  EXPECT_THAT(error_of(fabric.call<Json>(verb::kPorts)),
              testing::AllOf(HasSubstr("just the M_Key"), Not(HasSubstr("secret"))));
}

TEST_F(Fabric, AHostReadsItsOwnPortsTablesAndCounters) {
  fabric.tell(R"(PerformanceSet "n1"[1] PortVLXmitWaitCounters.PortVLXmitWaitCounters2=42)");
  fabric.tell(R"(PerformanceSet "n1"[1] PortVLOpData.PortVLOpData1=7000)");
  const auto ports = must(fabric.call<std::vector<ib::OwnPort>>(verb::kPorts));
  ASSERT_EQ(ports.size(), 1);
  EXPECT_EQ(ports[0].name, "ibsim0:1");
  EXPECT_EQ(ib::table_text(ports[0].content.tables.low), "0:9,1:9");
  EXPECT_EQ(ports[0].lanes.at(2).wait, 42);
  EXPECT_EQ(ports[0].lanes.at(1).data, 7000);
  EXPECT_TRUE(must(fabric.call<ib::ManagerState>(verb::kState)).master);

  fabric.tell(R"(Unlink "n1")");
  EXPECT_FALSE(must(fabric.call<std::vector<ib::OwnPort>>(verb::kPorts)).at(0).active);
  EXPECT_THAT(error_of(apply()), HasSubstr("link is down"));
  fabric.program().host.ports = {"mlx5_0:1"};
  EXPECT_THAT(error_of(apply()), HasSubstr("ports are: ibsim0:1"));
}

TEST_F(Fabric, OnlyAWaitCounterThatIsStuckAtTheTopIsCleared) {
  fabric.tell(R"(PerformanceSet "n1"[1] PortVLXmitWaitCounters.PortVLXmitWaitCounters1=65535)");
  fabric.tell(R"(PerformanceSet "n1"[1] PortVLXmitWaitCounters.PortVLXmitWaitCounters2=42)");
  const auto waits = [&](bool clear) {
    const auto ports =
        must(fabric.call<std::vector<ib::OwnPort>>(verb::kPorts, {.clear_counters = clear}));
    return fmt::format("{} {}", *ports.at(0).lanes.at(1).wait, *ports.at(0).lanes.at(2).wait);
  };
  EXPECT_EQ(waits(false), "65535 42");
  EXPECT_EQ(waits(true), "65535 42");
  EXPECT_EQ(waits(true), "0 42");
}

TEST(RealTopology, EveryPortOf582AdaptersAnd40SwitchesTakesThePlan) {
#ifdef DAVIT_SANITIZED
  GTEST_SKIP() << "takes minutes under AddressSanitizer";
#endif
  const Path file = outside_data() / "ib/topograph-ibnetdiscover.out";
  SKIP_WITHOUT_OUTSIDE_DATA();
  const std::string topology = must(read_file(file));
  const PrivateFabric fabric("qos TRUE\n", topology, "H-e09d730300156ff6");
  const ib::QosPolicy policy{{{"usual", 0}, {"bulk", 2, false, 25}}};
  const auto report = must(fabric.call<ib::ApplyReport>(
      verb::kApply, {must(ib::make_plan(policy, fabric.survey())).keys, {}, 240000}));
  EXPECT_EQ(report.outcome, ApplyOutcome::applied);
  const auto linked = std::ranges::count_if(
      split(topology, "\n"), [](const std::string& line) { return line.starts_with('['); });
  EXPECT_EQ(report.attempt.ports, linked + 40);
}

}  // namespace
}  // namespace davit::test
