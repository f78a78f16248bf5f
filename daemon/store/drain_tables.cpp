#include "daemon/store/drain_tables.h"

#include "daemon/store/event_log.h"

namespace davit::manager {
namespace {

// Empty for a resume.
Result<std::string> checked_reason(const DrainChange& change) {
  constexpr std::size_t kLongestReason = 200;
  if (!change.reason) return "";
  std::string reason(trim(printable(*change.reason)));
  if (reason.empty() || reason.size() > kLongestReason) {
    return fail(ErrorKind::invalid, "a drain needs a reason of 1 to {} bytes", kLongestReason);
  }
  return reason;
}

Event drain_event(std::string_view what, const std::string& reason, const std::string& actor) {
  const std::string verb = reason.empty() ? "resumed" : "drained";
  return {.kind = fmt::format("{}_{}", what, verb),
          .actor = actor,
          .message = fmt::format("{} the {}{}{}", verb, what, reason.empty() ? "" : ": ", reason)};
}

}  // namespace

Result<> change_node_drains(Database& database, const NodeRegistry& registry, const Strings& nodes,
                            const DrainChange& change) {
  const std::string reason = TRY(checked_reason(change));
  for (const std::string& node : nodes) TRY(registry.node(node));
  Event event = drain_event("node", reason, change.actor);
  return database.transact([&](Sql& sql) {
    for (const std::string& node : nodes) {
      sql.run("REPLACE INTO node_drains VALUES (?, ?, ?)", node, reason, reason.empty());
      event.node = node;
      record_event(sql, event);
    }
    return Result<>();
  });
}

Result<> change_card_drains(Database& database, const NodeRegistry& registry,
                            std::span<const CardId> cards, const DrainChange& change) {
  const std::string reason = TRY(checked_reason(change));
  // By address, since a node that loses its state may number its cards anew.
  Strings addresses;
  for (const CardId& id : cards) {
    const Card card = TRY(registry.card(id));
    addresses.push_back(card.bdf);
  }
  Event event = drain_event("card", reason, change.actor);
  return database.transact([&](Sql& sql) {
    for (std::size_t i = 0; i < cards.size(); ++i) {
      event.node = cards[i].node;
      event.card = cards[i].index;
      const int changed = reason.empty()
                              ? sql.run("DELETE FROM card_drains WHERE node = ? AND bdf = ?",
                                        event.node, addresses[i])
                              : sql.run("REPLACE INTO card_drains VALUES (?, ?, ?)", event.node,
                                        addresses[i], reason);
      if (changed > 0) record_event(sql, event);
    }
    return Result<>();
  });
}

Result<std::vector<NodeDrain>> node_drains(Database& database) {
  return database.transact([](Sql& sql) -> Result<std::vector<NodeDrain>> {
    std::vector<NodeDrain> drains;
    for (auto row = sql.query("SELECT node, reason, lifting FROM node_drains");
         row.executeStep();) {
      drains.push_back({row.getColumn(0).getString(), row.getColumn(1).getString(),
                        row.getColumn(2).getInt() != 0});
    }
    return drains;
  });
}

Result<> forget_lifted_drain(Database& database, const std::string& node) {
  return database.transact([&](Sql& sql) {
    sql.run("DELETE FROM node_drains WHERE node = ? AND lifting", node);
    return Result<>();
  });
}

Result<std::map<std::string, std::string>> card_drains(Database& database,
                                                       const std::string& node) {
  return database.transact([&](Sql& sql) -> Result<std::map<std::string, std::string>> {
    std::map<std::string, std::string> reasons;
    for (auto row = sql.query("SELECT bdf, reason FROM card_drains WHERE node = ?", node);
         row.executeStep();) {
      reasons[row.getColumn(0).getString()] = row.getColumn(1).getString();
    }
    return reasons;
  });
}

Result<CardDrains> card_drains(Database& database) {
  return database.transact([](Sql& sql) -> Result<CardDrains> {
    CardDrains drains;
    for (auto row = sql.query("SELECT node, bdf, reason FROM card_drains"); row.executeStep();) {
      drains[row.getColumn(0).getString()][row.getColumn(1).getString()] =
          row.getColumn(2).getString();
    }
    return drains;
  });
}

}  // namespace davit::manager
