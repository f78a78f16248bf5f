#pragma once

#include "agent/fpga/images/catalog.h"

namespace davit::agent {

// Stands in for the manager's catalog on a host that has none. Thread-safe.
class FirmwareFolder {
 public:
  FirmwareFolder(Path folder, Catalog& catalog) : folder_(std::move(folder)), catalog_(catalog) {}

  // After a failure the catalog stays as it was.
  Result<> read();
  Result<> fetch(const std::string& digest, StagedFile& into, Instant deadline) const;

 private:
  const Path folder_;
  Catalog& catalog_;
  Shared<std::map<std::string, Path>> sources_;
};

}  // namespace davit::agent
