#include "agent/state/node_metrics.h"

namespace davit::agent {
namespace {

void measure_cards(const std::vector<fpga::Card>& cards, Metrics& metrics) {
  auto& info = metrics.gauge("davit_card_info", "Always 1");
  auto& states = metrics.gauge("davit_card_state", "1 for the state that the card is in");
  auto& celsius = metrics.gauge("davit_card_temperature_celsius", "As last read");
  auto& watts = metrics.gauge("davit_card_power_watts", "As last read");
  auto& loads = metrics.counter("davit_card_loads_total", "Changes of firmware");
  auto& slot_loads = metrics.counter("davit_card_slot_loads_total", "Modules loaded into slots");
  auto& scrubs = metrics.counter("davit_card_scrubs_total", "Wipes of the card's memory");
  for (const fpga::Card& card : cards) {
    const std::string index = std::to_string(card.index);
    const Metrics::Labels labels{{"card", index}};
    info.add(1, {{"card", index},
                 {"bdf", card.address.text()},
                 {"board", card.shell.board()},
                 {"shell", card.shell.name}});
    using enum fpga::CardState;
    for (const fpga::CardState state : {free, leased, programming, drained, faulty}) {
      states.add(card.state() == state ? 1 : 0,
                 {{"card", index}, {"state", std::string(state_name(state))}});
    }
    if (card.sensors.celsius) celsius.add(*card.sensors.celsius, labels);
    if (card.sensors.watts) watts.add(*card.sensors.watts, labels);
    loads.add_count(card.loads, labels);
    slot_loads.add_count(card.slot_loads, labels);
    scrubs.add_count(card.scrubs, labels);
  }
}

}  // namespace

void measure_node(const NodeState& state, const CardSettings& settings, Metrics& metrics) {
  measure_cards(state.cards, metrics);
  metrics.gauge("davit_card_temperature_limit_celsius", "At which a card leaves service")
      .add(settings.max_celsius);
  const Counters& counters = state.counters;
  metrics.histogram("davit_load_duration_seconds", "Of a change of firmware, with its read-back",
                    counters.load_times);
  metrics.counter("davit_load_failures_total", "Loads, scrubs and tests that failed or hung")
      .add_count(counters.failed_loads);
  metrics.histogram("davit_job_setup_duration_seconds", "How long a prolog waited for its cards",
                    counters.setup_times);
  auto& refused = metrics.counter("davit_jobs_refused_total", "Jobs that could not start here");
  refused.add_count(counters.failed_jobs, {{"outcome", "failed"}});
  refused.add_count(counters.requeued_jobs, {{"outcome", "requeued"}});
}

}  // namespace davit::agent
