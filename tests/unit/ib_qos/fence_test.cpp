// Fences on a simulated switch, and the agent's decisions about them.
#include <gmock/gmock.h>

#include "agent/ib_qos/fence_keeper.h"
#include "agent/ib_qos/port_watch.h"
#include "ib_qos/check_uses.h"
#include "tests/unit/ib_qos/private_fabric.h"

namespace davit::test {
namespace {

using ib::level_bit;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class SwitchFence : public testing::Test {
 protected:
  Result<std::vector<ib::FenceChange>> set(const std::string& node, ib::LevelMask enforced,
                                           ib::LevelMask open) {
    ib::FabricProgram program{fabric.sim().on_host(node), fabric.program().host};
    program.command.push_back(fabric.program().command.back());
    return program.call(ib::fabric_verb::kFence, {.enforced = enforced, .open = open}, now() + 1min)
        .and_then(decode<std::vector<ib::FenceChange>>);
  }

  // The lanes of SL 0 to 3 at leaf0, for the packets that enter by `input`, to each output.
  std::set<std::string> lanes_from(int input) const {
    std::set<std::string> found;
    for (const char* output : {"1", "2", "3", "4"}) {
      const std::string maps = fabric.smpquery({"sl2vl", "0,1", output});
      const std::string row = fmt::format("in {}, out {}: ", input, output);
      Strings lanes = split(maps.substr(maps.find(row) + row.size()), " ");
      lanes.resize(4);
      found.insert(join(lanes, " "));
    }
    return found;
  }

  ib::Survey survey(ib::LevelMask enforced) const {
    return must(fabric.call<ib::Survey>(ib::fabric_verb::kSurvey, {.enforced = enforced}));
  }
  std::size_t ports_with_drift(ib::LevelMask enforced) const {
    const auto tables = ib::tables_of(ib::parse_opensm_conf(fabric.conf()).keys);
    return ib::ports_of(
               ib::compare(survey(enforced), ib::expect_configured(tables), {"high_limit"}))
        .size();
  }

  PrivateFabric fabric{"qos TRUE\nqos_sl2vl 0,5,6,7\n"};
  const ib::LevelMask both = level_bit(1) | level_bit(2);
};

TEST_F(SwitchFence, ClosesOnlyItsLevelsForOnlyItsNodeAndNeverSl0) {
  const auto changes = must(set("n2", both | level_bit(0), level_bit(2)));
  ASSERT_EQ(changes.size(), 1);
  EXPECT_EQ(changes[0].port.node, "leaf0");
  EXPECT_EQ(changes[0].port.number, 2);
  EXPECT_EQ(changes[0].closed, level_bit(1));
  EXPECT_THAT(lanes_from(2), ElementsAre("0 15 6 7"));
  for (const int other : {0, 1, 3, 4}) EXPECT_THAT(lanes_from(other), ElementsAre("0 5 6 7"));
  EXPECT_THAT(must(set("n2", both, level_bit(2))), IsEmpty());

  EXPECT_EQ(must(set("n2", both, level_bit(1))).at(0).opened, level_bit(1));
  EXPECT_THAT(lanes_from(2), ElementsAre("0 5 15 7"));
}

TEST_F(SwitchFence, IsDriftOnlyOnALevelThatIsNotEnforced) {
  for (const char* node : {"n1", "n2", "n4"}) must(set(node, level_bit(1), 0));
  EXPECT_EQ(ports_with_drift(level_bit(1)), 0);
  EXPECT_EQ(ports_with_drift(level_bit(2)), 8);
  const std::vector<ib::OpenLevel> open = survey(both).open;
  ASSERT_EQ(open.size(), 2);
  EXPECT_THAT(open[0].ports, ElementsAre(testing::Field(&ib::PortId::node, "n3")));
  EXPECT_EQ(open[1].ports.size(), 4);

  ib::FabricOrder order{.unverifiable = {"high_limit"}, .enforced = level_bit(1)};
  EXPECT_THAT(must(fabric.call<ib::PortIds>(ib::fabric_verb::kRepair, order)), IsEmpty());
  EXPECT_THAT(lanes_from(2), ElementsAre("0 15 6 7"));
  order.enforced = 0;
  must(fabric.call<ib::PortIds>(ib::fabric_verb::kRepair, order));
  EXPECT_THAT(lanes_from(2), ElementsAre("0 5 6 7"));
}

TEST_F(SwitchFence, FailsIfTheSwitchDoesNotAnswerButNotIfTheLinkIsDown) {
  fabric.tell(R"(Error "leaf0"[2] 100 23)");
  EXPECT_THAT(error_of(set("n2", both, 0)), HasSubstr("no answer to a read of the SL2VL table"));
  fabric.tell(R"(Unlink "n3")");
  EXPECT_THAT(must(set("n3", both, 0)), IsEmpty());
}

class Keeper : public testing::Test {
 protected:
  Keeper() { restart(); }

