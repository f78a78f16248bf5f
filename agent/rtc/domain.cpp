// Watches the real-time loops of this node's jobs, and passes their owners' requests on.
//
// A loop attaches itself, and again whenever the link breaks, so nothing is stored. What it says
// is a user's word: it is only ever shown.
#include "agent/domain.h"

#include <mutex>

#include "common/os/layout.h"
#include "common/periodic_thread.h"

namespace davit::agent {
namespace {

constexpr Duration kWatchInterval = 1s;
constexpr Duration kMissesInterval = 1min;

// Of all loops that this agent has watched.
struct FrameCounts {
  std::atomic<std::uint64_t> computed = 0;
  std::atomic<std::uint64_t> missed = 0;
  std::atomic<std::uint64_t> late = 0;
};

class WatchedLoop {
 public:
  WatchedLoop(const DomainContext& host, JobId job, uid_t user, std::string name,
              LocalConnection link, FrameCounts& counts)
      : context_(host),
        counts_(counts),
        job_(job),
        user_(user),
        name_(std::move(name)),
        link_(std::move(link)) {
    watcher_.start([this] {
      if (linked_) std::ignore = ask({{"verb", "status"}}, now() + 10s);
      return kWatchInterval;
    });
  }

  uid_t user() const { return user_; }
  bool linked() const { return linked_; }
  const char* state() const { return closed_ ? "closed" : tripped_ ? "tripped" : "open"; }
  Json entry() const { return {{"job", job_}, {"name", name_}, {"uid", user_}}; }

  Result<Json> ask(const Json& request, Instant deadline) {
    const std::unique_lock lock(mutex_, deadline);
    if (!lock || !link_) return fail(ErrorKind::timeout, "the loop {} does not answer", name_);
    Result<LocalMessage> answer =
        link_->send(request, deadline).and_then([&] { return link_->receive(deadline); });
    if (answer) return described(std::move(answer->body));
    const ErrorKind kind = answer.error().kind;
    // A late answer would be taken for the next one's, so the link is of no more use.
    if (kind == ErrorKind::unavailable || kind == ErrorKind::timeout) {
      link_.reset();
      linked_ = false;
      if (!leaving_)
        note(log::Level::error, "rtc_lost", "does not answer: " + answer.error().message);
    }
    return about(name_, Result<Json>(fail(answer.error())));
  }

  void leave(const std::string& failure) {
    if (leaving_.exchange(true)) return;
    linked_ = false;
    note(failure.empty() ? log::Level::info : log::Level::error, "rtc_ended",
         failure.empty() ? "has ended" : "has failed: " + failure);
  }

  void note(log::Level level, std::string kind, const std::string& what) const {
    context_.note({.level = level,
                   .kind = std::move(kind),
                   .job = job_,
                   .message = printable(fmt::format("the loop {} {:.300}", name_, what))});
  }

 private:
  Json described(Json status) {
    tell_of_changes(status);
    count_frames(status, "frames", counts_.computed);
    count_frames(status, "missed", counts_.missed);
    count_frames(status, "late", counts_.late);
    status.erase("version");
    status.update(
        {{"job", job_}, {"name", name_}, {"node", context_.node}, {"user", user_name(user_)}});
    return status;
  }

  // The first status adds nothing: after a restart of the agent it holds the loop's whole past.
  void count_frames(const Json& status, const char* key, std::atomic<std::uint64_t>& total) {
    constexpr std::uint64_t kMostAtOnce = 100'000'000;
    const Json given = status.value(key, Json());
    if (!given.is_number_unsigned()) return;
    const auto count = given.get<std::uint64_t>();
    std::uint64_t& before = counted_.try_emplace(key, count).first->second;
    if (count > before) total += std::min(count - before, kMostAtOnce);
    before = count;
  }

  void tell_of_changes(const Json& status) {
    const auto text = [&](const char* key) {
      return decode<std::string>(status.value(key, Json())).value_or("");
    };
    const auto number = [&](const char* key) {
      return decode<double>(status.value(key, Json())).value_or(0);
    };
    const bool closed = text("state") == "closed";
    const bool tripped = status.value("tripped", Json()) == true;
    if (closed && !closed_) note(log::Level::info, "rtc_closed", "is closed");
    if (!closed && (closed_ || (tripped && !tripped_))) {
      note(tripped ? log::Level::warning : log::Level::info, "rtc_opened",
           "is open: " + text("reason"));
    }
    closed_ = closed;
    tripped_ = tripped;
    if (const double misses = number("missed") + number("late");
        misses > misses_ && now() >= next_misses_) {
      note(log::Level::warning, "rtc_misses",
           fmt::format("runs at {:.1f} Hz; of {:.0f} frames, {:.0f} were missed and {:.0f} late",
                       number("rate"), number("frames") + number("missed"), number("missed"),
                       number("late")));
      misses_ = misses;
      next_misses_ = now() + kMissesInterval;
    }
  }

