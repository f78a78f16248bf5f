#include "agent/ckpt/job_runs.h"

#include <sys/socket.h>

#include <array>

#include "ckpt/worker/scavenge_note.h"
#include "common/os/accounts.h"
#include "common/os/layout.h"

namespace davit::agent::checkpoints {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Account, user, groups, umask)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(RunRecord, job, run, account, caches, move_until_ms,
                                                folders)

namespace {

constexpr int kRunRecordVersion = 1;
// Workers run outside the job's limits, so their number has one of its own.
constexpr std::size_t kMostWorkers = 64;
constexpr std::size_t kMostCacheBytes = 256 << 10;
constexpr std::size_t kMostFolders = 16;
constexpr std::size_t kMostFolderBytes = 16 << 10;

bool runs_here(const batch::Job& job) {
  return job.state == batch::Job::State::running && job.on_node;
}

}  // namespace

Result<RunRecord> RunRecord::read(const Path& file) {
  return read_versioned_as<RunRecord>(file, kRunRecordVersion);
}

Result<> RunRecord::write(const Path& file) const {
  return write_versioned(file, kRunRecordVersion, *this, 0600);
}

void JobRuns::start() {
  StagedFile::sweep(context_.state_dir);
  for (const Path& file : expand_glob(context_.state_dir / "*.json")) {
    auto record = RunRecord::read(file);
    const MutexLock lock(mutex_);
    if (record) runs_.push_back({std::move(*record)});
    if (!record) log::warning("{}", record.error().message);
  }
  // Anybody may leave a note, and nobody may list or remove those of others.
  if (const auto made = make_folder(ckpt::notes_folder(context_.run_dir), 01733); !made) {
    log::warning("{}", made.error().message);
  }
  reaper_.start([this] {
    const MutexLock lock(mutex_);
    runs_.remove_if([this](Run& run) DAVIT_REQUIRES(mutex_) { return reap(run); });
    return runs_.empty() ? Duration(1h) : 500ms;
  });
  auditor_.start([this] {
    find_missed_ends();
    find_requeues();
    scavenge_noted();
    return jittered(1min);
  });
}

Path JobRuns::file_of(const RunRecord& record) const {
  return context_.state_dir / fmt::format("{}.{}.json", record.job, record.run);
}

JobRuns::Run* JobRuns::find_live(JobId job) {
  const auto found = std::ranges::find_if(
      runs_, [&](const Run& run) { return run.record.job == number(job) && !run.ended; });
  return found == runs_.end() ? nullptr : &*found;
}

Result<JobRuns::Run*> JobRuns::find_or_add(JobId job, uid_t user, Duration freshness) {
  const auto is_known = [&](const Run* run) {
    return run != nullptr && run->record.account.user == user && run->asked != Instant();
  };

  if (Run* run = find_live(job); is_known(run)) {
    if (now() - run->asked < freshness) return run;
    run->asked = now();
  }
  mutex_.unlock();
  const auto found = context_.batch.job(job, context_.node);
  const auto groups = found ? groups_in_job(user, found->group) : std::vector<gid_t>();
  mutex_.lock();
  Run* run = find_live(job);  // A run that is known goes on while the controller is down.
  if (!found && found.error().kind == ErrorKind::unavailable && is_known(run)) return run;
  if (!found) return fail(found.error());
  if (found->user != user || !runs_here(*found)) {
    return fail(ErrorKind::denied, "job {} is not a job of yours that runs on {}", number(job),
                context_.node);
  }
  if (run != nullptr && run->record.run != found->run) std::exchange(run, nullptr)->ended = now();
  if (run == nullptr) run = &runs_.emplace_back(Run{{number(job), found->run, {user, groups}}});
  run->job = *found;
  run->asked = now();
  reaper_.wake();
  return run;
}

Result<Fd> JobRuns::start_worker(JobId job, uid_t user, const Strings& caches, mode_t umask) {
  const MutexLock lock(mutex_);
  Run& run = *TRY(find_or_add(job, user, 0ms));
  RunRecord record = run.record;
  record.account.umask = umask & 0777;
  record.caches.insert(caches.begin(), caches.end());
  if (run.workers.size() >= kMostWorkers ||
      join({record.caches.begin(), record.caches.end()}, " ").size() > kMostCacheBytes) {
    return fail(ErrorKind::denied, "job {} has too many workers or caches", number(job));
  }
  TRY(record.write(file_of(record)));
  run.record = std::move(record);

  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return fail_errno("cannot start a worker");
  }
  Fd library_end(ends[0]);
  const std::string address = settings_.get().address;
  run.workers.push_back(TRY(WorkerProcess::start(
      run.record.account, {"serve", address.empty() ? short_host_name() : address}, Fd(ends[1]))));
  return library_end;
}

