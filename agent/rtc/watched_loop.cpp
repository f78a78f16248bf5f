#include "agent/rtc/watched_loop.h"

#include "common/os/layout.h"

namespace davit::agent {

WatchedLoop::WatchedLoop(const DomainContext& context, JobId job, uid_t user, std::string name,
                         LocalConnection link, FrameCounts& counts)
    : context_(context),
      counts_(counts),
      job_(job),
      user_(user),
      name_(std::move(name)),
      link_(std::move(link)) {
  watcher_.start([this] {
    if (linked_) std::ignore = ask({}, now() + 10s);
    return kInterval;
  });
}

v1::Loop WatchedLoop::entry() const {
  v1::Loop loop;
  loop.set_job(number(job_));
  loop.set_name(name_);
  loop.set_uid(user_);
  loop.set_user(printable(user_name(user_)));
  return loop;
}

Result<rtc::LoopStatus> WatchedLoop::ask(const rtc::LoopRequest& request, Instant deadline) {
  const std::unique_lock lock(mutex_, deadline);
  if (!lock || !link_) return fail(ErrorKind::timeout, "the loop {} does not answer", name_);
  const Result<LocalMessage> answer =
      link_->send(request, deadline).and_then([&] { return link_->receive(deadline); });
  if (answer) {
    rtc::LoopStatus status = TRY(about(name_, decode<rtc::LoopStatus>(answer->body)));
    tell_of_changes(status);
    count_frames(status);
    return status;
  }
  const ErrorKind kind = answer.error().kind;
  // A late answer would be taken for the next one's, so the link is of no more use.
  if (kind == ErrorKind::unavailable || kind == ErrorKind::timeout) {
    link_.reset();
    linked_ = false;
    if (!leaving_)
      note(log::Level::error, "rtc_lost", "does not answer: " + answer.error().message);
  }
  return fail(kind, "{}: {}", name_, answer.error().message);
}

void WatchedLoop::leave(const std::string& failure) {
  if (leaving_.exchange(true)) return;
  linked_ = false;
  note(failure.empty() ? log::Level::info : log::Level::error, "rtc_ended",
       failure.empty() ? "has ended" : "has failed: " + failure);
}

void WatchedLoop::note(log::Level level, std::string kind, const std::string& what) const {
  context_.note({.level = level,
                 .kind = std::move(kind),
                 .job = job_,
                 .message = printable(fmt::format("the loop {} {:.300}", name_, what))});
}

// The first status adds nothing: after a restart of the agent it holds the loop's whole past.
void WatchedLoop::count_frames(const rtc::LoopStatus& status) {
  const auto rise = [](std::uint64_t from, std::uint64_t to) {
    constexpr std::uint64_t kMostAtOnce = 100'000'000;
    return to > from ? std::min(to - from, kMostAtOnce) : 0;
  };
  const rtc::LoopStatus before = std::exchange(counted_, status).value_or(status);
  counts_.computed += rise(before.frames, status.frames);
  counts_.missed += rise(before.missed, status.missed);
  counts_.late += rise(before.late, status.late);
}

void WatchedLoop::tell_of_changes(const rtc::LoopStatus& status) {
  constexpr Duration kMissesInterval = 1min;
  const bool closed = status.state == "closed";
  if (closed && !closed_) note(log::Level::info, "rtc_closed", "is closed");
  if (!closed && (closed_ || (status.tripped && !tripped_))) {
    note(status.tripped ? log::Level::warning : log::Level::info, "rtc_opened",
         "is open: " + status.reason);
  }
  closed_ = closed;
  tripped_ = status.tripped;
  if (const std::uint64_t misses = status.missed + status.late;
      misses > misses_ && now() >= next_misses_) {
    note(log::Level::warning, "rtc_misses",
         fmt::format("runs at {:.1f} Hz; of {} frames, {} were missed and {} late", status.rate,
                     status.frames + status.missed, status.missed, status.late));
    misses_ = misses;
    next_misses_ = now() + kMissesInterval;
  }
}

}  // namespace davit::agent
