#include "daemon/api/long_poll_queue.h"

#include "rpc/transport.h"

namespace davit::manager {
namespace {

// Together they are the minute within which an agent expects an answer.
constexpr Duration kLongestWait = 55s;
constexpr Duration kSweepInterval = 5s;
// An agent has one call waiting. Those of its earlier lives stay until they are due.
constexpr std::size_t kMostCallsOfANode = 4;

}  // namespace

// gRPC owns it, as a tag in the queue, until it has arrived and again once it is answered.
struct LongPollQueue::PendingCall {
  grpc::ServerContext context;
  v1::AwaitDirectiveRequest request;
  v1::AwaitDirectiveResponse response;
  grpc::ServerAsyncResponseWriter<v1::AwaitDirectiveResponse> writer{&context};
  Instant due;
  bool answered = false;

  static void end(std::unique_ptr<PendingCall> owned, const grpc::Status& status) {
    PendingCall* call = owned.release();
    call->answered = true;
    call->writer.Finish(call->response, status, call);
  }
};

LongPollQueue::LongPollQueue(Service& service, std::unique_ptr<grpc::ServerCompletionQueue> queue,
                             Answer answer)
    : service_(service), queue_(std::move(queue)), answer_(std::move(answer)) {}

LongPollQueue::~LongPollQueue() {
  if (thread_.joinable()) {
    thread_.join();
  } else {
    close();
    serve();
  }
}

void LongPollQueue::open() {
  thread_ = std::thread([this] {
    expect_call();
    serve();
  });
}

void LongPollQueue::notify(const Strings& nodes) {
  const MutexLock lock(mutex_);
  if (closed_) return;
  const bool alarm_set = all_notified_ || !notified_.empty();
  all_notified_ = all_notified_ || nodes.empty();
  notified_.insert(nodes.begin(), nodes.end());
  if (!alarm_set) alarm_.Set(queue_.get(), gpr_inf_past(GPR_CLOCK_MONOTONIC), &alarm_);
}

void LongPollQueue::serve() {
  for (Instant next_sweep = now();;) {
    if (now() >= next_sweep) {
      answer_overdue(now());
      next_sweep = now() + kSweepInterval;
    }
    void* tag = nullptr;
    bool ok = false;
    const auto event = queue_->AsyncNext(
        &tag, &ok, gpr_time_from_millis(time_left(next_sweep).count() + 1, GPR_TIMESPAN));
    if (event == grpc::CompletionQueue::SHUTDOWN) return;
    if (event == grpc::CompletionQueue::TIMEOUT) continue;
    if (tag == &alarm_) {
      answer_notified();
      continue;
    }
    std::unique_ptr<PendingCall> call(static_cast<PendingCall*>(tag));
    if (call->answered) continue;
    if (ok) {
      expect_call();
      admit(std::move(call));
    } else {
      close();
    }
  }
}

void LongPollQueue::expect_call() {
  PendingCall* call = std::make_unique<PendingCall>().release();
  service_.RequestAwaitDirective(&call->context, &call->request, &call->writer, queue_.get(),
                                 queue_.get(), call);
}

void LongPollQueue::admit(std::unique_ptr<PendingCall> call) {
  if (try_to_answer(call)) return;
  const std::string node = call->request.node();
  if (waiting_.count(node) >= kMostCallsOfANode) {
    PendingCall::end(
        std::move(waiting_.extract(waiting_.lower_bound(node)).mapped()),
        rpc::to_status(fail(ErrorKind::unavailable, "several agents speak for {}", node)));
  }
  call->due = now() + kLongestWait;
  waiting_.emplace(node, std::move(call));
}

bool LongPollQueue::try_to_answer(std::unique_ptr<PendingCall>& call) {
  const grpc::Status status = answer_(call->context, call->request, call->response);
  if (status.ok() && call->response.ByteSizeLong() == 0) return false;
  PendingCall::end(std::move(call), status);
  return true;
}

void LongPollQueue::answer_notified() {
  MutexLock lock(mutex_);
  const std::set<std::string> nodes = std::exchange(notified_, {});
  const bool all = std::exchange(all_notified_, false);
  lock.unlock();
  for (auto at = waiting_.begin(); at != waiting_.end();) {
    const bool answered = (all || nodes.contains(at->first)) && try_to_answer(at->second);
    at = answered ? waiting_.erase(at) : std::next(at);
  }
}

void LongPollQueue::answer_overdue(Instant due_by) {
  for (auto at = waiting_.begin(); at != waiting_.end();) {
    if (at->second->due > due_by) {
      ++at;
    } else {
      PendingCall::end(std::move(waiting_.extract(at++).mapped()), grpc::Status::OK);
    }
  }
}

void LongPollQueue::close() {
  answer_overdue(Instant::max());
  const MutexLock lock(mutex_);
  closed_ = true;
  queue_->Shutdown();
}

}  // namespace davit::manager
