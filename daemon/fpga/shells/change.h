// One shell change, as a state machine. Nothing here has an effect.
#pragma once

#include "batch/batch_system.h"
#include "daemon/fpga/zones.h"
#include "daemon/nodes/model.h"

namespace davit::manager {

// In order. Every way out leads through `lifting`, which takes back the drain.
enum class Stage {
  queued,
  draining,
  flashing,
  rebooting,
  handing_over,
  lifting,
  done,
  failed,
  cancelled
};

std::string_view stage_name(Stage stage);
Stage parse_stage(std::string_view name);

inline constexpr std::string_view kCancelledBy = "cancelled by ";
inline constexpr std::string_view kCancelledByRestore = "cancelled by a restore";

struct ShellChange {
  std::int64_t id = 0;
  std::string node;
  std::string board;
  std::string shell;
  std::string old_shell;
  std::optional<JobId> job;  // None if an administrator asked.
  Stage stage = Stage::queued;
  Stage outcome = Stage::done;
  std::string detail;
  WallTime since;  // Of the stage.
  WallTime deadline;
  std::string boot_id;  // These two are from before the reboot.
  WallTime booted_at;
  bool operator==(const ShellChange&) const = default;

  bool ended() const { return stage > Stage::lifting; }
  bool takes_a_reboot_slot() const { return stage > Stage::queued && stage < Stage::handing_over; }
  std::string drain_reason() const;
};

bool is_shell_change_reason(std::string_view slurm_reason);

struct NodeView {
  WallTime time;
  Zone zone;
  batch::Node slurm;
  Node agent;
  std::optional<JobId>
      requester;  // The change's own job if that still waits, or else an equal one.
  bool requester_at_top = false;
  bool requester_needs_more = false;  // It also waits for another node's change.
  bool may_begin = false;
  bool can_reboot = true;
  std::optional<Result<>> flashed;         // Once all cards have answered.
  std::optional<std::string> other_drain;  // The reason in Slurm of a `davit node drain`.
};

// Each can be done twice. They are done before the change is stored, so after a crash the same
// view gives the same actions.
enum class ShellAction {
  drain,
  reboot,
  move_to_top,
  restore_priority,
  lift,
  hand_drain_over,
  keep_out
};

struct Transition {
  ShellChange change;
  std::vector<ShellAction> actions;
};

Transition advance(const ShellChange& change, const NodeView& view);

}  // namespace davit::manager
