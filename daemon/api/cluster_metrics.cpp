#include "daemon/api/cluster_metrics.h"

#include "daemon/store/drain_tables.h"
#include "daemon/store/event_log.h"

namespace davit::manager {
namespace {

Result<> measure_nodes(const Manager& manager, Metrics& metrics) {
  const auto drains = node_drains(manager.database);
  std::set<std::string> out;
  for (const NodeDrain& drain : drains.value_or(std::vector<NodeDrain>())) {
    if (!drain.lifting) out.insert(drain.node);
  }
  auto& connected = metrics.gauge("davit_node_connected", "Whether its agent reports");
  auto& drained = metrics.gauge("davit_node_drained", "Whether it is drained through Davit");
  auto& problem = metrics.gauge("davit_node_problem", "Whether Slurm lacks what its agent offers");
  std::map<std::string, std::map<std::string, int>> by_board;
  for (const Node& node : manager.registry.nodes()) {
    const Metrics::Labels labels{{"node", node.name}};
    connected.add(node.agent_up ? 1 : 0, labels);
    drained.add(out.contains(node.name) ? 1 : 0, labels);
    problem.add(node.agent_up && !node.problem.empty() ? 1 : 0, labels);
    for (const Card& card : node.cards) {
      ++by_board[card.shell.board()]
                [node.agent_up ? std::string(state_name(card.state)) : "unknown"];
    }
  }
  auto& cards = metrics.gauge("davit_cards", "Cards; unknown while their agent is down");
  for (auto& [board, by_state] : by_board) {
    for (const char* state : {"free", "leased", "programming", "drained", "faulty", "unknown"}) {
      cards.add(by_state[state], {{"board", board}, {"state", state}});
    }
  }
  return drains.map([](const auto&) {});
}

Result<> measure_operations(const Operations& operations, Metrics& metrics) {
  std::map<std::pair<std::string, std::string>, int> counts;
  for (const Operation& one : TRY(operations.list())) ++counts[{one.kind, one.state}];
  auto& family = metrics.gauge("davit_operations", "As davit op list --all shows them");
  for (const char* kind : {"reprogram", "rollback", "reset", "shell"}) {
    for (const char* state : {"running", "done", "failed", "cancelled"}) {
      family.add(counts[{kind, state}], {{"kind", kind}, {"state", state}});
    }
  }
  return {};
}

Result<> measure_events(Database& database, Metrics& metrics) {
  auto& events = metrics.counter("davit_events_total", "Entries made in the event log");
  for (const auto& [kind, level, count] : TRY(count_events(database))) {
    events.add_count(count, {{"kind", kind}, {"level", level}});
  }
  return {};
}

Result<> measure_usage(const Catalog& catalog, std::map<std::string, Usage> usage,
                       Metrics& metrics) {
  // Prometheus sees the first use as a rise only if there was a zero before it.
  for (const Firmware& firmware : TRY(catalog.list())) usage.try_emplace(firmware.id.name);
  auto& held = metrics.counter("davit_firmware_card_seconds_total", "Time that jobs held cards");
  auto& loads = metrics.counter("davit_firmware_loads_total", "Loads onto cards");
  auto& jobs = metrics.counter("davit_firmware_jobs_total", "Jobs that got their cards");
  auto& queued = metrics.counter("davit_firmware_queue_seconds_total", "Their time in the queue");
  for (const auto& [firmware, sums] : usage) {
    const Metrics::Labels labels{{"firmware", firmware}};
    held.add(in_seconds(Duration(sums.card_ms)), labels);
    loads.add_count(sums.loads, labels);
    jobs.add_count(sums.jobs, labels);
    queued.add(in_seconds(Duration(sums.queue_ms)), labels);
  }
  return {};
}

}  // namespace

void measure_cluster(const Manager& manager, const History& history, Metrics& metrics) {
  metrics.gauge("davit_slurm_reachable", "Whether the last pass over Slurm's nodes succeeded")
      .add(manager.reconciler.view().problem.empty() ? 1 : 0);
  log::if_failed(measure_nodes(manager, metrics));
  log::if_failed(measure_operations(manager.operations, metrics));
  log::if_failed(measure_events(manager.database, metrics));
  log::if_failed(measure_usage(manager.catalog, history.recent_usage(), metrics));
}

}  // namespace davit::manager
