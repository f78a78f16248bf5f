#include "agent/ib_qos/fence_keeper.h"

#include "common/json.h"
#include "common/log.h"

namespace davit::agent {
namespace {

constexpr int kFenceVersion = 1;

}  // namespace

FenceKeeper::FenceKeeper(Path file, RunDir run_dir, SetFences set_fences,
                         std::function<void(Event)> note)
    : file_(std::move(file)),
      run_dir_(std::move(run_dir)),
      set_fences_(std::move(set_fences)),
      note_(std::move(note)) {}

Result<> FenceKeeper::load() {
  const auto stored = read_versioned_as<std::map<std::string, ib::LevelMask>>(file_, kFenceVersion);
  if (!stored && stored.error().kind == ErrorKind::conflict) return fail(stored.error());
  auto masks = stored.value_or(std::map<std::string, ib::LevelMask>());
  levels_.set({masks["enforced"], masks["maybe_closed"]});
  return {};
}

// The switch keeps a fence over this node's reboot.
Result<> FenceKeeper::store(const Levels& levels) {
  if (levels == levels_.get()) return {};
  const Json content{{"version", kFenceVersion},
                     {"enforced", levels.enforced},
                     {"maybe_closed", levels.maybe_closed}};
  TRY(replace_file(file_, to_text(content), 0644, Survives::power_loss));
  levels_.set(levels);
  return {};
}

bool FenceKeeper::follow(const ib::ClassList& list) {
  const MutexLock lock(writing_);
  const Levels old = levels_.get();
  const ib::LevelMask enforced =
      ib::enforced_levels(list.classes) & list.closable.value_or(old.enforced);
  log::if_failed(store({enforced, old.maybe_closed | enforced}));
  return levels_.get() != old;
}

Result<> FenceKeeper::job_starting(JobId job, int sl, bool enforced, Instant deadline) {
  {
    const MutexLock lock(jobs_);
    starting_[job] = {sl, deadline};
  }
  // If the level is enforced from now on, that renewal sees the job.
  if (!enforced && (levels_.get().maybe_closed & ib::level_bit(sl)) == 0) return {};
  TRY(renew(ib::level_bit(sl), deadline));
  return {};
}

bool FenceKeeper::job_ended(JobId job) {
  const MutexLock lock(jobs_);
  starting_.erase(job);
  return any_open_;
}

ib::LevelMask FenceKeeper::levels_in_use() {
  const MutexLock lock(jobs_);
  std::erase_if(starting_, [](const auto& one) { return one.second.until < now(); });
  ib::LevelMask in_use = 0;
  for (const auto& [job, one] : starting_) in_use |= ib::level_bit(one.sl);
  for (const JobId job : run_dir_.jobs()) {
    const auto file = run_dir_.read_job(job);
    if (file && file->service_level) in_use |= ib::level_bit(*file->service_level);
  }
  any_open_ = (in_use & levels_.get().enforced) != 0;
  return in_use;
}

Strings FenceKeeper::repairs_among(const std::vector<ib::FenceChange>& changes) const {
  Strings repairs;
  for (const ib::FenceChange& change : changes) {
    for (const int sl : ib::levels_in(change.closed & left_closed_)) {
      repairs.push_back(fmt::format("SL {} was open at {} without a job, and is closed again", sl,
                                    change.port.text()));
    }
    for (const int sl : ib::levels_in(change.opened & left_open_)) {
      repairs.push_back(fmt::format("SL {} was closed at {} under a job, and is open again", sl,
                                    change.port.text()));
    }
  }
  return repairs;
}

Result<Strings> FenceKeeper::renew(ib::LevelMask also_open, Instant deadline) {
  const MutexLock lock(writing_);
  const Levels levels = levels_.get();
  const ib::LevelMask kept = levels.maybe_closed | also_open;
  const ib::LevelMask closed = kept == 0 ? 0 : levels.enforced & ~(levels_in_use() | also_open);
  const auto changes =
      kept == 0 ? std::vector<ib::FenceChange>() : set_fences_(kept, kept & ~closed, deadline);
  if (!changes && error_.get().empty()) {
    note_({.level = log::Level::warning,
           .kind = "qos_fence_failed",
           .message = "cannot open or close enforced classes: " + changes.error().message});
  }
  error_.set(changes ? "" : changes.error().message);
  Strings repairs = changes ? repairs_among(*changes) : Strings();
  left_open_ = changes ? levels.enforced & ~closed : 0;
  left_closed_ = changes ? closed : 0;
  if (!changes) return fail(changes.error());

  if (!repairs.empty()) note_({.kind = "qos_fence_repaired", .message = join(repairs, "; ")});
  log::if_failed(store({levels.enforced, levels.enforced}));
  return repairs;
}

}  // namespace davit::agent
