#include <gmock/gmock.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <future>

#include "agent/fpga/images/image_cache.h"
#include "agent/link/local_server.h"
#include "agent/state/node_store.h"
#include "common/ipc/agent_calls.h"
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
  EXPECT_FALSE(card.clean_for(1000));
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
    caller =
        std::async(std::launch::async, [&] { return cache.obtain(digest, deadline).has_value(); });
  for (auto& caller : callers) EXPECT_TRUE(caller.get());
  EXPECT_EQ(fetches, 1);
}

TEST_F(Cache, EvictsTheLeastRecentlyUsedThatNoCardNeeds) {
  const Strings digests{offer(100001), offer(100002), offer(100003), offer(100004)};
  in_use = {digests[0]};
  for (const int i : {0, 1, 2, 1}) must(cache.obtain(digests[i], deadline));
  std::this_thread::sleep_for(1100ms);  // What was used just now is never evicted.
  must(cache.obtain(digests[3], deadline));
  for (const int i : {0, 1, 2, 3}) EXPECT_EQ(cache.find(digests[i]).has_value(), i != 2) << i;
}

TEST_F(Cache, KeepsNothingThatArrivesDamaged) {
  const std::string digest = offer(8);
  served[digest].back() ^= 1;
  EXPECT_THAT(error_of(cache.obtain(digest, deadline)), HasSubstr("does not match its digest"));
  EXPECT_THAT(list_folder(scratch.path()), testing::ElementsAre(scratch / "source"));
  EXPECT_THAT(error_of(cache.obtain("../source/x", deadline)), HasSubstr("not a SHA-256 digest"));
}

class AgentSocket : public testing::Test {
 protected:
  void SetUp() override {
    if (::geteuid() != 0) GTEST_SKIP() << "needs root, to act as two users";
  }

  // The kernel notes the peer's user when it connects. The raw call changes this thread alone.
  template <class Call>
  static auto as_user(Call call) {
    return std::async(std::launch::async,
                      [&] {
                        ::syscall(SYS_setresuid, -1, 1, -1);
                        return call();
                      })
        .get();
  }

  Scratch scratch;
  RunDir run_dir{scratch.path()};
  std::atomic<int> releases{0};
  std::string cluster = std::string(1 << 20, 'c');
  agent::LocalServer server{must(LocalListener::listen(run_dir.socket())),
                            {.prepare = [](JobId, Instant) { return Result<>(); },
                             .release = [this](JobId) { ++releases; },
                             .get_cluster = [this](bool) { return cluster; }}};
  Instant deadline = now() + 1min;
};

TEST_F(AgentSocket, AUserCanAskButNotLeaseOrRelease) {
  EXPECT_TRUE(must(as_user([&] { return ask_agent_for_cluster(run_dir, deadline); })) == cluster);
  EXPECT_THAT(error_of(as_user([&] { return ask_agent_to_prepare(run_dir, JobId{1}, deadline); })),
              HasSubstr("only root"));
  EXPECT_THAT(error_of(as_user([&] { return ask_agent_to_release(run_dir, JobId{1}, deadline); })),
              HasSubstr("only root"));
  EXPECT_EQ(releases, 0);
}

TEST_F(AgentSocket, AUserWhoFloodsItIsToldSoAndRootIsNotHeldUp) {
  const auto flood = [&] {
    for (int i = 0; i < 300; ++i)
      std::ignore = LocalConnection::connect(run_dir.socket(), deadline);
    return error_of(ask_agent_to_release(run_dir, JobId{1}, deadline));
  };
  EXPECT_TRUE(eventually([&] { return as_user(flood) == "too many calls in a second"; }));
  for (int i = 0; i < 300; ++i) must(ask_agent_to_release(run_dir, JobId{1}, deadline));
  EXPECT_EQ(releases, 300);
}

TEST_F(AgentSocket, AUsersIdleConnectionsDoNotKeepRootOut) {
  const auto connect = [&] { return must(LocalConnection::connect(run_dir.socket(), deadline)); };
  std::vector<LocalConnection> idle;
  while (idle.size() < 20) idle.push_back(as_user(connect));
  EXPECT_EQ(error_of(idle.back().receive(deadline)), "too many calls at once");
  must(ask_agent_to_release(run_dir, JobId{1}, deadline));
  EXPECT_EQ(releases, 1);
}

}  // namespace
}  // namespace davit::test
