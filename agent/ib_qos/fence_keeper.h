// Keeps each enforced service level closed at this node's switch ports, except while a job of its
// class is between its prolog and its epilog here.
#pragma once

#include "common/model/event.h"
#include "common/model/launch_files.h"
#include "common/mutex.h"
#include "common/periodic_thread.h"
#include "ib_qos/calls.h"

namespace davit::agent {

// Who runs is taken from the jobs' files, which the plugin keeps right with the agent down. So
// nothing about jobs is stored. Thread-safe.
class FenceKeeper {
 public:
  // Opens the levels in `open`, and closes the rest of `enforced`.
  using SetFences = std::function<Result<std::vector<ib::FenceChange>>(
      ib::LevelMask enforced, ib::LevelMask open, Instant deadline)>;

  FenceKeeper(Path file, RunDir run_dir, SetFences set_fences, std::function<void(Event)> note);

  Result<> load();
  // Returns whether the ports need to be renewed. No level begins to be closed until the manager
  // has seen that only jobs use it.
  bool follow(const ib::ClassList& list);

  // For every job with a class. Returns once its level is open.
  Result<> job_starting(JobId job, int sl, bool enforced, Instant deadline);
  // Does not wait. Returns whether the ports need to be renewed.
  bool job_ended(JobId job);

  // Reads the fences and writes what differs. Returns what somebody else had changed.
  Result<Strings> renew(Instant deadline) { return renew(0, deadline); }
  // Of the last renewal. Empty if it succeeded.
  std::string error() const { return error_.get(); }

 private:
  struct Levels {
    ib::LevelMask enforced = 0;
    // Stored before a level is first closed, and until it is open again after its enforcement.
    ib::LevelMask maybe_closed = 0;
    bool operator==(const Levels&) const = default;
  };
  struct Starting {
    int sl = 0;
    Instant until;  // By then it has a file.
  };

  Result<Strings> renew(ib::LevelMask also_open, Instant deadline);
  Result<> store(const Levels& levels) DAVIT_REQUIRES(writing_);
  ib::LevelMask levels_in_use();
  Strings repairs_among(const std::vector<ib::FenceChange>& changes) const DAVIT_REQUIRES(writing_);

  const Path file_;
  const RunDir run_dir_;
  const SetFences set_fences_;
  const std::function<void(Event)> note_;

  Mutex writing_;
  Shared<Levels> levels_;  // Changed only under `writing_`.
  // As the last renewal left them.
  ib::LevelMask left_open_ DAVIT_GUARDED_BY(writing_) = 0;
  ib::LevelMask left_closed_ DAVIT_GUARDED_BY(writing_) = 0;
  Shared<std::string> error_;

  Mutex jobs_;
  std::map<JobId, Starting> starting_ DAVIT_GUARDED_BY(jobs_);
  bool any_open_ DAVIT_GUARDED_BY(jobs_) = true;
};

}  // namespace davit::agent
