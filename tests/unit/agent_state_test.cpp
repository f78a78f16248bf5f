#include <gmock/gmock.h>

#include <future>

#include "agent/fpga/images/image_cache.h"
#include "agent/state/node_store.h"
#include "common/sha256.h"
#include "sim/image_builder.h"
#include "tests/support/scratch.h"

namespace davit::test {
namespace {

using Phase = fpga::Lease::Phase;
using testing::HasSubstr;

class AgentState : public testing::Test {
 protected:
  void lease_two_cards() {
    agent::NodeStore store({.boot_id = "boot"}, file, RunDir(scratch.path()),
                           [](const Path&, auto) { return Result<>(); });
    must(store.update([](agent::NodeState& state) {
      for (const Phase phase : {Phase::granted, Phase::ready}) {
        state.cards.push_back(
            {.index = static_cast<int>(state.cards.size()),
             .address = must(fpga::PciAddress::parse("3b:00.1")),
             .last_user = 1000,
             .loads = 5,
             .lease = fpga::Lease{.job = JobId{7}, .user = 1000, .phase = phase}});
      }
    }));
  }

  Scratch scratch;
  Path file = scratch / "state.json";
};

TEST_F(AgentState, ARestartKeepsGrantedLeasesAndForgetsTheRest) {
  lease_two_cards();
  const agent::NodeState state = must(agent::load_node_state(file, "boot"));
  EXPECT_TRUE(state.cards.at(0).in_use());
  EXPECT_FALSE(state.cards.at(1).lease);
}

TEST_F(AgentState, ARebootEndsLeasesAndAllTrustButKeepsCounts) {
  lease_two_cards();
  const fpga::Card card = must(agent::load_node_state(file, "another boot")).cards.at(0);
  EXPECT_FALSE(card.lease);
  EXPECT_FALSE(card.clean_for({.user = 1000}));
  EXPECT_EQ(card.loads, 5);
}

TEST_F(AgentState, ADamagedFileIsSetAsideAndALaterOneIsRefused) {
  scratch.write("state.json", "{\"version\": 1, \"car");
  EXPECT_TRUE(must(agent::load_node_state(file, "boot")).cards.empty());
  EXPECT_TRUE(path_exists(scratch / "state.json.damaged"));
  scratch.write("state.json", R"({"version": 2})");
  EXPECT_THAT(error_of(agent::load_node_state(file, "boot")), HasSubstr("upgrade Davit"));
  EXPECT_TRUE(path_exists(file));
}

TEST_F(AgentState, ACardThatCannotBeClosedLeavesService) {
  agent::NodeStore store({.cards = {{.devices = {{"/dev/x"}}, .present = true}}}, file,
                         RunDir(scratch.path()),
                         [](const Path&, auto) { return Result<>(fail("no ACLs here")); });
  must(store.update([](agent::NodeState&) {}));
  EXPECT_EQ(store.cards().at(0).fault, "no ACLs here");
}

TEST_F(AgentState, APollThatFindsNothingNewStillClosesItsOwnCard) {
  Strings closed;
  agent::NodeStore store({.cards = {{.index = 0, .devices = {{"a"}}, .present = true},
                                    {.index = 1, .devices = {{"b"}}, .present = true}}},
                         file, RunDir(scratch.path()), [&](const Path& device, auto) {
                           closed.push_back(device);
                           return Result<>();
                         });
  store.update_card(1, [](auto&, fpga::Card& card) { ++card.loads; });
  store.update_card(1, [](auto&, fpga::Card& card) { card.sensors.celsius = 40; });
  EXPECT_THAT(closed, testing::ElementsAre("a", "b", "b"));
}

class Cache : public testing::Test {
 protected:
  std::string offer(std::uint64_t padding) {
    std::string bytes = must(sim::build_image({.design = "vadd", .padding = padding}));
    std::string digest = must(digest_of_file(scratch.write("source/x", bytes)));
    served[digest] = std::move(bytes);
    return digest;
  }

  Result<> fetch(const std::string& digest, StagedFile& into, Instant /*deadline*/) {
    ++fetches;
    return into.append(served.at(digest));
  }

  Result<fpga::Image> obtain(const std::string& digest) {
    agent::ImageCache::Pins pins(cache);
    return cache.obtain(digest, deadline, pins);
  }

  Scratch scratch;
  std::map<std::string, std::string> served;
  std::set<std::string> in_use;
  std::atomic<int> fetches{0};
  agent::ImageCache cache{scratch.path(), 350000, std::bind_front(&Cache::fetch, this),
                          [this] { return in_use; }};
  Instant deadline = now() + 1min;
};

TEST_F(Cache, FetchesOnceForManyCallers) {
  const std::string digest = offer(100000);
  std::vector<std::future<bool>> callers(8);
  for (auto& caller : callers)
    caller = std::async(std::launch::async, [&] { return obtain(digest).has_value(); });
  for (auto& caller : callers) EXPECT_TRUE(caller.get());
  EXPECT_EQ(fetches, 1);
}

TEST_F(Cache, EvictsTheLeastRecentlyUsedThatNoCardNeeds) {
  const Strings digests{offer(100001), offer(100002), offer(100003), offer(100004)};
  in_use = {digests[0]};
  for (const int i : {0, 1, 2, 1}) must(obtain(digests[i]));

  must(obtain(digests[3]));
  for (const int i : {0, 1, 2, 3}) EXPECT_EQ(!cache.path_of(digests[i]).empty(), i != 2) << i;
}

TEST_F(Cache, KeepsAFetchedImageForAsLongAsItIsPinned) {
  const std::string pinned = offer(300000);
  agent::ImageCache::Pins pins(cache);
  must(cache.fetch(pinned, deadline, pins));
  must(obtain(offer(300001)));
  EXPECT_NE(cache.path_of(pinned), "");
  pins.clear();
  must(obtain(offer(300002)));
  EXPECT_EQ(cache.path_of(pinned), "");
}

TEST_F(Cache, KeepsNothingThatArrivesDamaged) {
  const std::string digest = offer(8);
  served[digest].back() ^= 1;
  EXPECT_THAT(error_of(obtain(digest)), HasSubstr("does not match its digest"));
  EXPECT_THAT(list_folder(scratch.path()), testing::ElementsAre(scratch / "source"));
  EXPECT_THAT(error_of(obtain("../source/x")), HasSubstr("not a SHA-256 digest"));
}

}  // namespace
}  // namespace davit::test
