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

// What one card of a job holds.
struct CardImage {
  FirmwareId firmware;
  std::string image;
  std::string files;
  bool operator==(const CardImage&) const = default;
};

// What one job was given on this node, be it nothing. Until its prolog ends there is no file.
struct JobFile {
  std::string error;  // If not empty, why the job must not run.
  Strings cards;      // PCI addresses, in the order in which XRT numbers them.
  FirmwareId firmware;
  std::string image;
  std::optional<int> service_level;
  std::string service_class;
  std::optional<int> tos;  // Absent if it is the one that goes with the service level.
  Strings modules;
  std::string slots;  // MODULE=SLOT,... for each card, with semicolons between cards.
  std::string files;  // The folder with the firmware's other files.
  std::string zone;
  std::vector<CardImage> mixed;  // One for each card, if they were given different firmware.
  int cards_per_task = 0;        // 0 if a step's tasks share its cards.
  bool fresh = false;
  bool leased = false;  // Not so for a job that had the cards before Davit took them over.
  bool several_nodes = false;
  // The error is of a run that Slurm has forgotten, so no epilog ends it. A step that still comes
  // belongs to a new run with this id, whose prolog slurmd has skipped.
  bool forgotten = false;
  Strings stateless;   // The cards whose firmware keeps nothing on the chip between runs.
  std::string signal;  // What sbatch's command line or environment gave as --signal.
};

// What one step was given of its job's cards.
struct StepFile {
  std::string error;  // If not empty, why the step must not run.
  Strings cards;
  std::vector<Strings> tasks;  // By local rank. Empty if they share the cards.

  const Strings& cards_of(std::size_t task) const { return tasks.empty() ? cards : tasks.at(task); }
};

struct StepId {
  JobId job{};
  std::uint32_t step = 0;
  std::string text() const { return fmt::format("{}.{}", number(job), step); }
};

class RunDir {
 public:
  explicit RunDir(Path path) : path_(std::move(path)) {}

  // For a process in a job: $DAVIT_RUN_DIR, which the plugin sets unless it is the default.
  static RunDir from_environment();

  const Path& path() const { return path_; }
  Path socket() const { return path_ / "agent.sock"; }
  Path steps() const { return path_ / "steps"; }
  // What a step's tasks may read: its file, and a folder for each with the cards that it sees.
  Path tasks(const std::string& step) const { return path_ / "tasks" / step; }

  // A missing file reads as an empty one, except a step's.
  Result<NodeFile> read_node() const;
  Result<JobFile> read_job(JobId job) const;
  Result<StepFile> read_step(StepId step) const;
  bool has_job(JobId job) const { return path_exists(job_path(job)); }
  // Those between their prolog and their epilog.
  std::vector<JobId> jobs() const;

  Result<> write_node(const NodeFile& node) const;
  Result<> write_job(JobId job, const JobFile& content) const;
  Result<> write_step(StepId step, const StepFile& content) const;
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
