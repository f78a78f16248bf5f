#include <gmock/gmock.h>

#include "agent/link/call_runner.h"
#include "daemon/nodes/agent_calls.h"
#include "tests/support/fakes.h"
#include "tests/support/scratch.h"

namespace davit::test {
namespace {

using testing::HasSubstr;

// The manager's end and the agent's, with the test as the network between them.
class CallsToAnAgent : public testing::Test {
 protected:
  CallsToAnAgent() {
    handlers[v1::AgentCall::kMoveJob] = [this](auto&, const agent::CallLimits& limits,
                                               v1::AgentAnswer& answer) -> Result<> {
      turn.pass();
      if (limits.cancelled()) return fail("cancelled");
      ++runs;
      answer.set_job_will_move(true);
      return {};
    };
    report(runner.served());
  }
  void TearDown() override { turn.open(); }

  void report(const std::vector<int>& served) {
    must(registry.take(
        {.node = {.name = "n1", .served_calls = {served.begin(), served.end()}}, .heartbeat = 1h}));
  }
  std::future<Result<v1::AgentAnswer>> call(Duration patience = 1min) {
    v1::AgentCall move;
    move.mutable_move_job();
    return std::async(std::launch::async, [=, this] {
      return calls.call("n1", move, now() + patience, [this] { return cancelled.load(); });
    });
  }
  // One AwaitDirective. Returns whether it brought news.
  bool poll() {
    v1::AwaitDirectiveRequest request;
    request.set_node("n1");
    runner.list_open(request);
    v1::AwaitDirectiveResponse response;
    calls.add_news(request, response);
    for (const v1::AgentCall& one : response.calls()) runner.take(one);
    return !response.calls().empty();
  }
  void await_news() {
    ASSERT_TRUE(eventually([&] { return poll(); }));
  }

  Result<> send(const v1::AgentAnswer& answer) {
    if (answers_to_lose-- > 0) return fail(ErrorKind::unavailable, "lost");
    last_error.set(answer.error());
    calls.take_answer("n1", answer);
    return {};
  }

  Scratch scratch;
  SystemClock clock;
  std::unique_ptr<manager::Database> database = must(manager::Database::open(scratch / "db"));
  manager::NodeRegistry registry{*database, clock};
  manager::AgentCalls calls{registry};
  Gate turn;
  std::atomic<int> runs = 0;
  std::atomic<int> answers_to_lose = 0;
  std::atomic<bool> cancelled = false;
  Shared<std::string> last_error;
  agent::CallHandlers handlers;
  agent::CallRunner runner{handlers, std::bind_front(&CallsToAnAgent::send, this)};
};

TEST_F(CallsToAnAgent, AnAnswerIsRepeatedUntilItArrivesAndTheWorkIsDoneOnce) {
  answers_to_lose = 3;
  auto answer = call();
  while (answer.wait_for(10ms) != std::future_status::ready) poll();
  EXPECT_TRUE(must(answer.get()).job_will_move());
  EXPECT_EQ(runs, 1);
}

TEST_F(CallsToAnAgent, OneThatIsCancelledWhileItWaitsNeverRuns) {
  turn.close();
  auto answer = call();
  await_news();
  EXPECT_FALSE(poll());
  cancelled = true;
  await_news();
  EXPECT_FALSE(poll());
  turn.open();
  EXPECT_EQ(error_of(answer.get()), "cancelled");
  EXPECT_EQ(runs, 0);
}

TEST_F(CallsToAnAgent, OneThatNobodyWaitsForAnyMoreNeverRuns) {
  turn.close();
  auto answer = call();
  await_news();
  report({});  // The manager gives the call up.
  EXPECT_FALSE(answer.get());
  await_news();
  turn.open();
  EXPECT_TRUE(eventually([&] { return last_error.get() == "cancelled"; }));
  EXPECT_EQ(runs, 0);
}

TEST_F(CallsToAnAgent, EitherEndSaysWhenTheOtherIsOfAnotherRelease) {
  report({});
  EXPECT_THAT(error_of(call().get()),
              HasSubstr("the agent of n1 lacks the call move_job; upgrade"));
  v1::AgentCall unknown;
  unknown.set_id(1);
  runner.take(unknown);
  EXPECT_TRUE(eventually([&] { return !last_error.get().empty(); }));
  EXPECT_THAT(last_error.get(), HasSubstr("upgrade davitd and the agent"));
}

}  // namespace
}  // namespace davit::test
