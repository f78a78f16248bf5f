#include "daemon/fpga/shells/change.h"

#include <array>
#include <functional>

namespace davit::manager {
namespace {

constexpr std::array<std::string_view, 9> kStageNames{"queued",    "draining",     "flashing",
                                                      "rebooting", "handing_over", "lifting",
                                                      "done",      "failed",       "cancelled"};
constexpr std::string_view kChangeReasonPrefix = "davit: shell change ";
constexpr Duration kHandoverTimeout = 5min;

class StateMachine {
 public:
  StateMachine(const ShellChange& change, const NodeView& view)
      : transition_{change}, change_(transition_.change), view_(view) {}

  Transition move() {
    if (change_.job && view_.requester && change_.stage < Stage::handing_over)
      change_.job = view_.requester;
    if (change_.stage == Stage::queued)
      queue();
    else if (change_.stage == Stage::draining)
      drain();
    else if (change_.stage == Stage::flashing)
      flash();
    else if (change_.stage == Stage::rebooting)
      reboot();
    else if (change_.stage == Stage::handing_over)
      hand_over();
    else if (change_.stage == Stage::lifting && !lift())
      enter(change_.outcome, 0ms);
    else if (change_.ended())
      lift();  // A slurmctld that was killed can come back with a drain that had been lifted.
    return transition_;
  }

 private:
  bool agent_is_ready() const { return view_.agent.agent_up && !view_.agent.boot_id.empty(); }
  bool overdue() const { return view_.time >= change_.deadline; }
  // Slurm appends to the reason as the reboot goes on.
  bool reason_is_ours() const { return view_.slurm.reason.starts_with(change_.drain_reason()); }
  void act(ShellAction what) { transition_.actions.push_back(what); }

  // Of the cards that the change flashes.
  bool all_cards(const std::function<bool(const Card&)>& test) const {
    return std::ranges::all_of(view_.agent.cards, [&](const Card& card) {
      return card.shell.board() != change_.board || card.state == fpga::CardState::faulty ||
             test(card);
    });
  }
  bool only_second_stage_changes() const {
    const auto can_take_it = [&](const Card& card) {
      return contains(card.second_stages, change_.shell);
    };
    return std::ranges::any_of(view_.agent.cards, can_take_it) && all_cards(can_take_it);
  }

  void enter(Stage stage, Duration timeout) {
    change_.stage = stage;
    change_.since = view_.time;
    change_.deadline = view_.time + timeout;
  }

  void end(Stage outcome, std::string detail) {
    // Or a node that Slurm no longer has could keep the change from ever ending.
    std::erase(transition_.actions, ShellAction::drain);
    change_.outcome = outcome;
    change_.detail = std::move(detail);
    enter(Stage::lifting, view_.zone.reboot_timeout);
  }

  // Somebody may have resumed the node, and Slurm drops a drain when its ResumeTimeout runs out.
  bool keep_drained() {
    if (!view_.slurm.drained) act(ShellAction::drain);
    return view_.slurm.drained;
  }

  void queue() {
    if (!view_.can_reboot && !only_second_stage_changes()) {
      end(Stage::failed, "slurm.conf has no RebootProgram");
    } else if (view_.may_begin) {
      enter(Stage::draining, view_.zone.drain_timeout);
    } else if (overdue()) {
      end(Stage::failed, "its turn did not come in time");
    }
  }

  void drain() {
    const bool taken =
        view_.other_drain || ((view_.slurm.drained || view_.slurm.down) && !reason_is_ours());
    const auto leased = [](const Card& card) { return card.job.has_value(); };
    if (change_.job && !view_.requester) {
      end(Stage::cancelled, "no job waits for it any more");
    } else if (change_.job && taken) {
      end(Stage::cancelled, "the node was taken out of service");
    } else if (overdue()) {
      end(Stage::failed, view_.slurm.busy ? "the node's jobs did not end in time"
                                          : "the node's agent was not ready in time");
    } else if (keep_drained() && !view_.slurm.busy && view_.agent.agent_up &&
               std::ranges::none_of(view_.agent.cards, leased)) {
      enter(Stage::flashing, view_.zone.flash_timeout);
    }
  }

