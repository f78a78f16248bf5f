#include "daemon/fpga/shells/store.h"

#include "daemon/fpga/operation_steps.h"
#include "daemon/store/event_log.h"

namespace davit::manager {
namespace {

Event event_of(const ShellChange& change) {
  return {.level = change.stage == Stage::failed ? log::Level::error : log::Level::info,
          .kind = fmt::format("shell_{}", stage_name(change.stage)),
          .node = change.node,
          .job = change.job,
          .message = fmt::format("shell change {} to {}: {}{}{}", change.id, change.shell,
                                 stage_name(change.stage), change.detail.empty() ? "" : ": ",
                                 change.detail)};
}

}  // namespace

std::vector<ShellChange> read_shell_changes(Sql& sql) {
  std::vector<ShellChange> changes;
  auto row = sql.query("SELECT * FROM shell_changes JOIN operations ON id = operation ORDER BY id");
  const auto text = [&](const char* name) { return row.getColumn(name).getString(); };
  const auto time = [&](const char* name) { return from_unix_ms(row.getColumn(name).getInt64()); };
  while (row.executeStep()) {
    changes.push_back({row.getColumn("id").getInt64(), text("node"), text("board"), text("shell"),
                       text("old_shell"), optional_column<JobId>(row.getColumn("job")),
                       parse_stage(text("stage")), parse_stage(text("outcome")), text("detail"),
                       time("since"), time("deadline"), text("boot_id"), time("booted_at")});
  }
  return changes;
}

std::int64_t insert_shell_change(Sql& sql, const ShellChange& change, const std::string& actor) {
  sql.run(
      "INSERT INTO operations (kind, actor, firmware, version, deadline) VALUES ('shell', ?, '', "
      "'', ?)",
      actor, unix_ms(change.deadline));
  ShellChange stored = change;
  stored.id = sql.last_row();
  sql.run("INSERT INTO shell_changes VALUES (?, ?, ?, ?, ?, ?, ?, 'done', '', ?, '', 0)", stored.id,
          change.node, change.board, change.shell, change.old_shell, change.job,
          stage_name(change.stage), unix_ms(change.since));
  Event event = event_of(stored);
  event.actor = actor;
  record_event(sql, event);
  return stored.id;
}

void update_shell_change(Sql& sql, const ShellChange& before, const ShellChange& after,
                         std::span<const Card> cards) {
  const int updated = sql.run(
      "UPDATE shell_changes SET job = ?, stage = ?, outcome = ?, detail = ?, since = ?, boot_id = "
      "?, "
      "booted_at = ? WHERE operation = ? AND stage = ?",
      after.job, stage_name(after.stage), stage_name(after.outcome), after.detail,
      unix_ms(after.since), after.boot_id, unix_ms(after.booted_at), after.id,
      stage_name(before.stage));
  if (updated == 0) return;
  sql.run("UPDATE operations SET deadline = ? WHERE id = ?", unix_ms(after.deadline), after.id);
  if (after.stage == before.stage) return;
  if (after.stage != Stage::lifting) record_event(sql, event_of(after));
  skip_open_steps(sql, after.id, "the operation has ended");
  for (const Card& card : cards) {
    if (after.stage != Stage::flashing || card.shell.board() != after.board) continue;
    // A card that is gone cannot be flashed, and should not cost the others their shell.
    const bool out = card.state == fpga::CardState::faulty;
    insert_step(sql, after.id,
                {.card = {after.node, card.index},
                 .bdf = card.bdf,
                 .state = out ? "skipped" : "pending",
                 .detail = out ? "it is faulty" : ""});
  }
}

std::optional<Result<>> outcome_of_flash(Sql& sql, std::int64_t id) {
  Result<> outcome = fail("no card could be flashed");
  bool failed = false;
  for (const Step& step : read_steps(sql, id)) {
    if (step.state == "pending") return std::nullopt;
    if (step.state == "done" && !failed) outcome = {};
    if (step.state != "failed" || std::exchange(failed, true)) continue;
    outcome = fail("card {}: {}", step.card.index, step.detail);
  }
  return outcome;
}

}  // namespace davit::manager
