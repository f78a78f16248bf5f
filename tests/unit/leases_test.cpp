#include <gmock/gmock.h>

#include "tests/unit/fake_node.h"

namespace davit::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Leases : public FakeNode {
 protected:
  Leases() { cards.add_calls(handlers); }
  void TearDown() override { driver.cards[0].reading.open(); }

  void call(std::string_view method, std::uint32_t job) {
    agent::LocalCall local{.deadline = now() + 1min};
    must((*handlers.find(method))(local::JobRequest{JobId{job}}, local));
  }
  // Runs the prolog of a new job, and gives what its tasks would be told.
  JobFile start(std::uint32_t job, uid_t user, const batch::CardRequest& request,
                const std::string& account = "") {
    std::vector<batch::Job> queue = batch.queue.get();
    queue.push_back({.id = JobId{job},
                     .user = user,
                     .state = batch::Job::State::running,
                     .account = account,
                     .on_node = true,
                     .card_request = request});
    batch.queue.set(queue);
    call(local::kPrepare.name, job);
    return must(run_dir.read_job(JobId{job}));
  }
  void end(std::uint32_t job) { call(local::kRelease.name, job); }

  agent::DomainStatus statuses;
  agent::FeaturePublisher publisher{store, catalog, statuses, batch, settings};
  agent::JobOwners owners{store, batch, "n1"};
  agent::Domains domains;
  agent::LocalHandlers handlers;
  agent::Cards cards{{store, catalog, driver, std::bind_front(&Leases::fetch, this), publisher,
                      batch, owners, domains, settings, clock}};
};

TEST_F(Leases, TheSameUserGetsTheLoadedCardAsItIsAndAnotherGetsItWiped) {
  add_firmware("vadd@1");
  cards.start(1min);
  for (const std::uint32_t job : {1, 2}) {
    EXPECT_THAT(start(job, 1000, {"vadd", "", 1}).cards, ElementsAre(card(0).address.text()));
    end(job);
  }
  EXPECT_THAT(card_log(0), ElementsAre("vadd1", "wipe"));
  start(3, 1001, {"vadd", "", 1});
  EXPECT_THAT(card_log(0), ElementsAre("vadd1", "wipe", "vadd1", "wipe"));
  EXPECT_THAT(card_log(1), IsEmpty());
}

TEST_F(Leases, AFalseHoldIsLiftedAfterALeaseOrAPrologOfARunThatSlurmForgot) {
  add_firmware("vadd@1");
  cards.start(1min);
  cards.watch_leases();
  batch.started_at = wall_now();
  const auto forgotten = [](std::uint32_t job) {
    return batch::Job{
        .id = JobId{job}, .card_request = {"vadd", "", 1}, .held_without_cause = true};
  };
  const auto is_released = [&](const char* call) {
    return eventually([&] { return contains(batch.take_log(), call); });
  };
  start(1, 1000, {"vadd", "", 1});
  batch.queue.set({forgotten(1), forgotten(3)});
  // It needs both cards, and so has the leases checked.
  EXPECT_EQ(start(2, 1000, {"vadd", "", 2}).cards.size(), 2);
  EXPECT_TRUE(is_released("release 1"));

  call(local::kPrepare.name, 3);
  EXPECT_TRUE(must(run_dir.read_job(JobId{3})).forgotten);
  EXPECT_TRUE(is_released("release 3"));
}

TEST_F(Leases, AFalseHoldIsOnlyOneOfTheSameRunSoonAfterSlurmsStart) {
  agent::FalseHolds holds(batch, clock);
  const auto calls_for = [&](std::uint32_t run, Duration uptime, Duration delay) {
    batch.started_at = clock.wall_now() - uptime;
    batch.queue.set({{.id = JobId{1}}});
    holds.watch(JobId{1}, 0);
    clock.skip(delay);
    holds.step();
    batch.queue.set({{.id = JobId{1}, .run = run, .held_without_cause = true}});
    holds.step();
    return batch.take_log();
  };
  EXPECT_THAT(calls_for(0, 1min, 10s), ElementsAre("release 1"));
  EXPECT_THAT(calls_for(1, 1min, 10s), IsEmpty());
  EXPECT_THAT(calls_for(0, 1h, 10s), IsEmpty());
  EXPECT_THAT(calls_for(0, 1min, 2min), IsEmpty());
}

TEST_F(Leases, AJobThatCannotHaveAllItsCardsIsRequeuedAndCausesNoLoad) {
  add_firmware("vadd@1");
  cards.start(1min);
  start(1, 1000, {"vadd", "", 1});
  EXPECT_THAT(start(2, 1000, {"vadd", "", 2}).error, HasSubstr("too few cards are free"));
  EXPECT_THAT(batch.take_log(), ElementsAre("requeue 2"));
  EXPECT_THAT(card_log(1), IsEmpty());
  EXPECT_FALSE(card(1).lease);
}

TEST_F(Leases, TheCardsOfAJobWhoseEpilogWasMissedGoToTheNext) {
  add_firmware("vadd@1");
  cards.start(1min);
  start(1, 1000, {"vadd", "", 2});
  batch.queue.set({});
  EXPECT_EQ(start(2, 1001, {"vadd", "", 2}).cards.size(), 2);
  EXPECT_THAT(must(run_dir.read_job(JobId{1})).error, HasSubstr("its cards were taken back"));
}

