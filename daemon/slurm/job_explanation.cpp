#include "daemon/slurm/job_explanation.h"

#include "batch/constraint.h"
#include "common/hostlist.h"

namespace davit::manager {
namespace {

constexpr std::size_t kMostDetails = 5;

// The nodes that would suit a job, by what their cards can do for it now.
struct Supplies {
  std::size_t in_service = 0;
  std::size_t free = 0;
  bool other_shell = false;  // Some node would suit it but for that.

  std::map<std::string, Strings> outages;  // Nodes and cards, by the cause.
};

std::string node_outage(const Node& node, const batch::Node& shown) {
  if (shown.down || shown.drained) {
    return fmt::format("the node is {}: {}", shown.down ? "down" : "drained", shown.reason);
  }
  return node.agent_up ? "" : "davit-agent is not running";
}

void count_node(const Node& node, const batch::Node& shown, const batch::Request& request,
                Supplies& supplies) {
  if (const std::string outage = node_outage(node, shown); !outage.empty()) {
    supplies.outages[outage].push_back(node.name);
    return;
  }
  int in_service = 0;
  int free = 0;
  for (const Card& card : node.cards) {
    if (card.shell.board() != request.board) continue;
    if (!card.in_service()) {
      supplies.outages[fmt::format("{}: {}", state_name(card.state), card.reason)].push_back(
          CardId{node.name, card.index}.text());
      continue;
    }
    ++in_service;
    free += static_cast<int>(!card.job);
  }
  supplies.in_service += static_cast<std::size_t>(in_service >= request.cards);
  supplies.free += static_cast<std::size_t>(free >= request.cards);
}

Supplies count_supplies(const JobFacts& facts, const batch::Job& job,
                        const batch::Request& request) {
  Supplies supplies;
  for (const Node& node : facts.nodes) {
    const auto shown = facts.slurm.find(node.name);
    const auto of_board = [&](const Card& card) { return card.shell.board() == request.board; };
    if (shown == facts.slurm.end() || std::ranges::count_if(node.cards, of_board) < request.cards)
      continue;
    // What the node last offered counts, since Slurm forgets that of a node that is away.
    batch::Node offered = shown->second;
    const std::set<std::string>& features = node.published.features;
    std::ranges::copy(features, std::back_inserter(offered.capacity.features));
    const auto runs = [&](const std::string& feature) {
      return !batch::is_firmware_feature(feature) || features.empty() || features.contains(feature);
    };
    if (!batch::fits_but_for_firmware(job, offered)) continue;
    if (batch::meets(job.constraint, runs)) {
      count_node(node, shown->second, request, supplies);
    } else {
      supplies.other_shell = true;
    }
  }
  return supplies;
}

Explanation explain_shell(const JobFacts& facts) {
  if (const std::size_t at = facts.shell_note.find("would exceed"); at != std::string::npos) {
    return {"quota",
            "needs a shell that no suitable card has now, and causes no change while it is over a "
            "quota",
            {"it " + facts.shell_note.substr(at)},
            "It goes on by itself once it is within the quota. See: scontrol show assoc_mgr"};
  }
  if (facts.shell_note.find("keeps it off") != std::string::npos) {
    return {"shell_change",
            "needs a shell that no suitable card has now",
            {facts.shell_note},
            "No shell is changed until Slurm would start it. See: scontrol show reservation, and "
            "scontrol show partition"};
  }
  const bool stuck = facts.shell_note.starts_with("no node");
  return {stuck ? "no_shell" : "shell_change", "needs a shell that no suitable card has now",
          facts.hides_nodes || facts.shell_note.empty() ? Strings() : Strings{facts.shell_note},
          stuck ? "Ask your administrator to flash one, or use a firmware for another shell. "
                  "See: davit shell list"
                : "It starts by itself once a node has been flashed and rebooted."};
}

std::optional<Explanation> explain_cards(const JobFacts& facts, const batch::Job& job,
                                         const batch::Request& request) {
  const std::size_t needed = std::max(job.node_count, 1U);
  const std::string wanted = counted(request.cards, request.board + " card") +
                             (needed > 1 ? fmt::format(" on each of {} nodes", needed) : "");
  const Supplies supplies = count_supplies(facts, job, request);
  if (supplies.free >= needed) return std::nullopt;
  if (facts.hides_nodes) {
    return Explanation{
        "cards", "waits for " + wanted, {}, "It starts by itself when they are free."};
  }
  if (supplies.in_service >= needed) {
    return {{"cards_busy",
             fmt::format("waits for {}: those that suit it are in use", wanted),
             {},
             "It starts by itself, in its turn, as other jobs end. See: squeue --start"}};
  }
  if (supplies.outages.empty() && supplies.other_shell) return explain_shell(facts);
  if (supplies.outages.empty()) {
    return {{"no_suitable_node",
             fmt::format(
                 "cannot start: too few nodes have both {} for it and all else that it asks for",
                 wanted),
             {},
             "Submit it again with another partition, constraint or size. See: davit card list"}};
  }
  Explanation found{"cards_out_of_service",
                    fmt::format("waits for {}: too few that suit it are in service", wanted),
                    {},
                    "It starts by itself when they are back. Your administrator can say when."};
  for (const auto& [outage, places] : supplies.outages) {
    if (found.details.size() == kMostDetails) break;
    found.details.push_back(fmt::format("{}: {}", compress_hostlist(places), outage));
  }
  return found;
}

Strings messages_of(const JobFacts& facts, std::string_view kind) {
  Strings messages;
  for (const Event& event : facts.events) {
    const std::string text =
        kind == "job_card_trouble" ? event.message : event.node + ": " + event.message;
    if (event.kind == kind && !contains(messages, text)) messages.push_back(text);
  }
  if (messages.size() > kMostDetails)
    messages.erase(messages.begin(), messages.end() - kMostDetails);
  return messages;
}

// What the job itself, or its user, keeps it waiting for.
std::optional<Explanation> explain_hold(const JobFacts& facts, const batch::Job& job) {
  if (job.reason == "JobHeldUser" && !job.held_at_submission) {
    return {{"held", "is held", {}, fmt::format("Run: scontrol release {}", number(job.id))}};
  }
  if (job.reason == "JobHeldAdmin")
    return {{"held", "is held", {}, "Only an administrator can release it."}};
  if (job.reason == "DependencyNeverSatisfied") {
    return {{"dependency",
             "cannot start: its dependency has failed",
             {job.dependency},
             "Cancel it, and submit it again."}};
  }
  if (!job.dependency.empty()) {
    return {{"dependency",
             "waits for its dependency",
             {job.dependency},
             "It starts by itself once that is met."}};
  }
  if (job.reason != "BeginTime") return std::nullopt;
  Strings causes = messages_of(facts, "job_turned_away");
  if (causes.empty()) return {{"begin_time", "waits for its start time"}};
  return {{"requeued", "was requeued before it ran", std::move(causes),
           "Slurm starts it again within about two minutes."}};
}

Explanation explain_waiting(const JobFacts& facts, const batch::Job& job) {
  if (auto held = explain_hold(facts, job)) return *held;
  if (!facts.shell_note.empty() ||
      (job.held_at_submission && job.comment.find("shell change") != std::string::npos)) {
    return explain_shell(facts);
  }
  if (job.reason.find("GRES") != std::string::npos && request_of(job)) {
    return {"quota",
            "waits for a quota on cards or other GRES. Slurm's reason is " + job.reason,
            {},
            "It starts by itself once it is within the quota, and never if it alone asks for more. "
            "See: scontrol show assoc_mgr"};
  }
  const Strings about_nodes{"None",     "Priority",        "Resources",  "BadConstraints",
                            "NodeDown", "ReqNodeNotAvail", "JobHeldUser"};
  const auto request = request_of(job);
  const auto is_reason = [&](const std::string& word) { return job.reason.starts_with(word); };
  if (request && request->cards > 0 && std::ranges::any_of(about_nodes, is_reason)) {
    if (auto cards = explain_cards(facts, job, *request)) return *cards;
  }
  if (job.held_at_submission) {
    return {"slurm",
            "is held for a moment, until Slurm knows again what the nodes offer",
            {},
            "Davit releases it by itself."};
  }
  return {"slurm",
          fmt::format("waits for Slurm, and not for a card. Slurm's reason is {}", job.reason),
          {},
          "JOB REASON CODES in `man squeue` explains it."};
}

}  // namespace

Explanation explain(const JobFacts& facts) {
  using enum batch::Job::State;
  const auto state = facts.job ? facts.job->state : ended;
  if (state == pending) return explain_waiting(facts, *facts.job);

  const bool completed = facts.job && facts.job->state_name == "COMPLETED";
  const std::string outcome = !facts.job         ? "has ended"
                              : state == running ? "is running"
                                                 : "has ended as " + facts.job->state_name;
  if (Strings troubles = messages_of(facts, "job_card_trouble"); !troubles.empty()) {
    return {"card_trouble", outcome + ", and had trouble with a card", std::move(troubles),
            "After a trip or a loss, do not trust its results. A trip usually means that a kernel "
            "reached outside its buffers."};
  }
  const auto last = std::ranges::find_if(
      facts.events.rbegin(), facts.events.rend(),
      [](const Event& event) { return event.kind == "lease" || event.kind == "job_turned_away"; });
  if (Strings causes = messages_of(facts, "job_failed");
      !causes.empty() && state != running && !completed) {
    return {"refused_by_node", outcome + " without having run", std::move(causes),
            "Check your own image with `davit fw inspect FILE`, or tell your administrator if a "
            "firmware of the catalog does not load."};
  }
  if (last != facts.events.rend() && last->kind == "job_turned_away" && state != running &&
      !completed) {
    return {"turned_away", outcome + " without having run", messages_of(facts, "job_turned_away"),
            "Slurm could not requeue it. The cause should pass, so try again."};
  }
  if (state == running) {
    const auto request = request_of(*facts.job);
    const bool leased = last != facts.events.rend() && last->kind == "lease";
    if (request && request->cards > 0 && !leased) {
      return {"programming", "has its nodes, and waits while its cards are loaded and wiped"};
    }
    return {"running", outcome, messages_of(facts, "lease")};
  }
  if (Strings causes = messages_of(facts, "job_turned_away"); !causes.empty()) {
    return {"ended", outcome + ", after it was requeued before it ran", std::move(causes),
            completed ? "" : "Look in the job's output."};
  }
  return {"ended",
          outcome + ", with no trouble from Davit or its cards",
          {},
          completed ? "" : "Look in the job's output."};
}

}  // namespace davit::manager
