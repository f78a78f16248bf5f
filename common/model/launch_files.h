// What the agent leaves under /run for the Slurm plugin, whose hooks must work with the agent down.
#pragma once

#include <optional>

#include "common/clock.h"
#include "common/model/names.h"
#include "common/os/files.h"
#include "common/text.h"

namespace davit {

inline constexpr const char* kDefaultRunDir = "/run/davit";

struct DeviceFile {
  std::string path;
  std::uint32_t major_number = 0;
  std::uint32_t minor_number = 0;
  bool operator==(const DeviceFile&) const = default;
};

struct NodeFile {
  struct Card {
    std::string bdf;
    std::vector<DeviceFile> devices;
    bool operator==(const Card&) const = default;
  };
  std::vector<Card> cards;
  // After this long Slurm kills a prolog and drains the node. Zero if it never does.
  std::int64_t prolog_limit_ms = 0;
  bool operator==(const NodeFile&) const = default;
};

// What one job was given on this node, be it nothing. Until its prolog ends there is no file.
struct JobFile {
  std::string error;  // If not empty, why the job must not run.
  Strings cards;      // PCI addresses.
  FirmwareId firmware;
  std::string image;
  std::optional<int> service_level;
  std::string service_class;
  Strings modules;
  std::string slots;  // MODULE=SLOT,... for each card, with semicolons between cards.
  std::string files;  // The folder with the firmware's other files.
  std::string zone;
};

class RunDir {
 public:
  explicit RunDir(Path path) : path_(std::move(path)) {}

  // For a process in a job: $DAVIT_RUN_DIR, which the plugin sets unless it is the default.
  static RunDir from_environment();

  const Path& path() const { return path_; }
  Path socket() const { return path_ / "agent.sock"; }
  Path steps() const { return path_ / "steps"; }

  // A missing file reads as an empty one.
  Result<NodeFile> read_node() const;
  Result<JobFile> read_job(JobId job) const;
  bool has_job(JobId job) const { return path_exists(job_path(job)); }

  Result<> write_node(const NodeFile& node) const;
  Result<> write_job(JobId job, const JobFile& content) const;
  void remove_job(JobId job) const;

  // How long a prolog or epilog may take: `wish`, or less if Slurm would kill it before then.
  Duration hook_budget(Duration wish) const;

 private:
  Path job_path(JobId job) const;
  Path path_;
};

// The part of Slurm's `limit` that a hook can use and still return in time.
Duration within_limit(Duration wish, Duration limit);

}  // namespace davit
