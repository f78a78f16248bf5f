#pragma once

#include <memory>

#include "ckpt/store/prefix.h"
#include "common/periodic_thread.h"

namespace davit::ckpt {

// Keeps a second run out of a prefix. A parallel file system may have no locks, or keep those of a
// dead node, so this is a file that its holder rewrites for as long as it lives.
class RunLock {
 public:
  // Fails if a live run is in the way, which takes up to two seconds to tell. Tasks of an array are
  // not in each other's way. Null if the prefix cannot be written.
  static Result<std::unique_ptr<RunLock>> take(const Prefix& prefix, const std::string& host,
                                               const std::string& job);

  struct Holder {
    static constexpr std::string_view kTag = "DVTCKRUN";
    std::int64_t beat_ms = 0;
    std::string host;
    std::string job;
    std::string pid_namespace;
    int pid = 0;

    static auto fields(auto& self) {
      return std::tie(self.beat_ms, self.host, self.job, self.pid_namespace, self.pid);
    }
  };
  RunLock(Path path, Fd file, Holder holder);
  RunLock(const RunLock&) = delete;
  ~RunLock();

 private:
  void beat();

  Path path_;
  Fd file_;
  Holder holder_;
  PeriodicThread heartbeat_;
};

}  // namespace davit::ckpt
