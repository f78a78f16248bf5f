#pragma once

#include <sys/types.h>

#include <span>
#include <vector>

#include "batch/job_signal.h"
#include "batch/offer.h"
#include "common/clock.h"

namespace davit::batch {

// What a job needs of each node, besides its constraint.
struct JobRequirements {
  Strings named_nodes;
  Strings excluded_nodes;
  std::uint32_t processors = 0;
  std::uint64_t memory_mib = 0;
  Strings resources;  // The names of its generic resources.
};

// What a node has for that.
struct NodeCapacity {
  std::string partitions;  // Left for the caller to fill from `schedule()`.
  Strings features;
  std::uint32_t processors = 0;
  std::uint64_t memory_mib = 0;
  Strings resources;
  bool operator==(const NodeCapacity&) const = default;
};

// Cards as a user asks for them where there is no davit.lua to check and pin the request.
struct CardRequest {
  std::string firmware;
  std::string modules;
  int cards = 0;
};

struct Job {
  enum class State { pending, running, ending, ended };  // Ending until its last epilog has run.

  JobId id{};
  std::uint32_t run = 0;  // How often it has been requeued.
  uid_t user = 0;
  State state = State::pending;
  // The batch system held it because no node could serve it. It will not release it by itself.
  bool held_as_unrunnable = false;
  // davit.lua held it, only so that the batch system would accept it.
  bool held_at_submission = false;
  std::string script_host;  // Empty for an interactive job.
  WallTime started_at;      // In whole seconds, as is the controller's.
  std::uint32_t node_count = 1;
  std::string admin_comment;
  std::string constraint;
  gid_t group = 0;
  std::string name;
  std::string account;
  std::string partition;
  bool requeueable = false;
  WallTime ends_at;  // When its time limit runs out.
  Strings nodes;
  bool on_node = false;  // These two are about the node that was asked for.
  CardCounts granted;

  WallTime submitted_at;
  bool eligible = false;  // Pending, and kept back by no hold, dependency or start time.
  bool at_top = false;
  std::string comment;  // The user's, which squeue shows.
  JobRequirements needs;
  CardRequest card_request;
  std::string state_name;  // These two in the batch system's words: "FAILED", "NonZeroExitCode".
  std::string reason;
  std::string dependency;
  // The scheduler has looked at it, and found nothing against it but the nodes.
  bool judged = false;
  bool over_a_limit = false;  // Or kept back by its partition or its reservation.
  // It shows as unrunnable only because no node met Davit's preference.
  bool preference_failed = false;
  std::uint32_t priority = 0;
  bool niced = false;
  std::string qos;
  std::string reservation;
  std::optional<Duration> time_limit;  // None if it takes its partition's.
  std::uint32_t association = 0;
  std::string trackable_resources;  // What it asks for in all: cpu=4,gres/fpga=2.
  bool held_without_cause = false;  // As by an administrator.
  JobId first_part{};               // Of the heterogeneous job that it is a part of, if any.
  bool preempted = false;           // It runs on only for its grace time.
  std::string output;               // Its script's file. Only `job` gives it.

  bool is_sibling_of(const Job& other) const {
    return first_part != JobId{} && first_part == other.first_part && id != other.id;
  }
};

struct Node {
  std::string name;
  std::string state;  // For display.
  bool down = false;
  bool drained = false;
  std::string reason;
  std::int64_t started_at = 0;  // Changes when the node's batch daemon restarts.
  Offer offer;
  bool busy = false;
  bool rebooting = false;  // A reboot is asked for or under way.
  WallTime booted_at;
  NodeCapacity capacity;
  bool away = false;            // It is down, asleep or does not answer.
  std::string listed_features;  // Also those that are not active.
  bool asleep = false;          // A job would wake it.
  bool operator==(const Node&) const = default;
};

struct Partition {
  struct Access {
    Strings allowed;  // Empty for all that are not denied.
    Strings denied;
  };
  std::string name;
  std::set<std::string> nodes;
  bool up = true;  // It starts jobs.
  std::optional<Duration> longest;
  std::optional<Duration> usual;
  std::uint32_t least_nodes = 0;
  std::uint32_t most_nodes = std::numeric_limits<std::uint32_t>::max();
  Access accounts;
  Access qos;
  std::string own_qos;  // Its limits hold for all the partition's jobs.

  // What Slurm plans with.
  Duration time_limit_of(const Job& job) const {
    constexpr Duration kLongestRun = 365 * 24h;
    return std::min(job.time_limit.value_or(usual.value_or(longest.value_or(kLongestRun))),
                    kLongestRun);
  }
};

struct Reservation {
  std::string name;
  std::set<std::string> nodes;
  WallTime start;  // Of its next or present turn, if it repeats.
  WallTime end;
  bool flexible = false;  // Its jobs may run outside it.
};

struct Schedule {
  std::vector<Partition> partitions;
  std::vector<Reservation> reservations;