Result<local::JobNews> JobRuns::news(JobId job, uid_t user) {
  const MutexLock lock(mutex_);
  // The time limit can be changed, but seldom is.
  const Run& run = *TRY(find_or_add(job, user, 30s));
  return local::JobNews{unix_ms(run.job.ends_at), unix_ms(wall_now()) < run.record.move_until_ms};
}

Result<local::ProgramNews> JobRuns::watch_program(const local::WatchProgramRequest& request,
                                                  uid_t user) {
  const MutexLock lock(mutex_);
  // Slurm tells a batch script nothing of a preemption until its grace time is over.
  Run& run = *TRY(find_or_add(request.job, user, request.at_once ? 0s : 10s));
  RunRecord record = run.record;
  const bool is_new = record.folders.size() < kMostFolders &&
                      request.folder.size() < kMostFolderBytes &&
                      record.folders.insert(request.folder).second;
  const bool refuses = !request.obstacle.empty() && std::exchange(record.move_until_ms, 0) != 0;
  if (is_new || refuses) log::if_failed(record.write(file_of(record)));
  run.record = std::move(record);
  if (refuses) {
    run.obstacle = printable(request.obstacle.substr(0, 500));
    report(run, log::Level::warning, "cannot move: " + run.obstacle);
  }
  return local::ProgramNews{unix_ms(run.job.started_at), unix_ms(run.job.ends_at),
                            run.record.move_until_ms,    run.job.preempted,
                            run.job.requeueable,         percent_encoded(run.job.output)};
}

Result<> JobRuns::requeue(JobId job, uid_t user, local::RequeueCause cause) {
  using enum local::RequeueCause;
  MutexLock lock(mutex_);
  Run* run = TRY(find_or_add(job, user, 0ms));
  // The agent is root, whom Slurm would not refuse.
  if (!run->job.requeueable) return fail(ErrorKind::denied, "the job may not be requeued");
  if (cause == drain && unix_ms(wall_now()) >= run->record.move_until_ms) {
    return fail(ErrorKind::timeout, "the migration's deadline has passed");
  }
  // The job stands still until it is ended, which must not depend on the rest of the deadline.
  run->record.move_until_ms = std::max(run->record.move_until_ms, unix_ms(wall_now() + 5min));
  report(*run, log::Level::info,
         fmt::format("has checkpointed{}, and is requeued",
                     cause == time_limit   ? " before its time limit"
                     : cause == preemption ? " for a preemption"
                                           : ""));
  lock.unlock();
  Result<> requeued = context_.batch.requeue(job);
  lock.lock();
  if (run = find_live(job); !requeued && run != nullptr) run->record.move_until_ms = 0;
  return requeued;
}

Result<bool> JobRuns::ask_to_move(JobId job, std::uint32_t run_number, WallTime until) {
  const MutexLock lock(mutex_);
  Run* run = find_live(job);
  if (run == nullptr || run->record.run != run_number) return false;
  run->record.move_until_ms = unix_ms(until);
  run->obstacle.clear();
  TRY(run->record.write(file_of(run->record)));
  return true;
}

std::string JobRuns::move_obstacle(JobId job) {
  const MutexLock lock(mutex_);
  const Run* run = find_live(job);
  return run != nullptr ? run->obstacle : "";
}

void JobRuns::job_ended(JobId job) {
  if (!list_folder(ckpt::notes_folder(context_.run_dir)).empty()) auditor_.wake();
  const MutexLock lock(mutex_);
  Run* run = find_live(job);
  if (run == nullptr) return;
  run->ended = now();
  reaper_.wake();
  if (!run->record.folders.empty()) auditor_.wake();
}

void JobRuns::measure(Metrics& metrics) {
  const MutexLock lock(mutex_);
  metrics.gauge("davit_checkpoint_jobs", "Jobs that take checkpoints, or are being scavenged")
      .add_count(runs_.size());
  metrics.counter("davit_checkpoint_worker_failures_total", "Workers that ended with an error")
      .add_count(failed_workers_);
  auto& scavenges = metrics.counter("davit_checkpoint_scavenges_total", "Of ended jobs' caches");
  scavenges.add_count(scavenges_, {{"outcome", "done"}});
  scavenges.add_count(failed_scavenges_, {{"outcome", "failed"}});
}

void JobRuns::find_missed_ends() {
  std::vector<std::pair<JobId, std::uint32_t>> live;
  {
    const MutexLock lock(mutex_);
    for (const Run& run : runs_) {
      if (!run.ended) live.emplace_back(JobId{run.record.job}, run.record.run);
    }
  }
  for (const auto& [job, run_number] : live) {
    const auto found = context_.batch.job(job, context_.node);
    const bool over = found ? !runs_here(*found) || found->run != run_number
                            : found.error().kind == ErrorKind::not_found;
    const MutexLock lock(mutex_);
    if (Run* run = find_live(job); over && run != nullptr && run->record.run == run_number) {
      run->ended = now();
      reaper_.wake();
    }
  }
}

