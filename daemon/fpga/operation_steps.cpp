#include "daemon/fpga/operation_steps.h"

#include <random>

namespace davit::manager {
namespace {

// An agent remembers the last order that it carried out. Row numbers would repeat after the
// database is restored from a backup.
std::int64_t new_token() {
  std::random_device random;
  return std::uniform_int_distribution<std::int64_t>(1, INT64_MAX)(random);
}

// For each image that has loaded nowhere, the one step that may try it now.
std::map<std::string, const Step*> choose_trials(Sql& sql, std::span<const Step> steps,
                                                 const NodeRegistry& registry) {
  std::set<std::string> untried;
  for (auto row = sql.query("SELECT digest FROM images WHERE NOT proven"); row.executeStep();) {
    untried.insert(row.getColumn(0).getString());
  }
  for (const Step& step : steps) {
    if (step.state == "done") untried.erase(step.digest);
  }
  const auto rank = [&](const Step& step) {
    const bool up = registry.node(step.card.node).value_or(Node()).agent_up;
    const auto card = registry.card(step.card);
    return std::tuple(step.state == "pending", up, card && card->state == fpga::CardState::free);
  };
  std::map<std::string, const Step*> trials;
  for (const Step& step : steps) {
    if (!step.open() || !untried.contains(step.digest)) continue;
    const Step*& chosen = trials[step.digest];
    if (chosen == nullptr || rank(step) > rank(*chosen)) chosen = &step;
  }
  return trials;
}

}  // namespace

void insert_step(Sql& sql, std::int64_t operation, const Step& step) {
  sql.run("INSERT INTO steps VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", operation, new_token(),
          step.card.node, step.card.index, step.bdf, step.digest, step.state, step.detail,
          step.firmware.text(), step.previous.text());
}

std::vector<Step> read_steps(Sql& sql, std::int64_t operation) {
  std::vector<Step> steps;
  auto row = sql.query("SELECT * FROM steps WHERE operation = ? ORDER BY rowid", operation);
  const auto text = [&](const char* name) { return row.getColumn(name).getString(); };
  const auto firmware = [&](const char* name) {
    return FirmwareId::parse(text(name)).value_or(FirmwareId());
  };
  while (row.executeStep()) {
    steps.push_back({{text("node"), row.getColumn("position").getInt()},
                     text("bdf"),
                     text("state"),
                     text("detail"),
                     text("digest"),
                     firmware("target"),
                     firmware("previous")});
  }
  return steps;
}

void skip_open_steps(Sql& sql, std::int64_t operation, const std::string& why) {
  sql.run(
      "UPDATE steps SET state = 'skipped', detail = ? WHERE operation = ? AND state IN ('queued', "
      "'pending')",
      why, operation);
}

Strings begin_further_nodes(Sql& sql, std::int64_t operation, const NodeRegistry& registry) {
  auto terms = sql.query("SELECT at_once, max_failures FROM operations WHERE id = ?", operation);
  terms.executeStep();
  const auto at_once = static_cast<std::size_t>(terms.getColumn(0).getInt64());
  const auto max_failures = optional_column<std::ptrdiff_t>(terms.getColumn(1));
  const std::vector<Step> steps = read_steps(sql, operation);
  if (max_failures && std::ranges::count(steps, "failed", &Step::state) > *max_failures) {
    sql.run(
        "UPDATE steps SET state = 'skipped', detail = 'stopped after a failure' "
        "WHERE operation = ? AND state = 'queued'",
        operation);
    return {};
  }
  std::set<std::string> at_work;
  for (const Step& step : steps) {
    if (step.state == "pending") at_work.insert(step.card.node);
  }
  const auto trials = choose_trials(sql, steps, registry);
  Strings begun;
  for (const Step& step : steps) {
    const bool has_room =
        at_once == 0 || at_work.size() < at_once || at_work.contains(step.card.node);
    const bool waits_for_trial = trials.contains(step.digest) && trials.at(step.digest) != &step;
    if (step.state != "queued" || !has_room || waits_for_trial) continue;
    sql.run("UPDATE steps SET state = 'pending' WHERE operation = ? AND node = ? AND position = ?",
            operation, step.card.node, step.card.index);
    at_work.insert(step.card.node);
    if (begun.empty() || begun.back() != step.card.node) begun.push_back(step.card.node);
  }
  return begun;
}

}  // namespace davit::manager
