#pragma once

#include <functional>
#include <vector>

#include "common/mutex.h"
#include "daemon/store/database.h"

namespace davit::manager {

// Lets writers share a wait for the disk: all that arrive during one commit go into the next.
// Thread-safe.
class GroupCommit {
 public:
  using Work = std::function<Result<>(Sql&)>;
  explicit GroupCommit(Database& database) : database_(database) {}

  // As `Database::transact`, but `work` may run on another caller's thread. If it fails, only its
  // own writes are undone.
  Result<> transact(const Work& work);

 private:
  struct Writer {
    const Work& work;
    Result<> outcome;
    bool done = false;
  };
  void commit(const std::vector<Writer*>& group);

  Database& database_;
  Mutex mutex_;
  Condition committed_;
  std::vector<Writer*> waiting_ DAVIT_GUARDED_BY(mutex_);
  bool committing_ DAVIT_GUARDED_BY(mutex_) = false;
};

}  // namespace davit::manager
