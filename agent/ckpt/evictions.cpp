#include "agent/ckpt/evictions.h"

namespace davit::agent::checkpoints {
namespace {

constexpr int kEvictionVersion = 1;

struct Eviction {
  JobId job{};
  std::uint32_t run = 0;
  std::int64_t requeue_at_ms = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Eviction, job, run, requeue_at_ms)

}  // namespace

Result<> Evictions::start() {
  TRY(make_folder(folder(), 0700));
  StagedFile::sweep(folder());
  thread_.start([this] { return requeue_due(); });
  return {};
}

Result<std::string> Evictions::signal_of(JobId job) const {
  const std::string given = TRY(context_.run_dir.read_job(job)).signal;
  return given.empty() ? batch::signal_in_script(TRY(context_.batch.script(job))) : given;
}

Result<std::string> Evictions::evict(JobId job, std::uint32_t run, const std::string& usual_signal,
                                     std::optional<WallTime> requeue_at) {
  const auto signal = batch::JobSignal::parse(TRY(signal_of(job))).or_else([&](const Error&) {
    return batch::JobSignal::parse(usual_signal);
  });
  if (signal) {
    TRY(context_.batch.signal(job, *signal));
    report(job, "was sent " + signal->name());
  }
  if (requeue_at) {
    TRY(write_versioned(folder() / fmt::format("{}.json", number(job)), kEvictionVersion,
                        Eviction{job, run, unix_ms(*requeue_at)}, 0600));
    thread_.wake();
  }
  return signal ? signal->name() : "";
}

Duration Evictions::requeue_due() const {
  Duration pause = 1h;
  for (const Path& file : expand_glob(folder() / "*.json")) {
    const auto eviction = read_versioned_as<Eviction>(file, kEvictionVersion);
    if (!eviction) continue;
    if (const Duration left = from_unix_ms(eviction->requeue_at_ms) - wall_now(); left > 0ms) {
      pause = std::min(pause, left);
      continue;
    }
    const auto requeue = [&]() -> Result<> {
      const batch::Job job = TRY(context_.batch.job(eviction->job, context_.node));
      if (job.run != eviction->run || job.state != batch::Job::State::running) return {};
      // An administrator who has resumed its nodes no longer wants it gone.
      bool is_drained = false;
      for (const std::string& node : job.nodes)
        is_drained |= TRY(context_.batch.node(node)).drained;
      if (!is_drained) return {};
      TRY(context_.batch.requeue(job.id));
      report(job.id, "is requeued, since its grace time is over");
      return {};
    };
    const Result<> done = requeue();
    if (!done && done.error().kind == ErrorKind::unavailable) {
      pause = std::min<Duration>(pause, 5s);
      continue;
    }
    if (!done && done.error().kind != ErrorKind::not_found)
      log::warning("{}", done.error().message);
    remove_file(file);
  }
  return pause;
}

void Evictions::report(JobId job, const std::string& message) const {
  context_.note({.kind = "eviction",
                 .node = context_.node,
                 .job = job,
                 .message = fmt::format("job {} {}", number(job), message)});
}

}  // namespace davit::agent::checkpoints
