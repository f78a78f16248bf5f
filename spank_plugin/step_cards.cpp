#include "spank_plugin/step_cards.h"

namespace davit::plugin {
namespace {

bool is_near(const CardOnOffer& card, const Cpus& task) {
  return !task.empty() && std::ranges::includes(card.near, task);
}

// Tasks that are bound beside a card choose first, so that no other takes it from them.
std::vector<Strings> deal_to_tasks(const StepRequest& request, std::vector<CardOnOffer> cards) {
  const std::size_t needed = request.tasks.size() * request.cards_per_task;
  const int most_steps = cards.at(needed - 1).steps;
  std::erase_if(cards, [&](const CardOnOffer& card) { return card.steps > most_steps; });
  std::vector<Strings> dealt(request.tasks.size());
  for (const bool only_near : {true, false}) {
    for (std::size_t task = 0; task < dealt.size(); ++task) {
      for (auto card = cards.begin(); card != cards.end();) {
        const bool takes = dealt[task].size() < request.cards_per_task &&
                           (!only_near || is_near(*card, request.tasks[task]));
        if (takes) dealt[task].push_back(card->bdf);
        card = takes ? cards.erase(card) : card + 1;
      }
    }
  }
  return dealt;
}

}  // namespace

Cpus parse_cpus(std::string_view list) {
  Cpus cpus;
  for (const std::string& range : split(list, ",\n")) {
    const std::size_t dash = range.find('-');
    const auto first = parse_integer<std::uint16_t>(range.substr(0, dash));
    const auto last = parse_integer<std::uint16_t>(range.substr(dash + 1));
    if (!first || !last) return {};
    for (int cpu = *first; cpu <= *last; ++cpu) cpus.insert(cpu);
  }
  return cpus;
}

std::optional<std::size_t> cards_in_tres(const Strings& lists) {
  bool names_others = false;
  for (const std::string& entry : split(join(lists, ","), ",")) {
    const Strings fields = split(entry, ":/=");
    if (fields.size() < 2 || fields[0] != "gres") continue;
    if (fields[1] == "fpga") return parse_integer<std::size_t>(fields.back()).value_or(1);
    names_others = true;
  }
  return names_others ? std::nullopt : std::optional<std::size_t>(0);
}

Result<StepFile> share_out_cards(const StepRequest& request, std::vector<CardOnOffer> cards) {
  if (request.cards == 0U) return StepFile();
  const std::size_t count = std::min(request.cards.value_or(cards.size()), cards.size());
  const std::size_t needed = request.tasks.size() * request.cards_per_task;
  if (needed > count) {
    return fail(ErrorKind::invalid,
                "with --fpgas-per-task={}, this step's {} on this node need {}, but it has {}; "
                "start fewer there, or give --fpgas-per-task=0 to let them share",
                request.cards_per_task, counted(request.tasks.size(), "task"),
                counted(needed, "card"), count);
  }
  StepFile step;
  for (const CardOnOffer& card : cards) step.cards.push_back(card.bdf);
  std::ranges::sort(cards, {}, [&](const CardOnOffer& card) {
    return std::pair(card.steps, std::ranges::find(step.cards, card.bdf));
  });
  Strings chosen;
  if (needed > 0) step.tasks = deal_to_tasks(request, cards);
  for (const Strings& own : step.tasks) std::ranges::copy(own, std::back_inserter(chosen));
  for (std::size_t i = 0; needed == 0 && i < count; ++i) chosen.push_back(cards[i].bdf);
  std::erase_if(step.cards, [&](const std::string& card) { return !contains(chosen, card); });
  return step;
}

}  // namespace davit::plugin
