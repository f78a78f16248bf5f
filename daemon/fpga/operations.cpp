#include "daemon/fpga/operations.h"

#include "daemon/fpga/catalog_tables.h"
#include "daemon/fpga/shells/store.h"
#include "daemon/store/event_log.h"

namespace davit::manager {
namespace {

constexpr std::string_view kReprogram = "reprogram";
constexpr std::string_view kRollback = "rollback";
constexpr std::string_view kReset = "reset";
constexpr std::string_view kShell = "shell";
constexpr Duration kRemembered = 24h * 7;

// Returns the nodes whose orders have changed: none if the step had ended already.
Strings finish_step(Sql& sql, const NodeRegistry& registry, const std::string& node,
                    std::int64_t token, const std::string& error) {
  auto row = sql.query(
      "SELECT position, kind, id FROM steps JOIN operations ON id = operation "
      "WHERE token = ? AND node = ? AND state = 'pending'",
      token, node);
  if (!row.executeStep()) return {};
  std::string kind = row.getColumn(1).getString();
  if (kind == kShell) kind = "flash";
  record_event(sql, {.level = error.empty() ? log::Level::info : log::Level::warning,
                     .kind = kind + (error.empty() ? "_done" : "_failed"),
                     .node = node,
                     .card = row.getColumn(0).getInt(),
                     .message = kind + (error.empty() ? " done" : " failed: " + error)});
  const std::int64_t operation = row.getColumn(2).getInt64();
  sql.run("UPDATE steps SET state = ?, detail = ? WHERE token = ?",
          error.empty() ? "done" : "failed", error, token);
  Strings nodes = begin_further_nodes(sql, operation, registry);
  sql.run(
      "UPDATE firmware SET held_back = 0 WHERE held_back AND (name, version) = "
      "(SELECT firmware, version FROM operations WHERE id = ?1) AND NOT EXISTS "
      "(SELECT 1 FROM steps WHERE operation = ?1 AND state IN ('queued', 'pending', 'failed'))",
      operation);
  nodes.push_back(node);
  return nodes;
}

Step step_to_load(const std::string& node, const Card& card, const Firmware& firmware) {
  Step step{.card = {node, card.index},
            .bdf = card.bdf,
            .firmware = firmware.id,
            .previous = card.firmware};
  if (const Image* image = firmware.image_for(card.shell)) {
    step.digest = image->digest;
  } else {
    step.state = "skipped";
    step.detail = "no image for " + card.shell.name;
  }
  return step;
}

void sum_up(Operation& operation) {
  const std::vector<Step>& steps = operation.steps;
  const auto failed = std::ranges::count(steps, "failed", &Step::state);
  const auto cancelled = std::ranges::find_if(
      steps, [](const Step& step) { return step.detail.starts_with(kCancelledBy); });
  operation.state = std::ranges::any_of(steps, &Step::open) ? "running"
                    : failed > 0                            ? "failed"
                    : cancelled != steps.end()              ? "cancelled"
                                                            : "done";
  operation.detail = fmt::format("{} of {} done{}", std::ranges::count(steps, "done", &Step::state),
                                 counted(steps.size(), "card"),
                                 failed > 0 ? fmt::format(", {} failed", failed) : "");
  for (const Step& step : steps) {
    if (operation.nodes.empty() || operation.nodes.back() != step.card.node)
      operation.nodes.push_back(step.card.node);
  }
}

void sum_up(Operation& operation, const ShellChange& change) {
  operation.state = change.ended() ? stage_name(change.stage) : "running";
  if (!change.ended()) operation.stage = stage_name(change.stage);
  operation.subject = change.shell;
  operation.nodes = {change.node};
  operation.job = change.job;
  operation.detail = change.detail;
}

}  // namespace

Result<Operation> Operations::reprogram(const Strings& nodes, const Firmware& firmware,
                                        const Terms& terms) {
  if (firmware.retired) {
    return fail(ErrorKind::conflict, "{0} is retired; to bring it back: davit fw promote {0}",
                firmware.id.text());
  }
  std::vector<Step> steps;
  for (const std::string& name : nodes) {
    const Node node = TRY(registry_.node(name));
    for (const Card& card : node.cards) steps.push_back(step_to_load(name, card, firmware));
  }
  if (std::ranges::none_of(steps, &Step::open)) {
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

Result<std::optional<Operations::Reversal>> Operations::plan_reversal(
    std::int64_t id, std::span<const Firmware> catalog) const {
  const Operation undone = TRY(get(id));
  if (undone.kind != kReprogram && undone.kind != kRollback) {
    return fail(ErrorKind::invalid, "operation {} is no reprogramming", id);
  }
  if (undone.state == "running") {
    return fail(ErrorKind::conflict, "operation {0} is still running; first: davit op cancel {0}",
                id);
  }
  const auto subject = FirmwareId::parse(undone.subject).and_then([&](const FirmwareId& named) {
    return find_firmware(catalog, named);
  });
  if (!subject) return std::nullopt;
  if (undone.kind == kRollback && subject->staged) {
    return Reversal{find_firmware(catalog, {subject->id.name}).value_or(Firmware()).id,
                    subject->id};
  }
  const auto fallback = fallback_for(catalog, *subject);
  // Loading a version that has long been current in place of another firmware is no rollout.
  const bool is_rollout =
      wall_now() < subject->promoted_at + kRemembered ||
      std::ranges::any_of(
          undone.steps,
          [&](const Step& step) {
            return step.previous.name == subject->id.name && step.previous != subject->id;
          });
  if (!subject->current || !fallback || !is_rollout) return std::nullopt;
  return Reversal{subject->id, fallback->id};
}

Result<Operation> Operations::roll_back(std::int64_t id, std::span<const Firmware> catalog,
                                        const std::optional<Reversal>& reversal, Terms terms) {
  const Operation undone = TRY(get(id));
  std::vector<Step> steps;
  for (Step step : undone.steps) {
    // An idle card may have changed to the version before its step did anything.
    if (reversal && (step.previous.name.empty() || step.previous == reversal->withdrawn)) {
      step.previous = reversal->restored;
    }
    const auto card = registry_.card(step.card);
    // A step that was cancelled in the middle of its load has changed the card too.
    if (!card || (step.state == "skipped" && card->firmware != step.firmware)) continue;
    if (!reversal && step.previous == step.firmware) continue;
    auto before = find_firmware(catalog, step.previous);
    if (before && before->retired) before = find_firmware(catalog, {step.previous.name});
    steps.push_back(step_to_load(step.card.node, *card, before.value_or(Firmware())));
    if (before) continue;
    steps.back().detail = step.previous.name.empty()
                              ? "it held no firmware"
                              : step.previous.text() + " is no longer in the catalog";
  }
  if (!reversal && std::ranges::none_of(steps, &Step::open)) {
    return fail(ErrorKind::conflict,
                "no card of operation {} has an earlier firmware to go back to", id);
  }
  TRY(database_.transact([&](Sql& sql) {
    auto row = sql.query("SELECT at_once FROM operations WHERE id = ?", id);
    if (row.executeStep()) terms.at_once = row.getColumn(0).getUInt();
    return Result<>();
  }));
  return start(kRollback, reversal.value_or(Reversal()).withdrawn, steps, terms);
}

Result<> Operations::cancel(std::int64_t id, const std::string& actor) {
  const Operation operation = TRY(get(id));
  TRY(database_.transact([&](Sql& sql) {
    skip_open_steps(sql, id, std::string(kCancelledBy) + actor);
    record_event(sql, {.kind = "operation_cancelled",
                       .actor = actor,
                       .message = fmt::format("cancelled operation {}", id)});
    return Result<>();
  }));
  registry_.revise(operation.nodes);
  return {};
}

Result<Operation> Operations::start(std::string_view kind, const FirmwareId& firmware,
                                    std::span<const Step> steps, const Terms& terms) {
  if (terms.timeout <= 0ms || terms.timeout > 24h * 365) {
    return fail(ErrorKind::invalid, "the timeout must be between 1ms and 365d");
  }
  Strings nodes;
  const std::int64_t id = TRY(database_.transact([&](Sql& sql) -> Result<std::int64_t> {
    sql.run("INSERT INTO operations VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", kind, terms.actor,
            firmware.name, firmware.version, unix_ms(wall_now() + terms.timeout), terms.at_once,
            terms.max_failures);
    const std::int64_t operation = sql.last_row();
    for (const Step& step : steps) {
      insert_step(sql, operation, step);
      if (!step.open()) continue;
      record_event(sql, {.kind = fmt::format("{}_ordered", kind),
                         .node = step.card.node,
                         .card = step.card.index,
                         .actor = terms.actor,
                         .message = fmt::format("ordered a {}{}{}", kind,
                                                step.firmware.name.empty() ? "" : " with ",
                                                step.firmware.text())});
    }
    // Or idle cards would change to it by themselves, past the operation's terms.
    if (kind == kReprogram) {
      sql.run(
          "UPDATE firmware SET held_back = 1 WHERE name = ?1 AND version = ?2 AND "
          "EXISTS (SELECT 1 FROM firmware WHERE name = ?1 AND version != ?2)",
          firmware.name, firmware.version);
    }
    nodes = begin_further_nodes(sql, operation, registry_);
    return operation;
  }));
  registry_.revise(nodes);
  return get(id);
}

Result<std::vector<Operation>> Operations::read(std::optional<std::int64_t> id) const {
  return database_.transact([&](Sql& sql) -> Result<std::vector<Operation>> {
    std::vector<Operation> found;
    const std::vector<ShellChange> changes = read_shell_changes(sql);
    auto row = sql.query("SELECT * FROM operations WHERE ?1 IS NULL OR id = ?1 ORDER BY id", id);
    const auto text = [&](const char* name) { return row.getColumn(name).getString(); };
    while (row.executeStep()) {
      Operation operation{.id = row.getColumn("id").getInt64(),
                          .kind = text("kind"),
                          .subject = FirmwareId{text("firmware"), text("version")}.text(),
                          .actor = text("actor"),
                          .deadline = from_unix_ms(row.getColumn("deadline").getInt64())};
      operation.steps = read_steps(sql, operation.id);
      const auto change = std::ranges::find(changes, operation.id, &ShellChange::id);
      change == changes.end() ? sum_up(operation) : sum_up(operation, *change);
      found.push_back(std::move(operation));
    }
    return found;
  });
}

Result<std::vector<Operation>> Operations::list() const { return read(std::nullopt); }

Result<Operation> Operations::get(std::int64_t id) const {
  std::vector<Operation> found = TRY(read(id));
  if (found.empty())
    return fail(ErrorKind::not_found, "there is no operation {}; see: davit op list --all", id);
  for (Step& step : found[0].steps) {
    if (step.state == "queued") step.detail = "waiting for its turn";
    if (step.state == "pending") step.detail = what_it_waits_for(step.card);
  }
  return found[0];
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
        "SELECT bdf, token, kind, target, digest, shell FROM steps JOIN operations ON id = "
        "steps.operation "
        "LEFT JOIN shell_changes ON id = shell_changes.operation "
        "WHERE steps.node = ? AND state = 'pending' ORDER BY id",
        node);
    const auto text = [&](int column) { return row.getColumn(column).getString(); };
    std::map<std::string, fpga::Order> orders;
    while (row.executeStep()) {
      using Kind = fpga::Order::Kind;
      orders.try_emplace(
          text(0),
          fpga::Order{static_cast<std::uint64_t>(row.getColumn(1).getInt64()),
                      text(2) == kReset   ? Kind::reset
                      : text(2) == kShell ? Kind::flash
                                          : Kind::reprogram,
                      FirmwareId::parse(text(3)).value_or(FirmwareId()), text(4), text(5)});
    }
    return orders;
  });
}

