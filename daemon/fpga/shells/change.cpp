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

class Mover {
 public:
  Mover(const ShellChange& change, const Sight& sight)
      : move_{change}, change_(move_.change), sight_(sight) {}

  Move move() {
    if (change_.job && sight_.asker && change_.stage < Stage::handing_over)
      change_.job = sight_.asker;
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
    return move_;
  }

 private:
  bool agent_is_ready() const { return sight_.agent.agent_up && !sight_.agent.boot_id.empty(); }
  bool overdue() const { return sight_.time >= change_.deadline; }
  // Slurm appends to the reason as the reboot goes on.
  bool reason_is_ours() const { return sight_.slurm.reason.starts_with(change_.drain_reason()); }
  void act(Act what) { move_.acts.push_back(what); }

  // Of the cards that the change flashes.
  bool all_cards(const std::function<bool(const Card&)>& test) const {
    return std::ranges::all_of(sight_.agent.cards, [&](const Card& card) {
      return card.shell.board() != change_.board || card.state == fpga::CardState::faulty ||
             test(card);
    });
  }
  bool only_second_stage_changes() const {
    const auto can_take_it = [&](const Card& card) {
      return contains(card.second_stages, change_.shell);
    };
    return std::ranges::any_of(sight_.agent.cards, can_take_it) && all_cards(can_take_it);
  }

  void enter(Stage stage, Duration timeout) {
    change_.stage = stage;
    change_.since = sight_.time;
    change_.deadline = sight_.time + timeout;
  }

  void end(Stage outcome, std::string detail) {
    // Or a node that Slurm no longer has could keep the change from ever ending.
    std::erase(move_.acts, Act::drain);
    change_.outcome = outcome;
    change_.detail = std::move(detail);
    enter(Stage::lifting, sight_.zone.reboot_timeout);
  }

  // Somebody may have resumed the node, and Slurm drops a drain when its ResumeTimeout runs out.
  bool keep_drained() {
    if (!sight_.slurm.drained) act(Act::drain);
    return sight_.slurm.drained;
  }

  void queue() {
    if (!sight_.can_reboot && !only_second_stage_changes()) {
      end(Stage::failed, "slurm.conf has no RebootProgram");
    } else if (sight_.may_begin) {
      enter(Stage::draining, sight_.zone.drain_timeout);
    } else if (overdue()) {
      end(Stage::failed, "its turn did not come in time");
    }
  }

  void drain() {
    const bool taken =
        sight_.other_drain || ((sight_.slurm.drained || sight_.slurm.down) && !reason_is_ours());
    const auto leased = [](const Card& card) { return card.job.has_value(); };
    if (change_.job && !sight_.asker) {
      end(Stage::cancelled, "no job waits for it any more");
    } else if (change_.job && taken) {
      end(Stage::cancelled, "the node was taken out of service");
    } else if (overdue()) {
      end(Stage::failed, sight_.slurm.busy ? "the node's jobs did not end in time"
                                           : "the node's agent was not ready in time");
    } else if (keep_drained() && !sight_.slurm.busy && sight_.agent.agent_up &&
               std::ranges::none_of(sight_.agent.cards, leased)) {
      enter(Stage::flashing, sight_.zone.flash_timeout);
    }
  }

  void flash() {
    keep_drained();
    if (sight_.flashed && !*sight_.flashed) {
      end(Stage::failed, "the flash failed: " + sight_.flashed->error().message);
    } else if (sight_.flashed && only_second_stage_changes()) {
      verify();
    } else if (sight_.flashed && agent_is_ready()) {
      change_.boot_id = sight_.agent.boot_id;
      change_.booted_at = sight_.slurm.booted_at;
      enter(Stage::rebooting, sight_.zone.reboot_timeout);
    } else if (overdue()) {
      end(Stage::failed, "the flash did not end in time");
    }
  }

  void reboot() {
    const bool agent_back = agent_is_ready() && sight_.agent.boot_id != change_.boot_id;
    // Slurm's boot time is in whole seconds, and wavers by one.
    const bool slurmd_back =
        sight_.slurm.booted_at > change_.booted_at && sight_.slurm.booted_at + 2s > change_.since;
    const bool drained = keep_drained();
    if (agent_back && slurmd_back && !sight_.slurm.rebooting) {
      verify();
    } else if (overdue()) {
      act(Act::keep_out);
      end(Stage::failed, "the node did not come back from its reboot");
    } else if (drained && !agent_back && !slurmd_back && !sight_.slurm.rebooting &&
               !sight_.slurm.down) {
      act(Act::reboot);
    }
  }

  // Cards can take a while to show their shell, so only the old one is a failure at once.
  void verify() {
    for (const Card& card : sight_.agent.cards) {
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
    if (std::ranges::any_of(sight_.agent.cards, changed) && (all_cards(loaded) || overdue()))
      enter(Stage::handing_over, kHandoverTimeout);
  }

  // The job is at the head of the queue, and Slurm knows the new shell, before the drain goes.
  void hand_over() {
    const bool waits = change_.job && sight_.asker == change_.job;
    if (waits && sight_.asker_needs_more) {
      if (overdue()) enter(Stage::handing_over, kHandoverTimeout);
    } else if (!waits || overdue()) {
      if (waits && sight_.asker_hurried) act(Act::unhurry);
      end(Stage::done, waits ? "the job did not start at once" : "");
    } else if (sight_.slurm.offer == sight_.agent.published) {
      if (sight_.asker_hurried) lift();
      if (!sight_.asker_hurried) act(Act::hurry);
    }
  }

  // Returns whether there was a drain of ours.
  bool lift() {
    const bool ours = reason_is_ours() && (sight_.slurm.drained || sight_.slurm.down);
    if (ours) act(sight_.other_drain ? Act::hand_drain_over : Act::lift);
    return ours;
  }

  Move move_;
  ShellChange& change_;
  const Sight& sight_;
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

Move advance(const ShellChange& change, const Sight& sight) { return Mover(change, sight).move(); }

}  // namespace davit::manager
