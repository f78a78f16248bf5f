#pragma once

#include <memory>

#include "common/os/files.h"
#include "common/periodic_thread.h"

namespace davit::manager {

// Keeps a second manager off the store, on this host or another.
//
// A file lock does that where it reaches. On some shared file systems it ends at the host, and on
// NFS a host that hangs loses it. So the store also has a file that names its holder. A manager
// that finds another host there asks by writing its own name, and a holder that lives answers by
// writing its name back. A holder that finds itself replaced exits.
class StoreLock {
 public:
  static Result<std::unique_ptr<StoreLock>> take(const Path& store);
  StoreLock(Path file, Fd lock);

 private:
  Result<> write(std::string_view verb) const;
  Result<> ask() const;
  void defend() const;

  const Path file_;
  const Fd lock_;
  const std::string host_;
  const std::string pid_;
  PeriodicThread thread_;
};

}  // namespace davit::manager
