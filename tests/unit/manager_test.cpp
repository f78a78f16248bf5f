#include <gmock/gmock.h>

#include <future>

#include "daemon/fpga/catalog.h"
#include "daemon/fpga/operations.h"
#include "daemon/settings.h"
#include "daemon/slurm/repair_policy.h"
#include "daemon/store/event_log.h"
#include "sim/image_builder.h"
#include "tests/support/scratch.h"
#include "tests/unit/manager_store.h"

namespace davit::test {
namespace {

using manager::DrainRepair;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

TEST_F(ManagerStore, VersionsCountUpAndTheLastAddedIsCurrent) {
  const std::string first = upload({.design = "vadd"});
  const std::string second = upload({.design = "vadd", .padding = 8});
  EXPECT_EQ(must(add("vadd", {first})).firmware.id.version, "1");
  EXPECT_FALSE(must(add("vadd", {first})).changed);
  EXPECT_EQ(must(add("vadd@beta", {second})).firmware.id.version, "beta");
  EXPECT_EQ(must(add("vadd", {first})).firmware.id.version, "2");
  must(catalog.remove({"vadd", "2"}, "admin"));
  EXPECT_EQ(must(find_firmware(must(catalog.list()), {"vadd"})).id.version, "beta");
  EXPECT_TRUE(catalog.open_image(first));
}

TEST_F(ManagerStore, AVersionGainsPlatformsButAFailedAdditionLeavesNoTrace) {
  must(add("vadd@1", {upload({.design = "vadd"})}));
  const std::string other_shell = upload({.design = "vadd", .shell = sim::kOtherShell});
  EXPECT_THAT(error_of(add("vadd@1", {other_shell, upload({.design = "matmul"})})),
              HasSubstr("two images for"));
  EXPECT_EQ(must(catalog.list()).at(0).images.size(), 1);
  EXPECT_EQ(must(add("vadd@1", {other_shell})).firmware.images.size(), 2);
}

TEST_F(ManagerStore, OnlyOldUploadsThatNoFirmwareTookAreCollected) {
  const Strings digests{upload({.design = "a"}), upload({.design = "b"}), upload({.design = "c"})};
  must(add("kept", {digests[0]}));
  for (const int i : {0, 1}) {
    std::filesystem::last_write_time(scratch / (digests[i] + ".xclbin"),
                                     std::filesystem::file_time_type::clock::now() - 48h);
  }
  must(catalog.collect_garbage());
  for (const int i : {0, 1, 2}) EXPECT_EQ(catalog.open_image(digests[i]).has_value(), i != 1) << i;
}

TEST_F(ManagerStore, NodesComeBackAfterARestartWithTheirAgentsDown) {
  must(registry.take(report()));
  manager::NodeRegistry restarted(*database, clock);
  must(restarted.load());
  EXPECT_EQ(must(restarted.node("n1")).cards, report().node.cards);
  EXPECT_FALSE(must(restarted.node("n1")).agent_up);
}

TEST_F(ManagerStore, ALargeClusterGetsALongerHeartbeatAndIsGivenTheTimeForIt) {
  manager::Report one = report();
  one.heartbeat = 0ms;
  EXPECT_EQ(registry.heartbeat_for(1s), 1s);
  for (int number = 1; number <= 120; ++number) {
    one.node.name = fmt::format("n{}", number);
    must(registry.take(one));
  }
  EXPECT_EQ(registry.heartbeat_for(1s), 2s);
  EXPECT_EQ(registry.heartbeat_for(10s), 10s);
  registry.expire();
  EXPECT_TRUE(must(registry.node("n120")).agent_up);
}

TEST_F(ManagerStore, ARepeatedEventIsStoredOnceAndCannotPoseAsAnothers) {
  const Event first{.id = 1, .node = "n2", .job = JobId{7}, .actor = "admin", .message = "a"};
  const Event second{.id = 2, .job = JobId{7}, .message = "b"};
  must(registry.take(report(1, {first})));
  must(registry.take(report(1, {first, second})));
  must(registry.take(report(2, {first})));
  Strings stored;
  for (const Event& event : must(list_events(*database, {.job = JobId{7}, .limit = 9}))) {
    stored.push_back(event.node + event.actor + event.message);
  }
  EXPECT_THAT(stored, ElementsAre("n1a", "n1b", "n1a"));
}

TEST_F(ManagerStore, ReportsThatComeTogetherAreEachStoredOrRefusedAlone) {
  std::vector<std::future<Result<>>> takes;
  // The reports pile up behind this transaction.
  must(database->transact([&](manager::Sql&) {
    for (int number = 0; number < 40; ++number) {
      manager::Report one = report();
      one.node.name = fmt::format("n{}", number);
      if (number % 2 == 1) one.node.cards.resize(2);  // Both have the index 0.
      takes.push_back(std::async(std::launch::async, [this, one] { return registry.take(one); }));
    }
    return Result<>();
  }));
  Strings accepted;
  for (std::size_t number = 0; number < takes.size(); ++number) {
    const Result<> taken = takes[number].get();
    EXPECT_EQ(taken.has_value(), number % 2 == 0) << error_of(taken);
    if (taken) accepted.push_back(fmt::format("n{}", number));
  }
  manager::NodeRegistry restarted(*database, clock);
  must(restarted.load());
  Strings stored;
  restarted.visit([&](const manager::Node& node) { stored.push_back(node.name); });
  EXPECT_EQ(stored, accepted);
}

TEST_F(ManagerStore, OnlyWhatTheSnapshotShowsStartsANewGeneration) {
  manager::Report next = report();
  const auto is_new = [&] {
    const std::uint64_t before = registry.generation();
    must(registry.take(next));
    return registry.generation() != before;
  };
  EXPECT_TRUE(is_new());
  next.node.cards[0].job = 8;
  EXPECT_FALSE(is_new());
  next.node.cards[0].shell.name = "other";
  EXPECT_TRUE(is_new());
  next.node.domain_statuses = "other";
  EXPECT_TRUE(is_new());
}

TEST_F(ManagerStore, ACardsOrdersComeOneAtATimeAndOnlyItsNodeEndsThem) {
  must(registry.take(report()));
  manager::Operations operations(*database, registry);
  const std::vector<manager::CardId> cards{{"n1", 0}};
  const auto first = must(operations.reset(cards, {1h}));
  const auto second = must(operations.reset(cards, {1h}));
  EXPECT_EQ(first.steps.at(0).detail, "waiting for job 7");
  const std::vector<fpga::OrderResult> done{{must(operations.orders_for("n1")).begin()->second.id}};
  must(operations.take_results("n2", done));
  EXPECT_EQ(must(operations.get(first.id)).steps.at(0).state, "pending");
  must(operations.take_results("n1", done));
  must(operations.expire(wall_now() + 2h));
  EXPECT_EQ(must(operations.get(first.id)).steps.at(0).state, "done");
  EXPECT_EQ(must(operations.get(second.id)).steps.at(0).detail, "timed out");
  EXPECT_THAT(must(operations.orders_for("n1")), IsEmpty());
}

TEST_F(ManagerStore, ADatabaseFromALaterReleaseOrNoneAtAllIsRefused) {
  must(database->transact(
      [](manager::Sql& sql) { return Result<int>(sql.run("PRAGMA user_version = 99")); }));
  EXPECT_THAT(error_of(manager::Database::open(scratch / "db")), HasSubstr("has schema 99"));
  EXPECT_THAT(error_of(manager::Database::open(scratch.write("text", std::string(200, 'x')))),
              HasSubstr("not a database"));
}

TEST(ManagerSettings, ClassesMustBeDistinctAndAddressesSound) {
  const Scratch scratch;
  const auto load = [&](const char* text) {
    return manager::load_settings(scratch.write("m.toml", text));
  };
  EXPECT_THAT(
      split(error_of(load("listen = 'a:b'\n[[qos.class]]\nname = 'a'\nsl = 1\n[[qos.class]]\nname "
                          "= '2'\nsl = 1\n[[qos.class]]\nname = 'b'\n")),
            "\n"),
      ElementsAre(HasSubstr(":1: listen: expected HOST or HOST:PORT"),
                  HasSubstr(":6: qos.class.name: must not be a number"),
                  HasSubstr(R"(:7: qos.class.sl: class "a" has this SL)"),
                  HasSubstr(":8: qos.class.sl: this key is required")));
  EXPECT_EQ(must(load("listen = '[::1]'")).fixed.listen, "[::1]:7410");
}

TEST(Policy, ADrainIsRestoredAndLiftedOnlyWhereTheReasonIsDavits) {
  const manager::SlurmNodes slurm{{"resumed", {}},
                                  {"ours", {.drained = true, .reason = "davit: fan"}},
                                  {"theirs", {.drained = true, .reason = "disk"}}};
  std::vector<manager::NodeDrain> drains{
      {"resumed", "fan"}, {"ours", "fan"}, {"theirs", "fan"}, {"unknown", "fan"}};
  EXPECT_THAT(plan_drain_repairs(drains, slurm),
              ElementsAre(DrainRepair{DrainRepair::Kind::drain, "resumed", "davit: fan"}));
  drains = {{"ours", "", true}, {"theirs", "", true}};
  EXPECT_THAT(plan_drain_repairs(drains, slurm),
              ElementsAre(DrainRepair{DrainRepair::Kind::undrain, "ours"},
                          DrainRepair{DrainRepair::Kind::forget, "theirs"}));
}

TEST(Policy, AHeldJobIsReleasedOnlyWhenEnoughNodesCanServeIt) {
  const std::string pin = "davit:1;board=u250;fw=vadd@1;image=" + std::string(64, 'a') + ";cards=";
  const std::vector<batch::Job> jobs{
      {.id = JobId{1}, .held_as_unrunnable = true, .admin_comment = pin + "1"},
      {.id = JobId{2}, .held_as_unrunnable = true, .admin_comment = pin + "2"},
      {.id = JobId{3}, .held_as_unrunnable = true, .node_count = 2, .admin_comment = pin + "1"},
      {.id = JobId{4}, .admin_comment = pin + "1"},
      {.id = JobId{5}, .held_as_unrunnable = true}};
  const manager::SlurmNodes slurm{{"n1", {.offer = {{"davit_can_vadd@1"}, {{"u250", 1}}}}},
                                  {"n2", {.offer = {{}, {{"u250", 2}}}}}};
  EXPECT_THAT(manager::jobs_to_release(jobs, slurm), ElementsAre(JobId{1}));
}

TEST(Policy, ANodeIsRepublishedWhenSlurmForgotOrMayHave) {
  const batch::Offer offer{{"davit_can_vadd@1"}, {{"u250", 1}}};
  std::vector<manager::Node> nodes;
  manager::SlurmNodes before;
  for (const char* name : {"fine", "forgot", "restarted", "resumed", "silent"}) {
    nodes.push_back({.name = name, .agent_up = true, .published = offer});
    before[name].offer = offer;
  }
  manager::SlurmNodes slurm = before;
  slurm["forgot"].offer = slurm["silent"].offer = {};
  slurm["restarted"].started_at = 1;
  before["resumed"].down = true;
  nodes.back().agent_up = false;
  Strings astray;
  for (const manager::Node& node : nodes) {
    if (should_republish(node, slurm, before)) astray.push_back(node.name);
  }
  EXPECT_THAT(astray, ElementsAre("forgot", "restarted", "resumed"));
}

}  // namespace
}  // namespace davit::test
