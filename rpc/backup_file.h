// The file that the manager streams to `davit backup`. docs/formats.md has its layout.
#pragma once

#include <functional>

#include "common/clock.h"
#include "common/sha256.h"

namespace davit::rpc {

inline constexpr std::string_view kDatabaseMember = "davit.db";
std::string image_member(const std::string& digest);

class BackupWriter {
 public:
  using Sink = std::function<Result<>(std::string_view bytes)>;
  explicit BackupWriter(Sink sink) : sink_(std::move(sink)) {}

  // First.
  Result<> add_database(std::string_view bytes, WallTime made);
  Result<> add_image(const std::string& digest, const Fd& file);
  Result<> finish();

 private:
  Result<> put(std::string_view bytes);
  Sink sink_;
  Sha256 hash_;
};

struct BackupSummary {
  WallTime made;
  std::uint64_t size = 0;
  std::size_t images = 0;
};

// Checks the whole file, and that its database is sound and has all its images. With a `folder`,
// which must have a subfolder "images", also unpacks it there; after a failure nothing in that
// folder can be trusted. Without one, it must be a regular file.
Result<BackupSummary> read_backup(const Path& file, const Path& folder = {});

}  // namespace davit::rpc
