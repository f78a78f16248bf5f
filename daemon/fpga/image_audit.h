#pragma once

#include "common/periodic_thread.h"
#include "daemon/fpga/catalog.h"
#include "daemon/nodes/node_registry.h"
#include "daemon/settings.h"

namespace davit::manager {

// Finds the catalog's files that are damaged or missing. Directives list those, so that an agent
// which has a copy returns it, and the others stop offering the firmware. Thread-safe.
class ImageAudit {
 public:
  ImageAudit(Database& database, Catalog& catalog, NodeRegistry& registry, const Clock& clock)
      : database_(database), catalog_(catalog), registry_(registry), clock_(clock) {}

  // Repeats `step`, which reads the files that have changed or were last read a day ago.
  void start(const Shared<Settings>& settings);
  Result<> step();
  // Reads this one now.
  void verify(const std::string& digest);

  // Passes the file to `sink` in pieces. Fails with `unavailable` if it is lost.
  using Sink = std::function<Result<>(std::string_view)>;
  Result<> send(const std::string& digest, const Sink& sink);
  // Takes a lost file from one caller at a time. `source` passes it to the sink that it is given.
  Result<> take_back(const std::string& digest, const std::function<Result<>(const Sink&)>& source);

 private:
  struct Reading {
    std::string stamp;  // Changes with the file.
    Instant expires;
  };

  Database& database_;
  Catalog& catalog_;
  NodeRegistry& registry_;
  const Clock& clock_;

  Mutex mutex_;
  std::map<std::string, Reading> readings_ DAVIT_GUARDED_BY(mutex_);
  std::set<std::string> returning_ DAVIT_GUARDED_BY(mutex_);
  log::Outage outage_{"checking the images"};
  PeriodicThread thread_;
};

}  // namespace davit::manager
