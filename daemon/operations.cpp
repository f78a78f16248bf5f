#include "daemon/operations.h"

#include <random>

#include "daemon/event_log.h"

namespace davit::manager {
namespace {

constexpr std::string_view kReprogram = "reprogram";
constexpr std::string_view kReset = "reset";

// An agent remembers the last order that it carried out. Row numbers would repeat after the
// database is restored from a backup.
std::int64_t new_token() {
  std::random_device random;
  return std::uniform_int_distribution<std::int64_t>(1, INT64_MAX)(random);
}

// Returns whether the step was still pending.
bool finish_step(Sql& sql, const std::string& node, std::int64_t token, const std::string& error) {
  auto row = sql.query(
      "SELECT position, kind FROM steps JOIN operations ON id = operation "
      "WHERE token = ? AND node = ? AND state = 'pending'",
      token, node);
  if (!row.executeStep()) return false;
  const std::string kind = row.getColumn(1).getString();
  record_event(sql, {.level = error.empty() ? log::Level::info : log::Level::warning,
                     .kind = kind + (error.empty() ? "_done" : "_failed"),
                     .node = node,
                     .card = row.getColumn(0).getInt(),
                     .message = kind + (error.empty() ? " done" : " failed: " + error)});
  sql.run("UPDATE steps SET state = ?, detail = ? WHERE token = ?",
          error.empty() ? "done" : "failed", error, token);
  return true;
}

}  // namespace

Result<Operation> Operations::reprogram(const Strings& nodes, const Firmware& firmware,
                                        const Terms& terms) {
  std::vector<Step> steps;
  for (const std::string& name : nodes) {
    const Node node = TRY(registry_.node(name));
    for (const Card& card : node.cards) {
      Step& step = steps.emplace_back(Step{.card = {name, card.index}, .bdf = card.bdf});
      if (const Image* image = firmware.image_for(card.shell)) {
        step.digest = image->digest;
      } else {
        step.state = "skipped";
        step.detail = "no image for " + card.shell.name;
      }
    }
  }
  if (std::ranges::all_of(steps, &std::string::empty, &Step::digest)) {
    return fail(ErrorKind::conflict,
                "no card of these nodes has a shell for {}; see: davit fw show {}",
                firmware.id.text(), firmware.id.name);
  }
  return start(kReprogram, firmware.id, steps, terms);
}

Result<Operation> Operations::reset(std::span<const CardId> cards, const Terms& terms) {
  std::vector<Step> steps;
  for (const CardId& id : cards) {
    const Card card = TRY(registry_.card(id));
    steps.push_back({.card = id, .bdf = card.bdf});
  }
  return start(kReset, {}, steps, terms);
}

Result<Operation> Operations::start(std::string_view kind, const FirmwareId& firmware,
                                    std::span<const Step> steps, const Terms& terms) {
  if (terms.timeout <= 0ms || terms.timeout > 24h * 365) {
    return fail(ErrorKind::invalid, "the timeout must be between 1ms and 365d");
  }
  Strings nodes;
  const std::int64_t id = TRY(database_.transact([&](Sql& sql) -> Result<std::int64_t> {
    sql.run(
        "INSERT INTO operations (kind, actor, firmware, version, deadline) VALUES (?, ?, ?, ?, ?)",
        kind, terms.actor, firmware.name, firmware.version, unix_ms(wall_now() + terms.timeout));
    const std::int64_t operation = sql.last_row();
    for (const Step& step : steps) {
      sql.run("INSERT INTO steps VALUES (?, ?, ?, ?, ?, ?, ?, ?)", operation, new_token(),
              step.card.node, step.card.index, step.bdf, step.digest, step.state, step.detail);
      if (step.state != "pending") continue;
      nodes.push_back(step.card.node);
      record_event(
          sql, {.kind = fmt::format("{}_ordered", kind),
                .node = step.card.node,
                .card = step.card.index,
                .actor = terms.actor,
                .message = fmt::format("ordered a {}{}{}", kind,
                                       firmware.name.empty() ? "" : " with ", firmware.text())});
    }
    return operation;
  }));
  registry_.revise(nodes);
  return get(id);
}

Result<Operation> Operations::get(std::int64_t id) const {
  Operation operation{.id = id};
  TRY(database_.transact([&](Sql& sql) {
    auto row = sql.query(
        "SELECT node, position, bdf, state, detail FROM steps WHERE operation = ? ORDER BY rowid",
        id);
    const auto text = [&](int column) { return row.getColumn(column).getString(); };
    while (row.executeStep()) {
      operation.steps.push_back({{text(0), row.getColumn(1).getInt()}, text(2), text(3), text(4)});
    }
    return Result<>();
  }));
  if (operation.steps.empty()) return fail(ErrorKind::not_found, "there is no operation {}", id);
  for (Step& step : operation.steps) {
    if (step.state == "pending") step.detail = what_it_waits_for(step.card);
  }
  return operation;
}

std::string Operations::what_it_waits_for(const CardId& id) const {
  const auto node = registry_.node(id.node);
  const auto card = registry_.card(id);
  if (!node || !node->agent_up) return "waiting for the agent";
  if (!card) return "the card is no longer listed";
  if (card->state == fpga::CardState::programming) return "programming";
  if (card->job) return fmt::format("waiting for job {}", *card->job);
  return card->reason.empty() ? "" : fmt::format("{}: {}", state_name(card->state), card->reason);
}

Result<std::map<std::string, fpga::Order>> Operations::orders_for(const std::string& node) const {
  return database_.transact([&](Sql& sql) -> Result<std::map<std::string, fpga::Order>> {
    auto row = sql.query(
        "SELECT bdf, token, kind, firmware, version, digest FROM steps "
        "JOIN operations ON id = operation WHERE node = ? AND state = 'pending' ORDER BY id",
        node);
    const auto text = [&](int column) { return row.getColumn(column).getString(); };
    std::map<std::string, fpga::Order> orders;
    while (row.executeStep()) {
      using Kind = fpga::Order::Kind;
      orders.try_emplace(text(0),
                         fpga::Order{static_cast<std::uint64_t>(row.getColumn(1).getInt64()),
                                     text(2) == kReset ? Kind::reset : Kind::reprogram,
                                     {text(3), text(4)},
                                     text(5)});
    }
    return orders;
  });
}

Result<> Operations::take_results(const std::string& node,
                                  std::span<const fpga::OrderResult> results) {
  if (results.empty()) return {};
  bool progressed = false;
  TRY(database_.transact([&](Sql& sql) {
    for (const auto& [token, error] : results) {
      progressed = finish_step(sql, node, static_cast<std::int64_t>(token), error) || progressed;
    }
    return Result<>();
  }));
  if (progressed) registry_.revise({node});
  return {};
}

Result<> Operations::expire(WallTime time) {
  Strings nodes;
  TRY(database_.transact([&](Sql& sql) {
    std::vector<std::int64_t> tokens;
    for (auto row = sql.query("SELECT node, token FROM steps JOIN operations ON id = operation "
                              "WHERE state = 'pending' AND deadline <= ?",
                              unix_ms(time));
         row.executeStep();) {
      nodes.push_back(row.getColumn(0).getString());
      tokens.push_back(row.getColumn(1).getInt64());
    }
    for (std::size_t i = 0; i < tokens.size(); ++i)
      finish_step(sql, nodes[i], tokens[i], "timed out");
    sql.run("DELETE FROM operations WHERE deadline < ?", unix_ms(time - 24h * 7));
    return Result<>();
  }));
  registry_.revise(nodes);
  return {};
}

}  // namespace davit::manager
