#pragma once

#include <functional>
#include <map>
#include <span>

#include "common/mutex.h"
#include "common/sha256.h"
#include "daemon/nodes/model.h"
#include "daemon/store/database.h"

namespace davit::manager {

// An image on its way in. It is hashed and written as it arrives.
class Upload {
 public:
  explicit Upload(StagedFile file) : file_(std::move(file)) {}
  Result<> append(std::string_view bytes);

 private:
  friend class Catalog;
  StagedFile file_;
  Sha256 hash_;
  std::uint64_t size_ = 0;
};

using RemovedVersions = std::vector<std::pair<FirmwareId, std::string>>;

// The firmwares, in the database, and their images, in files named by digest. Thread-safe.
class Catalog {
 public:
  struct Addition {
    FirmwareId id;
    Strings digests;
    std::string description;
    std::string actor;
    Contents contents;
    std::optional<Limits> limits;  // Without them, they stay as they are.
    std::string platform;          // For images that name none.
    bool staged = false;
    bool synced = false;  // It may narrow the limits only, and makes no known version current.
    std::optional<bool> stateless;  // Without it, that stays as it is.
  };
  struct Added {
    Firmware firmware;
    bool changed = false;
  };

  Catalog(Database& database, Path folder);

  Result<Upload> begin_upload() const;
  // Keeps it if it has this digest and, unless it is `plain`, is a sound image.
  Result<Image> finish_upload(Upload upload, const std::string& digest, bool plain = false);
  Result<Fd> open_image(const std::string& digest) const;
  // All that the firmwares need, by digest. Those stay the same from before `meanwhile` runs.
  Result<std::map<std::string, Fd>> open_all(const std::function<Result<>()>& meanwhile = {});

  // By name, and then oldest first.
  Result<std::vector<Firmware>> list() const;
  // Also of names that have no version now.
  Result<std::map<std::string, Limits>> limits() const;
  // The versions that are gone, each with its `bits_of`, which are empty if they are unknown.
  Result<RemovedVersions> removed() const;
  // A version can gain images for further platforms, but an image never changes, not even through
  // a removal.
  Result<Added> add(const Addition& addition);
  // For all its versions.
  Result<> limit(const std::string& name, const Limits& limits, const std::string& actor);
  // The versions that have been current since this one last was become staged.
  Result<> promote(const FirmwareId& id, const std::string& actor);
  // If it was current, the one that was so before takes over, as after a removal.
  Result<> retire(const FirmwareId& id, const std::string& actor);
  Result<> remove(const FirmwareId& id, const std::string& actor);

  // Whether the file is known to be damaged or missing. Setting it returns whether that is news.
  bool is_lost(const std::string& digest) const;
  bool set_lost(const std::string& digest, bool lost);
  // Whatever the format.
  Path path_of(const std::string& digest) const { return folder_ / (digest + ".xclbin"); }

  // Deletes the uploads that no firmware has taken up for a day.
  Result<> collect_garbage();

 private:
  Result<Image> describe(const std::string& digest, const std::string& platform) const;

  Database& database_;
  const Path folder_;
  Mutex files_;  // Keeps a file from being deleted while a firmware takes it up.
  mutable Mutex losses_;
  std::set<std::string> lost_ DAVIT_GUARDED_BY(losses_);
};

}  // namespace davit::manager