void JobRuns::find_requeues() {
  const auto is_undecided = [](const Run& run) {
    return run.ended && !run.record.folders.empty() && !run.over_for_good;
  };
  MutexLock lock(mutex_);
  // The reaper leaves such a run in the list.
  for (auto run = std::ranges::find_if(runs_, is_undecided); run != runs_.end();
       run = std::ranges::find_if(runs_, is_undecided)) {
    const JobId job{run->record.job};
    lock.unlock();
    const auto found = context_.batch.job(job, context_.node);
    lock.lock();
    if (!found && found.error().kind != ErrorKind::not_found) return;
    run->over_for_good =
        !found || (found->run == run->record.run && found->state_name != "PENDING" &&
                   found->state != batch::Job::State::running);
    if (!run->over_for_good) run->record.folders.clear();
    reaper_.wake();
  }
}

void JobRuns::scavenge_noted() {
  // One scavenger at a time for each user, since notes cost nothing to make.
  const auto is_served = [this](uid_t user) {
    const MutexLock lock(mutex_);
    return std::ranges::any_of(runs_, [&](const Run& run) {
      return !run.notes.empty() && run.record.account.user == user;
    });
  };
  for (ScavengeNotes& notes : read_notes(ckpt::notes_folder(context_.run_dir))) {
    Account& account = notes.account;
    if (is_served(account.user)) continue;
    const auto found = context_.batch.job(JobId{notes.job}, context_.node);
    if (!found && found.error().kind != ErrorKind::not_found) return;
    if (found && found->user != account.user) {
      std::ranges::for_each(notes.files, remove_file);
      continue;
    }
    if (found && runs_here(*found)) continue;
    account.groups = groups_in_job(account.user, account.groups[0]);
    const MutexLock lock(mutex_);
    runs_.push_back({.record = {notes.job, 0, account, {notes.caches.begin(), notes.caches.end()}},
                     .ended = now(),
                     .notes = std::move(notes.files)});
    reaper_.wake();
  }
}

bool JobRuns::reap(Run& run) {
  run.workers.remove_if([&](const WorkerProcess& worker) DAVIT_REQUIRES(mutex_) {
    const auto exit = worker.poll();
    if (exit && !exit->success) {
      ++failed_workers_;
      log::info("job {}: a worker ended: {}", run.record.job, exit->output);
    }
    return exit.has_value();
  });
  if (!run.ended) return false;

  if (!run.record.caches.empty()) {
    // The file keeps them until the end, in case the agent dies first.
    Strings arguments{"scavenge"};
    std::ranges::copy(std::exchange(run.record.caches, {}), std::back_inserter(arguments));
    auto started = WorkerProcess::start(run.record.account, arguments, Fd());
    if (started) run.scavenger = std::move(*started);
    if (!started) {
      ++failed_scavenges_;
      report(run, log::Level::warning, "keeps its caches: " + started.error().message);
    }
  }
  if (run.over_for_good && !run.record.folders.empty()) {
    Strings arguments{"forget"};
    std::ranges::transform(std::exchange(run.record.folders, {}), std::back_inserter(arguments),
                           percent_decoded);
    auto started = WorkerProcess::start(run.record.account, arguments, Fd());
    if (started) run.workers.push_back(std::move(*started));
  }
  if (const auto exit = run.scavenger ? run.scavenger->poll() : std::nullopt) {
    run.scavenger.reset();
    ++(exit->success ? scavenges_ : failed_scavenges_);
    if (!exit->success) report(run, log::Level::warning, "keeps its caches: " + exit->output);
    if (exit->success && !exit->output.empty()) report(run, log::Level::info, exit->output);
  }
  if (now() - *run.ended > settings_.get().scavenge_timeout) {
    for (const WorkerProcess& worker : run.workers) worker.kill();
    if (run.scavenger) run.scavenger->kill();
  }
  if (run.scavenger || !run.workers.empty() || !run.record.folders.empty()) return false;
  if (run.notes.empty()) {
    remove_file(file_of(run.record));
  } else {
    std::ranges::for_each(run.notes, remove_file);
    auditor_.wake();
  }
  return true;
}

void JobRuns::report(const Run& run, log::Level level, const std::string& message) const {
  context_.note({.level = level,
                 .kind = "checkpoint",
                 .node = context_.node,
                 .job = JobId{run.record.job},
                 .message = fmt::format("job {} {}", run.record.job, message)});
}

}  // namespace davit::agent::checkpoints