  void restart() {
    const auto set = [this](ib::LevelMask enforced, ib::LevelMask open,
                            Instant) -> Result<std::vector<ib::FenceChange>> {
      ++passes;
      if (broken) return fail("no answer");
      const ib::LevelMask before = closed;
      closed = (closed | enforced) & ~open;
      return std::vector{ib::FenceChange{{1, 2, "leaf"}, before & ~closed, closed & ~before}};
    };
    keeper.emplace(scratch / "fence.json", run_dir, set,
                   [this](const Event& event) { events.push_back(event.kind); });
    must(keeper->load());
  }
  Result<Strings> renew() { return keeper->renew(now() + 1min); }
  void enforce() {
    EXPECT_TRUE(keeper->follow(list));
    must(renew());
  }

  Scratch scratch;
  const RunDir run_dir{scratch / "run"};
  ib::ClassList list{.classes = {{"usual", 0}, {.name = "urgent", .sl = 1, .enforce = true}},
                     .closable = 0xfffe};
  std::optional<agent::FenceKeeper> keeper;
  ib::LevelMask closed = 0;
  int passes = 0;
  bool broken = false;
  Strings events;
};

TEST_F(Keeper, ALevelIsOpenFromTheFirstPrologToTheLastEpilogAlsoOverARestart) {
  enforce();
  EXPECT_EQ(closed, level_bit(1));
  must(keeper->job_starting(JobId{1}, 1, true, now() + 1min));
  EXPECT_EQ(closed, 0);
  must(renew());
  EXPECT_EQ(closed, 0);
  for (const JobId job : {JobId{1}, JobId{2}}) must(run_dir.write_job(job, {.service_level = 1}));
  run_dir.remove_job(JobId{1});
  restart();
  must(renew());
  EXPECT_EQ(closed, 0);
  run_dir.remove_job(JobId{2});
  EXPECT_TRUE(keeper->job_ended(JobId{2}));
  must(renew());
  EXPECT_EQ(closed, level_bit(1));
  EXPECT_THAT(events, IsEmpty());
}

TEST_F(Keeper, CostsNothingUnlessAClassIsEnforcedAndSparesAJobThatWasThereFirst) {
  must(renew());
  must(keeper->job_starting(JobId{1}, 1, false, now() + 1min));
  EXPECT_EQ(passes, 0);
  enforce();
  EXPECT_EQ(closed, 0);
  must(keeper->job_starting(JobId{2}, 0, false, now() + 1min));
  EXPECT_EQ(passes, 1);
}

TEST_F(Keeper, ClosesOnlyWhatTheManagerHasClearedAndKeepsThatWhileItCannotTell) {
  ib::ClassList unsure = list;
  unsure.closable.reset();
  EXPECT_FALSE(keeper->follow(unsure));
  enforce();
  EXPECT_FALSE(keeper->follow(unsure));

  list.closable = ~level_bit(1);
  EXPECT_TRUE(keeper->follow(list));
  restart();
  must(renew());
  EXPECT_EQ(closed, 0);
  const int so_far = passes;
  must(renew());
  EXPECT_EQ(passes, so_far);
}

TEST_F(Keeper, OpensForAnEnforcedJobEvenIfItHasLostItsFile) {
  closed = level_bit(1);
  must(keeper->job_starting(JobId{1}, 1, true, now() + 1min));
  EXPECT_EQ(closed, 0);
}

TEST_F(Keeper, ReadsVersion1OfItsFileAndRefusesALaterOne) {
  std::filesystem::copy_file(source_dir() / "tests/unit/ib_qos/formats/1/fence.json",
                             scratch / "fence.json");
  closed = level_bit(2);
  restart();
  must(renew());
  EXPECT_EQ(closed, level_bit(1));
  scratch.write("fence.json", R"({"version": 2})");
  EXPECT_THAT(error_of(keeper->load()), HasSubstr("upgrade Davit"));
}

TEST_F(Keeper, TellsOfARepairAndOnceOfAFailureWhichCostsTheNodeThatClass) {
  enforce();
  closed = 0;
  EXPECT_THAT(must(renew()), ElementsAre(HasSubstr(R"(SL 1 was open at "leaf"[2])")));
  broken = true;
  EXPECT_EQ(error_of(keeper->job_starting(JobId{1}, 1, true, now() + 1min)), "no answer");
  EXPECT_EQ(error_of(renew()), "no answer");
  EXPECT_THAT(events, ElementsAre("qos_fence_repaired", "qos_fence_failed"));
  const std::vector<ib::OwnPort> ports{{.active = true, .unmanaged = true}};
  EXPECT_THAT(agent::assess_ports(ports, list.classes, keeper->error()).carried,
              ElementsAre("usual"));
}

TEST(EnforcedClass, IsAnErrorOnAnSlThatTheSitesFilesUse) {
  const ib::Classes classes{{"usual", 0}, {.name = "urgent", .sl = 1, .enforce = true}};
  const ib::Plan plan = must(ib::make_plan({classes}, {}));
  EXPECT_THAT(ib::check_uses({{1, "policy:3", "Lustre"}}, classes, plan.keys, plan),
              ElementsAre(testing::Field(&ib::Finding::code, "use_enforced")));
}

Result<ib::Classes> classes_in(const std::string& toml) {
  const Scratch scratch;
  ib::Classes classes;
  TRY(ConfigTable::load(scratch.write("qos.toml", toml),
                        [&](ConfigTable& root) { classes = ib::read_classes(root); }));
  return classes;
}

TEST(EnforcedClass, IsRefusedForSl0StorageAndTheDefault) {
  const std::string enforced = "[[class]]\nenforce = true\n";
  EXPECT_THAT(error_of(classes_in(enforced + "sl = 0")), HasSubstr("all unmarked traffic"));
  EXPECT_THAT(error_of(classes_in(enforced + "sl = 1\nstorage = ['lustre']")),
              HasSubstr("cut off storage"));
  EXPECT_THAT(error_of(classes_in(enforced + "sl = 1\ndefault = true")), HasSubstr("this lane"));
  EXPECT_EQ(ib::enforced_levels(must(classes_in(enforced + "sl = 3\n[[class]]\nsl = 1"))), 8);
}

TEST(TypeOfService, EachSlHasADscpOfItsOwnUnlessOneIsNamed) {
  std::string all;
  for (int sl = 0; sl < ib::kServiceLevels; ++sl) all += fmt::format("[[class]]\nsl = {}\n", sl);
  const ib::Classes classes = must(classes_in(all + "tos = 106"));
  EXPECT_EQ(classes[0].tos, 0);
  EXPECT_EQ(classes[1].tos, 32);
  EXPECT_EQ(classes[9].tos, 48);
  EXPECT_EQ(classes[15].tos, 106);
  EXPECT_THAT(error_of(classes_in(all + "tos = 34")), HasSubstr("has DSCP 8 too"));
}

}  // namespace
}  // namespace davit::test
