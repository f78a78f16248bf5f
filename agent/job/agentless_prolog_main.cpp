// davit-stand-in RUN_DIR NODE JOB PATIENCE_MS BUDGET_MS
//
// The plugin runs this in a prolog when the agent does not answer. Only slurmctld can say whether
// a job wants a card, and the plugin is too thin to ask it. A job that wants none, and no
// enforced class, is let through. Any other waits for the agent, and then goes back to the queue.

#include <thread>

#include "agent/job/prolog.h"
#include "batch/slurm.h"
#include "common/ipc/agent_calls.h"
#include "common/log.h"

namespace davit::agent {
namespace {

// Otherwise Slurm would keep sending jobs to this node. The agent offers it all again.
Result<> withdraw(batch::BatchSystem& slurm, const std::string& node,
                  const batch::Request& request) {
  batch::Offer offer = TRY(slurm.node(node)).offer;
  if (request.cards > 0) offer.cards.clear();
  const std::string level = batch::service_level_feature(request.service_level.value_or(0));
  if (request.enforced && offer.features.erase(level) > 0) offer.possible.insert(level);
  TRY(slurm.publish(node, offer));
  return {};
}

Result<> stand_in(const Strings& words) {
  const auto argument = [&](std::size_t i) {
    return words.size() == 5 ? parse_integer<std::uint32_t>(words[i]) : std::nullopt;
  };
  const auto job = argument(2);
  const auto patience = argument(3);
  const auto budget = argument(4);
  if (!job || !patience || !budget) return fail("this is run by spank_davit.so, not by hand");
  const RunDir run_dir(words[0]);
  const std::string& node = words[1];
  const JobId id{*job};
  const Instant start = now();

  const auto slurm = TRY(batch::open_slurm({}));
  const Prolog prolog(*slurm, run_dir, node);
  // The agent may never have run, and so never have told the plugin Slurm's limit.
  const Duration limit = slurm->controller().value_or(batch::Controller()).prolog_limit;
  const Duration allowed = within_limit(Duration(*budget), limit);
  const Instant deadline = start + allowed - std::min<Duration>(allowed / 4, 5s);
  const std::optional<StartingJob> starting = TRY(prolog.receive(id, deadline));
  if (!starting) return {};
  const batch::Request& request = starting->request;
  if (request.cards == 0 && !request.enforced) return prolog.admit_without_cards(*starting);

  const Instant give_up = std::min(start + Duration(*patience), deadline);
  while (now() < give_up) {
    if (ask_agent_to_prepare(run_dir, id, deadline)) return {};
    std::this_thread::sleep_for(100ms);
  }
  log::if_failed(withdraw(*slurm, node, request));
  return prolog.requeue_job(starting->job,
                            request.cards > 0
                                ? "davit-agent is not running, so no card can be leased"
                                : "davit-agent is not running, so the class cannot be opened");
}

}  // namespace
}  // namespace davit::agent

int main(int argc, char** argv) {
  const auto done = davit::agent::stand_in({argv + 1, argv + argc});
  if (!done) fmt::print(stderr, "{}\n", done.error().message);
  return done ? 0 : 1;
}