  const DomainContext& context_;
  FrameCounts& counts_;
  const JobId job_;
  const uid_t user_;
  const std::string name_;
  std::atomic<bool> linked_ = true;
  std::atomic<bool> leaving_ = false;

  std::timed_mutex mutex_;
  std::optional<LocalConnection> link_;
  std::atomic<bool> closed_ = false;
  std::atomic<bool> tripped_ = false;
  std::map<std::string, std::uint64_t> counted_;
  double misses_ = 0;
  Instant next_misses_;
  PeriodicThread watcher_;
};

class LoopDomain final : public Domain {
 public:
  std::string name() const override { return "rtc"; }

  Result<> start(const DomainContext& host, Handlers& handlers) override {
    context_.emplace(host);
    handlers.local["rtc.attach"] = [this](const Call& call, Fd link) {
      return attach(call, std::move(link));
    };
    handlers.local["rtc.detach"] = [this](const Call& call, Fd) -> Result<LocalMessage> {
      TRY(find(call))->leave(TRY(call.member<std::string>("failure")));
      keeper_.wake();
      return LocalMessage{Json::object()};
    };
    handlers.errands["rtc.ask"] = [this](const Call& call) -> Result<Json> {
      const Json request = TRY(call.member<Json::object_t>("request"));
      return TRY(find(call))->ask(request, call.deadline);
    };
    keeper_.start([this] { return tidy(); });
    return {};
  }

  void measure(Metrics& metrics) override {
    auto& loops =
        metrics.gauge("davit_loops", "Real-time loops; tripped ones opened by themselves");
    const std::scoped_lock lock(mutex_);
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

  Result<LocalMessage> attach(const Call& call, Fd descriptor) {
    const auto id = TRY(call.member<JobId>("job"));
    const auto name = TRY(call.member<std::string>("name"));
    TRY(check_name("loop", name));
    LocalConnection link(std::move(descriptor));
    if (TRY(link.peer_user()) != call.caller.user)
      return fail(ErrorKind::denied, "not your socket");
    const batch::Job job = TRY(context_->batch.job(id, context_->node));
    if (job.user != call.caller.user || !job.on_node || job.state != batch::Job::State::running) {
      return fail(ErrorKind::denied, "job {} is not a running job of yours on this node",
                  number(id));
    }
    const std::scoped_lock lock(mutex_);
    keeper_.wake();
    if (loops_.contains(id))
      return fail(ErrorKind::conflict, "job {} has a loop already", number(id));
    const Loop loop =
        std::make_shared<WatchedLoop>(*context_, id, job.user, name, std::move(link), counts_);
    loops_[id] = loop;
    loop->note(log::Level::info, "rtc_watched", "is being watched");
    return LocalMessage{Json::object()};
  }

  Result<Loop> find(const Call& call) {
    const auto job = TRY(call.member<JobId>("job"));
    const std::scoped_lock lock(mutex_);
    const auto found = loops_.find(job);
    if (found == loops_.end()) return fail(ErrorKind::not_found, "job {} has no loop", number(job));
    if (call.caller.user == found->second->user() || call.require_administrator())
      return found->second;
    return fail(ErrorKind::denied, "the loop of job {} belongs to {}", number(job),
                user_name(found->second->user()));
  }

  Duration tidy() {
    std::vector<Loop> gone;  // They end outside the lock, since each waits for its thread.
    Json entries = Json::array();
    {
      const std::scoped_lock lock(mutex_);
      for (auto at = loops_.begin(); at != loops_.end();) {
        if (at->second->linked()) {
          entries.push_back(at++->second->entry());
        } else {
          gone.push_back(loops_.extract(at++).mapped());
        }
      }
    }
    if (entries != published_) context_->publish({{"loops", published_ = entries}}, {});
    return entries.empty() ? 1h : kWatchInterval;
  }

  std::optional<DomainContext> context_;
  FrameCounts counts_;
  std::mutex mutex_;
  std::map<JobId, Loop> loops_;
  Json published_ = Json::array();
  PeriodicThread keeper_;
};

}  // namespace

std::unique_ptr<Domain> make_rtc_domain() { return std::make_unique<LoopDomain>(); }

}  // namespace davit::agent
