#pragma once

#include <grpcpp/alarm.h>

#include <map>
#include <set>
#include <thread>

#include "common/clock.h"
#include "common/mutex.h"
#include "common/text.h"
#include "davit/v1/agent.grpc.pb.h"

namespace davit::manager {

// Holds the agents' calls to AwaitDirective until there is news for them. One thread serves them
// all, and no other touches a call.
class LongPollQueue {
 public:
  using Service = v1::AgentService::WithAsyncMethod_AwaitDirective<v1::AgentService::Service>;
  // Asked when a call arrives and on each `notify`. The call waits on if this succeeds and leaves
  // the response empty.
  using Answer = std::function<grpc::Status(
      const grpc::ServerContext&, const v1::AwaitDirectiveRequest&, v1::AwaitDirectiveResponse&)>;

  LongPollQueue(Service& service, std::unique_ptr<grpc::ServerCompletionQueue> queue,
                Answer answer);
  // The server must have shut down, or never have started.
  ~LongPollQueue();

  // Once the server runs.
  void open();
  // Says that these nodes may have news, or all if none is given. Any thread may call it.
  void notify(const Strings& nodes);

 private:
  struct PendingCall;

  void serve();
  void expect_call();
  void admit(std::unique_ptr<PendingCall> call);
  bool try_to_answer(std::unique_ptr<PendingCall>& call);
  void answer_notified();
  void answer_overdue(Instant due_by);
  void close();

  Service& service_;
  const std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  const Answer answer_;
  std::multimap<std::string, std::unique_ptr<PendingCall>> waiting_;  // By node, the oldest first.

  Mutex mutex_;
  grpc::Alarm alarm_;
  std::set<std::string> notified_ DAVIT_GUARDED_BY(mutex_);
  bool all_notified_ DAVIT_GUARDED_BY(mutex_) = false;
  bool closed_ DAVIT_GUARDED_BY(mutex_) = false;

  std::thread thread_;
};

}  // namespace davit::manager
