#include <gmock/gmock.h>

#include "daemon/slurm/reconciler.h"
#include "daemon/store/drain_tables.h"
#include "tests/support/fakes.h"
#include "tests/support/scratch.h"

namespace davit::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// The test makes the reconciler's passes itself.
class Reconciling : public testing::Test {
 protected:
  Reconciling() {
    must(registry.take({.node = {.name = "n1", .published = offer}, .heartbeat = 10s}));
    batch.shown_nodes.set({{.name = "n1", .offer = offer}});
  }
  Strings pass() {
    reconciler.poll_slurm();
    return batch.take_log();
  }

  const batch::Offer offer{.cards = {{"sim", 2}}};
  Scratch scratch;
  SkippingClock clock;
  FakeBatch batch;
  std::unique_ptr<manager::Database> database = must(manager::Database::open(scratch / "db"));
  manager::NodeRegistry registry{*database, clock};
  manager::Catalog catalog{*database, scratch.path()};
  manager::Operations operations{*database, registry};
  Shared<manager::Settings> settings{{.fixed = {.snapshot = scratch / "snapshot"}}};
  manager::Domains domains;
  manager::Reconciler reconciler{*database, registry, catalog, operations,
                                 batch,     settings, domains, clock};
};

TEST_F(Reconciling, ADrainThatSlurmMissedIsMadeWhenItIsBack) {
  must(change_node_drains(*database, registry, {"n1"}, {"cables"}));
  batch.down = true;
  EXPECT_THAT(pass(), IsEmpty());
  EXPECT_EQ(reconciler.view().problem, "the controller is down");
  batch.down = false;
  EXPECT_THAT(pass(), ElementsAre("drain n1: davit: cables"));
  EXPECT_EQ(reconciler.view().problem, "");
}

TEST_F(Reconciling, AHeldJobIsLookedForOnlyOnceAnInterval) {
  pass();
  batch.queue.set({{.id = JobId{7}, .held_at_submission = true}});
  clock.skip(10s);
  EXPECT_THAT(pass(), IsEmpty());
  clock.skip(20s);
  EXPECT_THAT(pass(), ElementsAre("release 7"));
}

TEST_F(Reconciling, ANodeThatSlurmShowsWronglyIsAskedAgainOnlyAfterAPause) {
  const auto asks = [&] {
    const std::uint64_t before = registry.revision("n1");
    pass();
    return registry.revision("n1") != before;
  };
  EXPECT_FALSE(asks());
  batch.shown_nodes.set({{.name = "n1"}});
  EXPECT_TRUE(asks());
  EXPECT_FALSE(asks());
  clock.skip(3s);
  EXPECT_TRUE(asks());
}

TEST_F(Reconciling, ManyKindsOfNodesGetTheirFeaturesInOneCallAndWhatTheyHoldInAFewAtATime) {
  std::vector<batch::Node> shown;
  for (int node = 1; node <= 40; ++node) {
    const std::string name = fmt::format("n{}", node);
    const std::string holds = fmt::format("davit_fw_a@{}", node % 20);
    must(
        registry.take({.node = {.name = name, .published = {{"davit_can_a@1", holds}, offer.cards}},
                       .heartbeat = 1h}));
    shown.push_back({.name = name, .offer = offer});
  }
  batch.shown_nodes.set(shown);
  const std::uint64_t revision = registry.revision("n7");
  EXPECT_THAT(pass(), ElementsAre("features of 40"));
  EXPECT_EQ(pass(), Strings(16, "features of 2"));
  EXPECT_EQ(pass(), Strings(4, "features of 2"));
  EXPECT_THAT(pass(), IsEmpty());
  EXPECT_THAT(must(batch.node("n7")).offer.features, ElementsAre("davit_can_a@1", "davit_fw_a@7"));
  EXPECT_EQ(registry.revision("n7"), revision);
}

TEST_F(Reconciling, ANodeWithALoweredCountGetsItsFeaturesFromItsAgentIfThatIsQuick) {
  must(registry.take({.node = {.name = "n1", .published = {{"davit_can_a@1"}}}, .heartbeat = 1h}));
  batch.queue.set({{.id = JobId{7}, .held_at_submission = true}});
  for (int time = 0; time < 2; ++time) {
    const std::uint64_t revision = registry.revision("n1");
    EXPECT_THAT(pass(), IsEmpty());
    EXPECT_NE(registry.revision("n1"), revision);
  }
  clock.skip(10s);
  EXPECT_THAT(pass(), ElementsAre("features of 1", "release 7"));
}

TEST_F(Reconciling, AClockThatJumpsAheadEndsNoOperation) {
  must(
      registry.take({.node = {.name = "n1", .cards = {{.bdf = "0000:3b:00.1"}}}, .heartbeat = 1h}));
  const std::int64_t id = must(operations.reset(std::vector<manager::CardId>{{"n1", 0}}, {1h})).id;
  reconciler.housekeep();
  clock.set_error(24h * 30);
  reconciler.housekeep();
  EXPECT_EQ(must(operations.get(id)).state, "running");
}

TEST_F(Reconciling, AnAgentIsDownAfterThreeMissedHeartbeats) {
  clock.skip(20s);
  reconciler.housekeep();
  EXPECT_TRUE(must(registry.node("n1")).agent_up);
  clock.skip(10s);
  reconciler.housekeep();
  EXPECT_FALSE(must(registry.node("n1")).agent_up);
}

}  // namespace
}  // namespace davit::test
