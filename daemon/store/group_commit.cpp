#include "daemon/store/group_commit.h"

#include <sqlite3.h>

namespace davit::manager {
namespace {

Result<> run_apart(Sql& sql, const GroupCommit::Work& work) {
  sql.run("SAVEPOINT writer");
  Result<> outcome;
  try {
    outcome = work(sql);
  } catch (const SQLite::Exception& error) {
    // Anything but the writer's own bad data, such as a full disk, ends the whole transaction.
    if (error.getErrorCode() != SQLITE_CONSTRAINT) throw;
    outcome = fail(ErrorKind::invalid, "{}", error.what());
  }
  if (!outcome) sql.run("ROLLBACK TO writer");
  sql.run("RELEASE writer");
  return outcome;
}

}  // namespace

Result<> GroupCommit::transact(const Work& work) {
  Writer writer{work};
  MutexLock lock(mutex_);
  waiting_.push_back(&writer);
  committed_.wait(lock, [&]() DAVIT_REQUIRES(mutex_) { return writer.done || !committing_; });
  if (writer.done) return writer.outcome;

  committing_ = true;
  const std::vector<Writer*> group = std::exchange(waiting_, {});
  lock.unlock();
  commit(group);
  lock.lock();
  for (Writer* member : group) member->done = true;
  committing_ = false;
  committed_.notify_all();
  return writer.outcome;
}

void GroupCommit::commit(const std::vector<Writer*>& group) {
  const Result<> stored = database_.transact([&](Sql& sql) {
    for (Writer* member : group) member->outcome = run_apart(sql, member->work);
    return Result<>();
  });
  if (stored) return;
  for (Writer* member : group) member->outcome = stored;
}

}  // namespace davit::manager