TEST_F(Leases, ALeaseCountsAsUsageUntilItsEpilog) {
  add_firmware("vadd@1");
  cards.start(1min);
  start(1, 1000, {"vadd", "", 1});
  clock.skip(3h);
  end(1);
  Duration held{};
  for (const UsageRow& row : store.state().usage.open) held += Duration(row.usage.card_ms);
  EXPECT_EQ(held / 1h, 3);
}

TEST_F(Leases, AJobsOwnerIsKnownWhileTheControllerIsDown) {
  cards.start(1min);
  start(1, 1000, {});
  EXPECT_THAT(error_of(owners.check(JobId{1}, 1001)), HasSubstr("belongs to another user"));
  batch.down = true;
  EXPECT_TRUE(owners.check(JobId{1}, 1000));
  EXPECT_FALSE(owners.check(JobId{1}, 1001));
  end(1);
  EXPECT_FALSE(owners.check(JobId{1}, 1000));
}

TEST_F(Leases, ACardThatHangsAtItsFirstReadingHoldsUpNeitherTheStartNorTheOtherCard) {
  add_firmware("vadd@1");
  driver.cards[0].reading.close();
  cards.start(10ms);
  const auto lists = [&](std::size_t count) {
    return eventually([&] {
      cards.rescan();
      return store.cards().size() == count;
    });
  };
  ASSERT_TRUE(lists(1));
  EXPECT_THAT(start(1, 1000, {"vadd", "", 1}).cards, ElementsAre(FakeDriver::address(1).text()));
  driver.cards[0].reading.open();
  EXPECT_TRUE(lists(2));
}

using ImageChoice = Leases;

TEST_F(ImageChoice, ANameMeansItsCurrentVersionAndAVersionItself) {
  add_firmware("vadd@1");
  add_firmware("vadd@2");
  cards.start(1min);
  EXPECT_EQ(start(1, 1000, {"vadd", "", 1}).firmware.text(), "vadd@2");
  EXPECT_EQ(start(2, 1000, {"vadd@1", "", 1}).firmware.text(), "vadd@1");
  EXPECT_THAT(start(3, 1000, {"vad", "", 1}).error, HasSubstr(R"(did you mean "vadd")"));
}

TEST_F(ImageChoice, AModuleComesFromTheFirmwareThatACardHoldsAlready) {
  add_firmware("first@1", {"fir"});
  add_firmware("second@1", {"fir", "fft"});
  cards.start(1min);
  start(1, 1000, {"second", "", 1});
  end(1);
  EXPECT_EQ(start(2, 1000, {"", "fir", 1}).firmware.name, "second");
  EXPECT_THAT(card_log(0), ElementsAre("second1", "wipe"));
}

TEST_F(ImageChoice, AnAccountOpensAFirmwareOnlyWhereSlurmEnforcesAccounts) {
  add_firmware("secret@1", {}, {.accounts = {"optics"}});
  cards.start(1min);
  EXPECT_THAT(start(1, 1000, {"secret", "", 1}, "optics").error, HasSubstr("only for"));
  must(store.update([](agent::NodeState& state) { state.enforces_accounts = true; }));
  EXPECT_EQ(start(2, 1000, {"secret", "", 1}, "optics").firmware.name, "secret");
}

TEST_F(Leases, ANodeStopsOfferingAFirmwareThatItCannotFetchUntilItCan) {
  const agent::CatalogEntry entry = add_firmware("vadd@1");
  add_firmware("matmul@1");
  cards.start(1min);
  std::filesystem::rename(scratch / "source" / entry.digest, scratch / "away");
  start(1, 1000, {"vadd", "", 1});
  EXPECT_THAT(batch.take_log(), ElementsAre("requeue 1"));
  EXPECT_THAT(catalog.offer(store.cards()).features, ElementsAre("davit_can_matmul@1"));
  EXPECT_THAT(catalog.problem(), HasSubstr("cannot fetch vadd@1"));
  std::filesystem::rename(scratch / "away", scratch / "source" / entry.digest);
  cards.catalog_changed();
  EXPECT_TRUE(eventually(
      [&] { return catalog.offer(store.cards()).features.contains("davit_can_vadd@1"); }));
}

TEST_F(Leases, AnImageThatLoadsElsewhereButNotHereCostsTheNodeItsOfferAndNotTheJob) {
  agent::CatalogEntry entry = add_firmware("vadd@1", {}, {.groups = {"root"}});
  driver.cards[0].refused_kernel.set("vadd1");
  cards.start(1min);
  EXPECT_THAT(start(1, 0, {"vadd", "", 1}).error, HasSubstr("refuses it"));
  EXPECT_THAT(batch.take_log(), IsEmpty());
  entry.trial = agent::Trial::passed;
  catalog.replace({{entry}});
  start(2, 0, {"vadd", "", 1});
  EXPECT_THAT(batch.take_log(), ElementsAre("requeue 2"));
  EXPECT_THAT(catalog.offer(store.cards()).features, IsEmpty());
}

TEST_F(ImageChoice, ALimitedFirmwareServesNobodyElseByNameOrByModule) {
  add_firmware("secret@1", {"fir"}, {.accounts = {"optics"}});
  cards.start(1min);
  EXPECT_THAT(start(1, 1000, {"secret", "", 1}).error, HasSubstr("only for: account optics"));
  EXPECT_THAT(start(2, 1000, {"", "fir", 1}).error, HasSubstr("no firmware that you may use"));
  EXPECT_THAT(card_log(0), IsEmpty());
}

}  // namespace
}  // namespace davit::test