  // Comma-separated.
  std::string partitions_of(const std::string& node) const {
    std::string names;
    for (const Partition& partition : partitions) {
      if (partition.nodes.contains(node)) names += partition.name + ",";
    }
    return names;
  }
};

struct Controller {
  WallTime started_at;
  Duration prolog_limit{};  // After this long it kills a prolog. Zero if never.
  bool can_reboot = false;
  bool enforces_accounts = false;  // Otherwise a user can name any account.
  bool private_jobs = false;       // It hides a user's jobs from other users.
  bool private_nodes = false;
  bool first_come_first_served = false;  // A job that it releases goes to the back of the queue.
};

// Any thread may call any of these. They fail with `unavailable` if the controller does not
// answer, and with `not_found` for a job or node that it does not know.
class BatchSystem {
 public:
  virtual ~BatchSystem() = default;

  virtual Result<Job> job(JobId id, const std::string& node) = 0;
  // The record that stands for one task of an array.
  virtual Result<JobId> array_task(JobId, std::uint32_t) { return cannot("look into an array"); }
  virtual Result<std::vector<Job>> jobs() = 0;
  // For polling. It may leave out the jobs that neither run nor ask anything of Davit, and costs
  // little while no job has changed.
  virtual Result<std::vector<Job>> relevant_jobs() { return jobs(); }
  // Which quota each of the jobs would exceed in every one of its partitions, if any. The parts of
  // a heterogeneous job count together.
  virtual Result<std::map<JobId, std::string>> exceeded_quotas(std::span<const Job>,
                                                               const Schedule&) {
    return {};
  }
  // Does nothing to a job that is no longer running.
  virtual Result<> requeue(JobId id) = 0;
  // Ends the job as failed, and leaves the cause where its user can find it.
  virtual Result<> abort(const Job& job, const std::string& cause) = 0;
  virtual Result<> signal(JobId, JobSignal) { return cannot("signal a job"); }
  virtual Result<std::string> script(JobId) { return cannot("show a job's script"); }
  // Writes to a running job's output.
  virtual Result<> notify(JobId, const std::string&) { return cannot("write to a job's output"); }
  // Adds to what the job's record says, where its user cannot change it.
  virtual Result<> add_remark(const Job&, const std::string&) { return cannot("remark on a job"); }
  // Also undoes `move_to_top`.
  virtual Result<> release(JobId id) = 0;
  virtual Result<> set_priority(JobId, std::uint32_t) { return cannot("reorder its queue"); }
  virtual Result<> drop_preference(JobId) { return cannot("change a job's preference"); }
  // Puts a pending job at the head of the queue.
  virtual Result<> move_to_top(JobId) { return cannot("reorder its queue"); }
  virtual Result<> set_comment(JobId, const std::string&) { return cannot("comment on a job"); }

  // Gives a pending job this AdminComment, and the features of version `to` for those of `from`.
  virtual Result<> change_version(JobId, const std::string& /*admin_comment*/,
                                  const FirmwareId& /*from*/, const FirmwareId& /*to*/) {
    return cannot("change a job's firmware");
  }

  virtual Result<Node> node(const std::string& name) = 0;
  virtual Result<std::vector<Node>> nodes() = 0;
  // Runs on the node itself. Keeps the site's own features and resources. Returns what it wrote,
  // which has fewer cards than `offer` if the batch system is configured for fewer.
  virtual Result<Offer> publish(const std::string& node, const Offer& offer) = 0;
  // For the offer that was published last. It writes only if the batch system may have lost that.
  virtual Result<Offer> publish_again(const std::string& node, const Offer& offer) {
    return publish(node, offer);
  }
  // For many nodes at once. Their features are all as that one's; the site's stay.
  virtual Result<> publish_features(const Strings& /*nodes*/, const Node& /*one_of_them*/,
                                    const Offer&) {
    return {};
  }
  virtual Result<> drain(const std::string& node, const std::string& reason) = 0;
  virtual Result<> undrain(const std::string& node) = 0;

  // Undrains the node, and takes it as no longer down.
  virtual Result<> resume(const std::string&) { return cannot("resume a node"); }
  // As soon as the node is idle. Its drain stays.
  virtual Result<> reboot(const std::string&) { return cannot("reboot a node"); }

  virtual Result<Schedule> schedule() { return {}; }
  virtual Result<Controller> controller() = 0;
  // Whether the controller may have been restarted or reconfigured since the last call. It is
  // cheap.
  virtual Result<bool> was_reconfigured() { return false; }
  // Tells davit.lua that the nodes have their features again.
  virtual void confirm_features() {}

 private:
  static Failure cannot(std::string_view what) { return fail("the batch system cannot {}", what); }
};

}  // namespace davit::batch
