#include "daemon/api/long_poll_queue.h"

#include "rpc/transport.h"

namespace davit::manager {
namespace {

// Together they are the minute within which an agent expects an answer.
constexpr Duration kLongestWait = 55s;
constexpr Duration kDismissalInterval = 5s;
// An agent has one call waiting. Those of its earlier lives stay until they are due.
constexpr std::size_t kMostVisitsOfANode = 4;

}  // namespace

// gRPC owns it, as a tag in the queue, until it has arrived and again once it is answered.
struct WaitingRoom::Visit {
  grpc::ServerContext context;
  v1::AwaitDirectiveRequest request;
  v1::AwaitDirectiveResponse response;
  grpc::ServerAsyncResponseWriter<v1::AwaitDirectiveResponse> writer{&context};
  Instant due;
  bool answered = false;

  static void end(std::unique_ptr<Visit> owned, const grpc::Status& status) {
    Visit* visit = owned.release();
    visit->answered = true;
    visit->writer.Finish(visit->response, status, visit);
  }
};

WaitingRoom::WaitingRoom(Service& service, std::unique_ptr<grpc::ServerCompletionQueue> queue,
                         Answer answer)
    : service_(service), queue_(std::move(queue)), answer_(std::move(answer)) {}

WaitingRoom::~WaitingRoom() {
  if (thread_.joinable()) {
    thread_.join();
  } else {
    close();
    serve();
  }
}

void WaitingRoom::open() {
  thread_ = std::thread([this] {
    expect_visit();
    serve();
  });
}

void WaitingRoom::ring(const Strings& nodes) {
  const std::scoped_lock lock(mutex_);
  if (closed_) return;
  const bool ringing = rung_for_all_ || !rung_for_.empty();
  rung_for_all_ = rung_for_all_ || nodes.empty();
  rung_for_.insert(nodes.begin(), nodes.end());
  if (!ringing) bell_.Set(queue_.get(), gpr_inf_past(GPR_CLOCK_MONOTONIC), &bell_);
}

void WaitingRoom::serve() {
  for (Instant next_dismissal = now();;) {
    if (now() >= next_dismissal) {
      dismiss(now());
      next_dismissal = now() + kDismissalInterval;
    }
    void* tag = nullptr;
    bool ok = false;
    const auto event = queue_->AsyncNext(
        &tag, &ok, gpr_time_from_millis(time_left(next_dismissal).count() + 1, GPR_TIMESPAN));
    if (event == grpc::CompletionQueue::SHUTDOWN) return;
    if (event == grpc::CompletionQueue::TIMEOUT) continue;
    if (tag == &bell_) {
      answer_ringing();
      continue;
    }
    std::unique_ptr<Visit> visit(static_cast<Visit*>(tag));
    if (visit->answered) continue;
    if (ok) {
      expect_visit();
      admit(std::move(visit));
    } else {
      close();
    }
  }
}

void WaitingRoom::expect_visit() {
  Visit* visit = std::make_unique<Visit>().release();
  service_.RequestAwaitDirective(&visit->context, &visit->request, &visit->writer, queue_.get(),
                                 queue_.get(), visit);
}

void WaitingRoom::admit(std::unique_ptr<Visit> visit) {
  if (try_to_answer(visit)) return;
  const std::string node = visit->request.node();
  if (waiting_.count(node) >= kMostVisitsOfANode) {
    Visit::end(std::move(waiting_.extract(waiting_.lower_bound(node)).mapped()),
               rpc::to_status(fail(ErrorKind::unavailable, "several agents speak for {}", node)));
  }
  visit->due = now() + kLongestWait;
  waiting_.emplace(node, std::move(visit));
}

bool WaitingRoom::try_to_answer(std::unique_ptr<Visit>& visit) {
  const grpc::Status status = answer_(visit->context, visit->request, visit->response);
  if (status.ok() && visit->response.ByteSizeLong() == 0) return false;
  Visit::end(std::move(visit), status);
  return true;
}

void WaitingRoom::answer_ringing() {
  std::unique_lock lock(mutex_);
  const std::set<std::string> nodes = std::exchange(rung_for_, {});
  const bool all = std::exchange(rung_for_all_, false);
  lock.unlock();
  for (auto at = waiting_.begin(); at != waiting_.end();) {
    const bool answered = (all || nodes.contains(at->first)) && try_to_answer(at->second);
    at = answered ? waiting_.erase(at) : std::next(at);
  }
}

void WaitingRoom::dismiss(Instant due_by) {
  for (auto at = waiting_.begin(); at != waiting_.end();) {
    if (at->second->due > due_by) {
      ++at;
    } else {
      Visit::end(std::move(waiting_.extract(at++).mapped()), grpc::Status::OK);
    }
  }
}

void WaitingRoom::close() {
  dismiss(Instant::max());
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  queue_->Shutdown();
}

}  // namespace davit::manager
