// Which of its job's cards a step gets, and each of its tasks. Nothing here has an effect.
#pragma once

#include <set>

#include "common/model/launch_files.h"

namespace davit::plugin {

using Cpus = std::set<int>;
// From sysfs's form: "0-3,8".
Cpus parse_cpus(std::string_view list);

// How many cards Slurm gave a step on each node, from its lists of resources. Nothing if the step
// named only other generic resources: it then shares the job's cards.
std::optional<std::size_t> cards_in_tres(const Strings& lists);

struct StepRequest {
  std::optional<std::size_t> cards;  // None for all.
  std::size_t cards_per_task = 0;
  std::vector<Cpus> tasks;  // Where each may run.
};

struct CardOnOffer {
  std::string bdf;
  Cpus near;      // Empty if that is not known, or is not to count.
  int steps = 0;  // The running ones that have it.
};

// Steps share a card only where Slurm lets them overlap. The cards keep their order.
Result<StepFile> share_out_cards(const StepRequest& request, std::vector<CardOnOffer> cards);

}  // namespace davit::plugin
