// Watches the real-time loops of this node's jobs, and passes their owners' requests on.
//
// A loop attaches itself, and again whenever the link breaks, so nothing is stored. What it says
// is a user's word: it is only ever shown.

#include "agent/rtc/watched_loop.h"
#include "common/mutex.h"
#include "common/os/layout.h"
#include "rpc/rtc_wire.h"

namespace davit::agent {
namespace {

class LoopDomain final : public Domain {
 public:
  std::string name() const override { return "rtc"; }

  Result<> start(const DomainContext& context, Handlers& handlers) override {
    context_.emplace(context);
    handlers.local.add(local::kAttachLoop, std::bind_front(&LoopDomain::attach, this));
    handlers.local.add(
        local::kDetachLoop,
        [this](const local::DetachRequest& request, const LocalCall& call) -> Result<> {
          TRY(find(request.job, call.user))->leave(request.failure);
          keeper_.wake();
          return {};
        });
    handlers.from_manager[v1::AgentCall::kSteerLoop] = [this](const v1::AgentCall& call,
                                                              const CallLimits& limits,
                                                              v1::AgentAnswer& answer) -> Result<> {
      const v1::LoopCall& steer = call.steer_loop();
      const Loop loop = TRY(
          find(JobId{steer.job()}, steer.has_user() ? std::optional(steer.user()) : std::nullopt));
      *answer.mutable_loop() = rpc::to_wire(
          TRY(loop->ask(rpc::from_wire<rtc::LoopRequest>(steer.request()), limits.deadline)));
      return {};
    };
    keeper_.start([this] { return tidy(); });
    return {};
  }

  void measure(Metrics& metrics) override {
    auto& loops =
        metrics.gauge("davit_loops", "Real-time loops; tripped ones opened by themselves");
    const MutexLock lock(mutex_);
    for (const std::string state : {"open", "closed", "tripped"}) {
      const auto is_so = [&](const auto& entry) { return entry.second->state() == state; };
      loops.add_count(std::ranges::count_if(loops_, is_so), {{"state", state}});
    }
    metrics.counter("davit_loop_frames_total", "Frames computed").add_count(counts_.computed);
    metrics.counter("davit_loop_missed_frames_total", "Frames missed").add_count(counts_.missed);
    metrics.counter("davit_loop_late_frames_total", "Frames sent late").add_count(counts_.late);
  }

 private:
  using Loop = std::shared_ptr<WatchedLoop>;

  Result<> attach(const local::AttachRequest& request, LocalCall& call) {
    const auto& [id, name] = request;
    TRY(check_name("loop", name));
    LocalConnection link(std::move(call.attachment));
    if (TRY(link.peer_user()) != call.user) return fail(ErrorKind::denied, "not your socket");
    const batch::Job job = TRY(context_->batch.job(id, context_->node));
    if (job.user != call.user || !job.on_node || job.state != batch::Job::State::running) {
      return fail(ErrorKind::denied, "job {} is not a running job of yours on this node",
                  number(id));
    }
    const MutexLock lock(mutex_);
    keeper_.wake();
    if (loops_.contains(id))
      return fail(ErrorKind::conflict, "job {} has a loop already", number(id));
    const Loop loop =
        std::make_shared<WatchedLoop>(*context_, id, job.user, name, std::move(link), counts_);
    loops_[id] = loop;
    loop->note(log::Level::info, "rtc_watched", "is being watched");
    return {};
  }

  // No user stands for an administrator.
  Result<Loop> find(JobId job, std::optional<uid_t> user) {
    const MutexLock lock(mutex_);
    const auto found = loops_.find(job);
    if (found == loops_.end()) return fail(ErrorKind::not_found, "job {} has no loop", number(job));
    if (!user || user == found->second->user()) return found->second;
    return fail(ErrorKind::denied, "the loop of job {} belongs to {}", number(job),
                user_name(found->second->user()));
  }

  Duration tidy() {
    std::vector<Loop> gone;  // They end outside the lock, since each waits for its thread.
    v1::DomainStatuses status;
    auto& entries = *status.mutable_rtc()->mutable_loops();
    {
      const MutexLock lock(mutex_);
      for (auto at = loops_.begin(); at != loops_.end();) {
        if (at->second->linked()) {
          *entries.Add() = at++->second->entry();
        } else {
          gone.push_back(loops_.extract(at++).mapped());
        }
      }
    }
    context_->publish(status, {});
    return entries.empty() ? 1h : WatchedLoop::kInterval;
  }

  std::optional<DomainContext> context_;
  FrameCounts counts_;
  Mutex mutex_;
  std::map<JobId, Loop> loops_ DAVIT_GUARDED_BY(mutex_);

  PeriodicThread keeper_;
};

}  // namespace

std::unique_ptr<Domain> make_rtc_domain() { return std::make_unique<LoopDomain>(); }

}  // namespace davit::agent
