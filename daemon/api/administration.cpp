#include "daemon/api/administration.h"

#include "common/hostlist.h"

namespace davit::manager {
namespace {

constexpr Duration kEffectTimeout = 10s;

// A node that died under a job last reported a lease, so the batch system has the last word.
Result<> check_no_leases(const Manager& manager, const Node& node) {
  for (const Card& card : node.cards) {
    if (!card.job) continue;
    const auto job = manager.batch.job(JobId{*card.job}, node.name);
    if (!job && job.error().kind == ErrorKind::not_found) continue;
    const std::string lease =
        fmt::format("{}:{} is leased to job {}", node.name, card.index, *card.job);
    if (!job) return fail(job.error().kind, "{}; {}", lease, job.error().message);
    if (job->on_node && job->state == batch::Job::State::running) {
      return fail(ErrorKind::conflict, "{}; wait for it, or cancel it", lease);
    }
  }
  return {};
}

Result<> check_no_operations(const Manager& manager, const std::set<std::string>& nodes) {
  for (const Operation& operation : TRY(manager.operations.list())) {
    for (const std::string& node : operation.nodes) {
      if (operation.state != "running" || !nodes.contains(node)) continue;
      return fail(ErrorKind::conflict, "{0} is in operation {1}; wait, or: davit op cancel {1}",
                  node, operation.id);
    }
  }
  return {};
}

}  // namespace

Strings await_agents(const Manager& manager, const Strings& nodes) {
  const Strings behind = manager.registry.await_applied(nodes, now() + kEffectTimeout);
  if (behind.empty()) return {};
  return {fmt::format("{} will get the change later: the agent or Slurm does not answer",
                      compress_hostlist(behind))};
}

Result<Operation> cancel_operation(const Manager& manager, std::int64_t id,
                                   const std::string& actor) {
  Operation operation = TRY(manager.operations.get(id));
  if (operation.state == "cancelled") return operation;
  if (operation.state != "running") {
    return fail(ErrorKind::conflict, "operation {} has ended already: {}", id, operation.state);
  }
  TRY(operation.stage.empty() ? manager.operations.cancel(id, actor)
                              : manager.shells.cancel(id, actor));
  return manager.operations.get(id);
}

Result<Strings> set_node_drains(const Manager& manager, const Strings& nodes,
                                const DrainChange& change) {
  TRY(change_node_drains(manager.database, manager.registry, nodes, change));
  if (const Result<> done = manager.reconciler.reconcile_now(now() + kEffectTimeout); !done) {
    return Strings{"stored, and Slurm will get it later: " + done.error().message};
  }
  const auto slurm = manager.reconciler.view().nodes;
  Strings warnings;
  for (const std::string& node : nodes) {
    const auto shown = slurm->find(node);
    if (shown == slurm->end()) {
      warnings.push_back(fmt::format("Slurm has no node {}", node));
    } else if (shown->second.drained && is_shell_change_reason(shown->second.reason)) {
      warnings.push_back(fmt::format(
          "{} stays drained until its shell change has ended; see: davit op list", node));
    } else if (shown->second.drained && !is_own_reason(shown->second.reason)) {
      warnings.push_back(fmt::format(R"({} is drained in Slurm for "{}"; only scontrol lifts that)",
                                     node, shown->second.reason));
    }
  }
  return warnings;
}

Result<Strings> forget_nodes(const Manager& manager, const Strings& nodes,
                             const std::string& actor) {
  for (const std::string& name : nodes) {
    const Node node = TRY(manager.registry.node(name));
    TRY(check_no_leases(manager, node));
  }
  TRY(check_no_operations(manager, {nodes.begin(), nodes.end()}));
  TRY(manager.registry.forget(nodes, actor));

  Strings warnings;
  if (const Result<> written = manager.reconciler.write_snapshot(); !written) {
    warnings.push_back("submissions do not see the change yet: " + written.error().message);
  }
  const auto slurm = manager.reconciler.view().nodes;
  Strings listed = nodes;
  std::erase_if(listed, [&](const std::string& node) { return !slurm->contains(node); });
  if (!listed.empty()) {
    warnings.push_back(
        fmt::format("Slurm still has {}; remove it there too", compress_hostlist(listed)));
  }
  return warnings;
}

Result<Strings> set_card_drains(const Manager& manager, std::span<const CardId> cards,
                                const DrainChange& change) {
  TRY(change_card_drains(manager.database, manager.registry, cards, change));
  Strings nodes;
  for (const CardId& card : cards) nodes.push_back(card.node);
  manager.registry.revise(nodes);
  Strings warnings = await_agents(manager, nodes);
  // Slurm refuses a job for drained cards until davit.lua knows to hold it.
  log::if_failed(manager.reconciler.write_snapshot());
  return warnings;
}

}  // namespace davit::manager
