// Between the library and its node's worker: frames over a stream socket.
//
//   worker: Greeting   library: WorkerSetup   worker: Report
//   then, any number of times:  library: Task   worker: Report
#pragma once

#include "ckpt/engine/engine.h"

namespace davit::ckpt {

// Where the other workers can reach this one.
struct Greeting {
  static constexpr std::string_view kTag = "DVTCKWGR";
  std::string host;
  int port = 0;
  static auto fields(auto& self) { return std::tie(self.host, self.port); }
};

struct WorkerSetup {
  static constexpr std::string_view kTag = "DVTCKWBR";
  int self = 0;
  std::vector<Greeting> workers;
  std::string key;  // Only this run's ranks and workers know it.
  EngineConfig config;
  Strings identities;  // Of the caches, as the rank sees them.
  static auto fields(auto& me) {
    return std::tie(me.self, me.workers, me.key, me.config, me.identities);
  }
};

// How many flushes may be unfinished when a task is reported. They keep their room in the cache.
inline constexpr int kFlushBacklog = 2;

// The report comes once the dataset is protected, while flushes go on. A task with nothing to
// protect waits for all that went before.
struct Task {
  static constexpr std::string_view kTag = "DVTCKWTA";
  Cached cached;
  bool protect = false;
  bool flush = false;
  std::vector<Cached> replaced;
  static auto fields(auto& self) {
    return std::tie(self.cached, self.protect, self.flush, self.replaced);
  }
};

struct Report {
  static constexpr std::string_view kTag = "DVTCKWRE";
  std::string error;
  bool broken = false;  // The worker can do no more.
  std::int64_t finished_ms = 0;
  Strings warnings;  // About earlier flushes.
  static auto fields(auto& self) {
    return std::tie(self.error, self.broken, self.finished_ms, self.warnings);
  }
};

// In the error of a worker that does not see the job's cache.
inline constexpr std::string_view kPrivateCache = "is private to the job";

// Both block, and fail with `unavailable` once the peer is gone.
Result<> send_frame(const Fd& socket, std::string_view bytes);
Result<std::string> receive_frame(const Fd& socket);

template <class T>
Result<T> receive_as(const Fd& socket) {
  return from_bytes<T>(TRY(receive_frame(socket)));
}

// Differs if two processes have different file systems mounted at one path.
std::string folder_identity(const Path& folder);

}  // namespace davit::ckpt
