#include <gmock/gmock.h>

#include "tests/unit/fake_node.h"

namespace davit::test {
namespace {

using testing::ElementsAre;

// The test turns the worker's loop itself.
class OneCard : public FakeNode {
 protected:
  OneCard() {
    must(store.update([](agent::NodeState& state) {
      state.cards.push_back({.address = FakeDriver::address(0)});
    }));
    settle();
  }
  void TearDown() override { downloads.open(); }

  void settle() {
    while (worker.step() == 0ms) {
    }
  }
  void change(const std::function<void(fpga::Card&)>& edit) {
    store.update_card(0, [&](agent::NodeState&, fpga::Card& record) { edit(record); });
    settle();
  }
  void lease(const agent::CatalogEntry& entry) {
    agent::ImageCache::Pins pins(cache);
    fpga::Image image = must(cache.obtain(entry.digest, now() + 1min, pins));
    image.firmware = entry.firmware;
    change([&](fpga::Card& record) { record.lease = {.user = 1000, .image = image}; });
  }
  void end_job() {
    change([&](fpga::Card& record) {
      record.lease.reset();
      record.scrubbed = false;
      record.last_user = 1000;
      record.last_used = clock.wall_now();
    });
  }
  void fail_and_mend() {
    for (const char* trouble : {"no clock", ""}) {
      driver.cards[0].trouble.set(trouble);
      settle();
    }
  }

  agent::ImageCache cache{scratch / "images", 1 << 30, std::bind_front(&OneCard::fetch, this),
                          [] { return std::set<std::string>(); }};
  agent::WipeImages wipe_images{store, cache, catalog, settings, clock};
  agent::CardWorker worker{
      0, FakeDriver::address(0), {store, driver, cache, catalog, wipe_images, settings, clock}};
};

TEST_F(OneCard, IsWipedOnceItsLastUserHasStayedAwayForTheDelay) {
  lease(add_firmware("vadd@1"));
  EXPECT_EQ(card(0).lease->phase, fpga::Lease::Phase::ready);
  end_job();
  clock.skip(4min);
  settle();
  EXPECT_FALSE(card(0).scrubbed);
  clock.skip(1min);
  settle();
  EXPECT_TRUE(card(0).scrubbed);
  EXPECT_THAT(card_log(0), ElementsAre("vadd1", "wipe", "vadd1", "wipe"));
}

TEST_F(OneCard, IsNotUpgradedIfADrainComesDuringTheDownload) {
  lease(add_firmware("vadd@1"));
  end_job();
  const agent::CatalogEntry newer = add_firmware("vadd@2");
  downloads.close();
  clock.skip(1min);
  settle();
  change([](fpga::Card& record) { record.drain = "fan"; });
  downloads.open();
  ASSERT_TRUE(eventually([&] { return !cache.path_of(newer.digest).empty(); }));
  settle();
  EXPECT_EQ(card(0).image->firmware.text(), "vadd@1");

  change([](fpga::Card& record) { record.drain.reset(); });
  EXPECT_TRUE(eventually([&] {
    settle();
    return card(0).image->firmware == newer.firmware;
  }));
}

TEST_F(OneCard, ServesAJobWhileAnUpgradeDownloads) {
  const agent::CatalogEntry first = add_firmware("vadd@1");
  lease(first);
  end_job();
  add_firmware("vadd@2");
  downloads.close();
  clock.skip(1min);
  settle();
  lease(first);
  EXPECT_EQ(card(0).lease->phase, fpga::Lease::Phase::ready);
}

TEST_F(OneCard, StaysOutAfterThreeFaultsOnlyIfTheyCameWithinTheWindow) {
  for (int time = 0; time < 4; ++time) {
    clock.skip(2h);
    fail_and_mend();
    EXPECT_TRUE(card(0).in_service());
  }
  fail_and_mend();
  fail_and_mend();
  EXPECT_TRUE(card(0).flapping);
}

}  // namespace
}  // namespace davit::test