  void flash() {
    keep_drained();
    if (view_.flashed && !*view_.flashed) {
      end(Stage::failed, "the flash failed: " + view_.flashed->error().message);
    } else if (view_.flashed && only_second_stage_changes()) {
      verify();
    } else if (view_.flashed && agent_is_ready()) {
      change_.boot_id = view_.agent.boot_id;
      change_.booted_at = view_.slurm.booted_at;
      enter(Stage::rebooting, view_.zone.reboot_timeout);
    } else if (overdue()) {
      end(Stage::failed, "the flash did not end in time");
    }
  }

  void reboot() {
    const bool agent_back = agent_is_ready() && view_.agent.boot_id != change_.boot_id;
    // Slurm's boot time is in whole seconds, and wavers by one.
    const bool slurmd_back =
        view_.slurm.booted_at > change_.booted_at && view_.slurm.booted_at + 2s > change_.since;
    const bool drained = keep_drained();
    if (agent_back && slurmd_back && !view_.slurm.rebooting) {
      verify();
    } else if (overdue()) {
      act(ShellAction::keep_out);
      end(Stage::failed, "the node did not come back from its reboot");
    } else if (drained && !agent_back && !slurmd_back && !view_.slurm.rebooting &&
               !view_.slurm.down) {
      act(ShellAction::reboot);
    }
  }

  // Cards can take a while to show their shell, so only the old one is a failure at once.
  void verify() {
    for (const Card& card : view_.agent.cards) {
      const bool out = card.state == fpga::CardState::faulty;
      if (card.shell.board() != change_.board || card.shell.name == change_.shell) continue;
      const bool rebooted = change_.stage == Stage::rebooting;
      if (overdue() || (rebooted && card.shell.name == change_.old_shell && !out)) {
        end(Stage::failed,
            fmt::format("after the {} card {} has the shell {}", rebooted ? "reboot" : "change",
                        card.index, card.shell.name));
      }
      if (!out || overdue()) return;
    }
    // A card shows its second stage while it is still loading it.
    const auto loaded = [](const Card& card) { return card.state != fpga::CardState::programming; };
    const auto changed = [&](const Card& card) { return card.shell.name == change_.shell; };
    if (std::ranges::any_of(view_.agent.cards, changed) && (all_cards(loaded) || overdue()))
      enter(Stage::handing_over, kHandoverTimeout);
  }

  // The job is at the head of the queue, and Slurm knows the new shell, before the drain goes.
  void hand_over() {
    const bool waits = change_.job && view_.requester == change_.job;
    if (waits && view_.requester_needs_more) {
      if (overdue()) enter(Stage::handing_over, kHandoverTimeout);
    } else if (!waits || overdue()) {
      if (waits && view_.requester_at_top) act(ShellAction::restore_priority);
      end(Stage::done, waits ? "the job did not start at once" : "");
    } else if (view_.slurm.offer == view_.agent.published) {
      if (view_.requester_at_top) lift();
      if (!view_.requester_at_top) act(ShellAction::move_to_top);
    }
  }

  // Returns whether there was a drain of ours.
  bool lift() {
    const bool ours = reason_is_ours() && (view_.slurm.drained || view_.slurm.down);
    if (ours) act(view_.other_drain ? ShellAction::hand_drain_over : ShellAction::lift);
    return ours;
  }

  Transition transition_;
  ShellChange& change_;
  const NodeView& view_;
};

}  // namespace

std::string_view stage_name(Stage stage) { return kStageNames.at(static_cast<std::size_t>(stage)); }

Stage parse_stage(std::string_view name) {
  const auto* found = std::ranges::find(kStageNames, name);
  return found == kStageNames.end() ? Stage::failed
                                    : static_cast<Stage>(found - kStageNames.begin());
}

std::string ShellChange::drain_reason() const {
  return fmt::format("{}{} to {}", kChangeReasonPrefix, id, shell);
}

bool is_shell_change_reason(std::string_view slurm_reason) {
  if (!slurm_reason.starts_with(kChangeReasonPrefix)) return false;
  const Strings words = split(slurm_reason.substr(kChangeReasonPrefix.size()), " ");
  return words.size() >= 3 && parse_integer<std::int64_t>(words[0]) && words[1] == "to";
}

Transition advance(const ShellChange& change, const NodeView& view) {
  return StateMachine(change, view).move();
}

}  // namespace davit::manager
