#pragma once

#include <list>
#include <set>

#include "agent/ckpt/scavenge_notes.h"
#include "agent/domain.h"
#include "common/mutex.h"
#include "common/periodic_thread.h"

namespace davit::agent::checkpoints {

struct Settings {
  std::string address;
  Duration scavenge_timeout = 1h;
};

// What is stored of one run of a job on this node.
struct RunRecord {
  std::uint32_t job = 0;
  std::uint32_t run = 0;
  Account account;
  std::set<std::string> caches;  // On the user's word, so only ever opened as the user.
  std::int64_t move_until_ms = 0;
  std::set<std::string> folders;  // Those of `davit ckpt run`, percent-encoded. The same holds.

  static Result<RunRecord> read(const Path& file);
  Result<> write(const Path& file) const;
};

// The runs on this node that use the checkpoint library or `davit ckpt run`. Thread-safe.
class JobRuns {
 public:
  JobRuns(DomainContext context, const Shared<Settings>& settings)
      : context_(std::move(context)), settings_(settings) {}
  // Takes up the runs that were stored.
  void start();

  // These four are for the job's own user.
  Result<Fd> start_worker(JobId job, uid_t user, const Strings& caches, mode_t umask);
  Result<local::JobNews> news(JobId job, uid_t user);
  Result<local::ProgramNews> watch_program(const local::WatchProgramRequest& request, uid_t user);
  Result<> requeue(JobId job, uid_t user, local::RequeueCause cause);

  // False if that run takes no checkpoints here.
  Result<bool> ask_to_move(JobId job, std::uint32_t run, WallTime until);
  // Empty unless it has refused.
  std::string move_obstacle(JobId job);
  void job_ended(JobId job);
  void measure(Metrics& metrics);

 private:
  struct Run {
    RunRecord record;
    batch::Job job;
    Instant asked;  // When the batch system was last asked about it. Zero until it has answered.
    std::optional<Instant> ended;
    std::list<WorkerProcess> workers;
    std::optional<WorkerProcess> scavenger;
    std::vector<Path> notes;  // If it is known only from these, they stand in for its file.
    std::string obstacle;
    bool over_for_good = false;  // It has ended, and was not requeued.
  };

  // Asks the batch system, unless that was done within `freshness`. It lets go of the lock
  // meanwhile.
  Result<Run*> find_or_add(JobId job, uid_t user, Duration freshness) DAVIT_REQUIRES(mutex_);
  Run* find_live(JobId job) DAVIT_REQUIRES(mutex_);
  Path file_of(const RunRecord& record) const;
  void find_missed_ends();
  // Finds out which of the ended runs will come back to their folders.
  void find_requeues();
  // Has the caches scavenged that jobs which are over have left notes about.
  void scavenge_noted();
  // Returns whether nothing is left to do for it.
  bool reap(Run& run) DAVIT_REQUIRES(mutex_);
  void report(const Run& run, log::Level level, const std::string& message) const;

  DomainContext context_;
  const Shared<Settings>& settings_;
  Mutex mutex_;
  std::list<Run> runs_ DAVIT_GUARDED_BY(mutex_);
  std::uint64_t failed_workers_ DAVIT_GUARDED_BY(mutex_) = 0;
  std::uint64_t scavenges_ DAVIT_GUARDED_BY(mutex_) = 0;
  std::uint64_t failed_scavenges_ DAVIT_GUARDED_BY(mutex_) = 0;
  PeriodicThread reaper_;
  PeriodicThread auditor_;
};

}  // namespace davit::agent::checkpoints
