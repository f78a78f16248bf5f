#pragma once

#include "common/metrics.h"
#include "common/mutex.h"
#include "common/periodic_thread.h"
#include "rpc/settings.h"

namespace davit::rpc {

// A daemon's credentials, following its files. Files that would not do at the start change
// nothing, and are logged once. Thread-safe.
class CredentialWatch {
 public:
  using Listener = std::function<void(const Credentials&)>;

  CredentialWatch(TlsFiles files, Credentials loaded, Listener on_change = {});

  // It polls, since inotify sees nothing of what another host does to a shared folder.
  void start(Duration interval);
  Credentials current() const { return current_.get(); }
  // Reads the files now. Returns whether what they hold is in force.
  bool look();
  void measure(Metrics& metrics) const;

 private:
  Result<> take_up();

  const TlsFiles files_;
  const Listener on_change_;
  Shared<Credentials> current_;
  Mutex looking_;
  std::string complaint_ DAVIT_GUARDED_BY(looking_);
  PeriodicThread thread_;
};

}  // namespace davit::rpc
