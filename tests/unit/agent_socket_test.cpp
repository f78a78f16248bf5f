#include <gmock/gmock.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <future>

#include "agent/link/local_server.h"
#include "common/ipc/agent_calls.h"
#include "tests/support/scratch.h"

namespace davit::test {
namespace {

using testing::HasSubstr;

class AgentSocket : public testing::Test {
 protected:
  static constexpr uid_t kOwner = 1;  // Of every job.

  void SetUp() override {
    if (::geteuid() != 0) GTEST_SKIP() << "needs root, to act as two users";
  }

  // The kernel notes the peer's user when it connects. The raw call changes this thread alone.
  template <class Call>
  static auto as_user(Call call, uid_t user = kOwner) {
    return std::async(std::launch::async,
                      [&] {
                        ::syscall(SYS_setresuid, -1, user, -1);
                        return call();
                      })
        .get();
  }

  agent::LocalHandlers counting_handlers() {
    agent::LocalHandlers handlers;
    for (const std::string_view name : names()) {
      handlers.add(name, [this](auto&, auto&) -> Result<Json> {
        ++served;
        return Json::object();
      });
    }
    return handlers;
  }
  static std::vector<std::string_view> names() {
    std::vector<std::string_view> all{"not.listed"};
    for (const local::MethodName& method : local::kMethods) all.push_back(method.name);
    return all;
  }

  Scratch scratch;
  RunDir run_dir{scratch.path()};
  std::atomic<int> served = 0;
  agent::LocalServer server{
      must(LocalListener::listen(run_dir.socket())), counting_handlers(), [](JobId, uid_t user) {
        return user == kOwner ? Result<>() : fail(ErrorKind::denied, "not yours");
      }};
  Instant deadline = now() + 1min;
};

TEST_F(AgentSocket, EachMethodIsRefusedToAllButTheCallersThatItNames) {
  std::map<std::string, Strings> by_callers;
  for (const std::string_view name : names()) {
    Strings callers;
    for (const auto& [user, role] :
         {std::pair<uid_t, const char*>(0, "root"), {kOwner, "owner"}, {2, "other"}}) {
      const int before = served;
      const auto answer =
          as_user([&] { return exchange_with_agent(run_dir, name, {{"job", 1}}, deadline); }, user);
      EXPECT_EQ(served, before + (answer ? 1 : 0)) << name;
      if (answer) callers.emplace_back(role);
    }
    by_callers[join(callers, " ")].emplace_back(name);
  }
  const std::map<std::string, Strings> expected{
      {"", {"not.listed"}},
      {"root",
       {"prepare", "abandon", "step_ends", "cannot_confine", "release", "slurmd_started",
        "fpga.selftest"}},
      {"root owner",
       {"fpga.module", "fpga.state", "fpga.snapshot", "fpga.restore", "ckpt.start_worker",
        "ckpt.news", "ckpt.ready_to_move", "ckpt.watch_program", "ckpt.requeue_program",
        "rtc.attach", "rtc.detach"}},
      {"root owner other", {"agent.describe", "agent.relay", "fpga.run"}}};
  EXPECT_EQ(by_callers, expected);
  EXPECT_THAT(error_of(as_user([&] { return ask_agent_to_release(run_dir, JobId{1}, deadline); })),
              HasSubstr("only root"));
}

// A job that runs across an upgrade still has the library that sends these.
TEST_F(AgentSocket, TakesBothEnvelopesOfProtocolOne) {
  for (const char* message :
       {R"({"call": "release", "job": 1})",
        R"({"call": "named", "name": "ckpt.news", "body": {"job": 1}, "budget_ms": 9})"}) {
    LocalConnection connection = must(LocalConnection::connect(run_dir.socket(), deadline));
    must(connection.send(Json::parse(message), deadline));
    must(connection.receive(deadline));
    must(connection.receive(deadline));
  }
  EXPECT_EQ(served, 2);
}

TEST_F(AgentSocket, AUserWhoFloodsItIsToldSoAndRootIsNotHeldUp) {
  const auto flood = [&] {
    for (int i = 0; i < 300; ++i)
      std::ignore = LocalConnection::connect(run_dir.socket(), deadline);
    return error_of(ask_agent_to_release(run_dir, JobId{1}, deadline));
  };
  EXPECT_TRUE(eventually([&] { return as_user(flood) == "too many calls in a second"; }));
  for (int i = 0; i < 300; ++i) must(ask_agent_to_release(run_dir, JobId{1}, deadline));
  EXPECT_EQ(served, 300);
}

TEST_F(AgentSocket, AUsersIdleConnectionsDoNotKeepRootOut) {
  const auto connect = [&] { return must(LocalConnection::connect(run_dir.socket(), deadline)); };
  std::vector<LocalConnection> idle;
  while (idle.size() < 20) idle.push_back(as_user(connect));
  EXPECT_EQ(error_of(idle.back().receive(deadline)), "too many calls at once");
  must(ask_agent_to_release(run_dir, JobId{1}, deadline));
  EXPECT_EQ(served, 1);
}

}  // namespace
}  // namespace davit::test