Result<> Operations::take_results(const std::string& node,
                                  std::span<const fpga::OrderResult> results) {
  MutexLock lock(mutex_);
  if (results.empty() || std::ranges::equal(results, results_taken_[node])) return {};
  lock.unlock();
  Strings nodes;
  TRY(database_.transact([&](Sql& sql) {
    for (const auto& [token, error] : results) {
      std::ranges::copy(finish_step(sql, registry_, node, static_cast<std::int64_t>(token), error),
                        std::back_inserter(nodes));
    }
    return Result<>();
  }));
  registry_.revise(nodes);
  lock.lock();
  results_taken_[node].assign(results.begin(), results.end());
  return {};
}

Result<> Operations::expire(WallTime time) {
  Strings nodes;
  TRY(database_.transact([&](Sql& sql) {
    sql.run(
        "UPDATE steps SET state = 'pending' WHERE state = 'queued' AND "
        "operation IN (SELECT id FROM operations WHERE deadline <= ?)",
        unix_ms(time));
    std::vector<std::int64_t> tokens;
    for (auto row = sql.query("SELECT node, token FROM steps JOIN operations ON id = operation "
                              "WHERE state = 'pending' AND deadline <= ?",
                              unix_ms(time));
         row.executeStep();) {
      nodes.push_back(row.getColumn(0).getString());
      tokens.push_back(row.getColumn(1).getInt64());
    }
    for (std::size_t i = 0; i < tokens.size(); ++i)
      finish_step(sql, registry_, nodes[i], tokens[i], "timed out");
    sql.run(
        "DELETE FROM operations WHERE deadline < ? AND id NOT IN (SELECT operation FROM "
        "shell_changes "
        "WHERE stage NOT IN ('done', 'failed', 'cancelled'))",
        unix_ms(time - kRemembered));
    return Result<>();
  }));
  registry_.revise(nodes);
  return {};
}

}  // namespace davit::manager
