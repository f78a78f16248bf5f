// Finds the node on which a real-time loop runs, and passes requests to its agent. The agent
// decides whether the user may make them.
#include <future>

#include "daemon/domain.h"
#include "davit/v1/rtc.grpc.pb.h"
#include "rpc/rtc_wire.h"
#include "rpc/transport.h"

namespace davit::manager {

namespace {

bool may_steer(const rpc::Caller& caller, const v1::Loop& loop) {
  return caller.user == loop.uid() || !caller.administrator.empty();
}

class LoopDomain final : public Domain, public v1::LoopService::Service {
 public:
  grpc::Service& start(const DomainContext& context) override {
    context_.emplace(context);
    return *this;
  }

  // Side by side, so that one silent node does not hide the others.
  grpc::Status ListLoops(grpc::ServerContext* context, const v1::ListLoopsRequest* /*request*/,
                         v1::ListLoopsResponse* response) override {
    return rpc::answer(context, [&](const rpc::Caller& caller) {
      std::vector<std::future<v1::Loop>> answers;
      for (const v1::Loop& loop : loops()) {
        if (!may_steer(caller, loop)) continue;
        answers.push_back(std::async(std::launch::async, [this, &caller, asked = loop]() mutable {
          if (const Result<> done = ask(asked, {}, caller, now() + 10s); !done)
            asked.set_problem(done.error().message);
          return asked;
        }));
      }
      for (auto& answer : answers) *response->add_loops() = answer.get();
      return Result<>();
    });
  }

  grpc::Status SteerLoop(grpc::ServerContext* context, const v1::SteerLoopRequest* request,
                         v1::Loop* loop) override {
    return rpc::answer(context, [&](const rpc::Caller& caller) -> Result<> {
      *loop = TRY(choose(request->loop(), caller));
      Result<> done = ask(*loop, request->request(), caller, now() + 25s);
      note_steering(*loop, rpc::from_wire<rtc::LoopRequest>(request->request()), caller, done);
      return done;
    });
  }

 private:
  std::vector<v1::Loop> loops() const {
    std::vector<v1::Loop> found;
    for (const auto& [node, status] : context_->statuses()) {
      for (const v1::Loop& loop : status.rtc().loops()) found.emplace_back(loop).set_node(node);
    }
    return found;
  }

  // A number names any job, so that the agent's refusal can say whose it is. Names are each user's
  // own.
  Result<v1::Loop> choose(const std::string& wanted, const rpc::Caller& caller) const {
    std::vector<v1::Loop> matches;
    Strings described;
    for (const v1::Loop& loop : loops()) {
      if (wanted == std::to_string(loop.job())) return loop;
      if (!may_steer(caller, loop) || (!wanted.empty() && wanted != loop.name())) continue;
      matches.push_back(loop);
      described.push_back(fmt::format("{} ({})", loop.job(), loop.name()));
    }
    if (matches.size() == 1) return matches[0];
    if (!matches.empty())
      return fail(ErrorKind::invalid, "name one loop by its job: {}", join(described, ", "));
    return fail(ErrorKind::not_found,
                "you have no running loop{}; if its job is waiting or loading, squeue shows it",
                wanted.empty() ? "" : fmt::format(R"( "{}")", printable(wanted)));
  }

  // Fills in the loop's status.
  Result<> ask(v1::Loop& loop, const v1::LoopRequest& request, const rpc::Caller& caller,
               Instant deadline) const {
    v1::AgentCall call;
    call.mutable_steer_loop()->set_job(loop.job());
    if (caller.user) call.mutable_steer_loop()->set_user(*caller.user);
    *call.mutable_steer_loop()->mutable_request() = request;
    *loop.mutable_status() = TRY(context_->agents.call(loop.node(), call, deadline)).loop();
    return {};
  }

  // Also if it failed, since a loop may act on a request whose answer is lost.
  void note_steering(const v1::Loop& loop, const rtc::LoopRequest& request,
                     const rpc::Caller& caller, const Result<>& done) const {
    if (caller.administrator.empty() || request.verb == rtc::LoopRequest::Verb::status) return;
    context_->note({.level = done ? log::Level::info : log::Level::warning,
                    .kind = "rtc_steered",
                    .node = loop.node(),
                    .job = JobId{loop.job()},
                    .actor = caller.administrator,
                    .message = fmt::format("asked the loop {}: {}{}", loop.name(), to_text(request),
                                           done ? "" : "; " + done.error().message)});
  }

  std::optional<DomainContext> context_;
};

}  // namespace

std::unique_ptr<Domain> make_rtc_domain() { return std::make_unique<LoopDomain>(); }

}  // namespace davit::manager
