#include "daemon/usage/usage_store.h"

#include "common/text.h"

namespace davit::manager {
namespace {

constexpr std::int64_t kNobody = -1;  // A key cannot be NULL.

// Generous, since an agent repeats a refused batch for ever.
Result<> check_usage_row(const UsageRow& row) {
  constexpr std::int64_t kLargest = std::int64_t{1} << 50;
  const auto is_name = [](const std::string& text) {
    return text.size() <= kLongestUsageName && text == printable(text);
  };
  const auto [card_ms, loads, jobs, queue_ms, setup_ms] = row.usage;
  const auto [least, most] = std::minmax({row.start_ms, card_ms, loads, jobs, queue_ms, setup_ms});
  if (least >= 0 && most <= kLargest && is_name(row.firmware) && is_name(row.account)) return {};
  return fail(ErrorKind::invalid, "a row of usage is out of range");
}

std::string adding_usage(std::string_view rows) {
  return fmt::format(
      "INSERT INTO usage {} ON CONFLICT (whole_day, start, user, firmware, account, node) "
      "DO UPDATE SET "
      "card_ms = card_ms + excluded.card_ms, loads = loads + excluded.loads, "
      "jobs = jobs + excluded.jobs, queue_ms = queue_ms + excluded.queue_ms, "
      "setup_ms = setup_ms + excluded.setup_ms",
      rows);
}

}  // namespace

Result<bool> store_usage(Database& database, const std::string& node, const UsageBatch& batch) {
  for (const UsageRow& row : batch.rows) TRY(check_usage_row(row));
  const std::string insert = adding_usage("VALUES (0, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)");
  return database.transact([&](Sql& sql) -> Result<bool> {
    const int advanced = sql.run(
        "INSERT INTO usage_batches VALUES (?1, ?2, ?3) "
        "ON CONFLICT (node) DO UPDATE SET epoch = ?2, id = ?3 WHERE epoch != ?2 OR id < ?3",
        node, batch.epoch, batch.id);
    if (advanced == 0) return false;
    for (const UsageRow& row : batch.rows) {
      const auto [card_ms, loads, jobs, queue_ms, setup_ms] = row.usage;
      sql.run(insert.c_str(), row.start_ms, row.user ? std::int64_t{*row.user} : kNobody,
              row.firmware, row.account, node, card_ms, loads, jobs, queue_ms, setup_ms);
    }
    return true;
  });
}

Result<std::vector<UsageRow>> sum_usage(Database& database, const UsageFilter& filter) {
  return database.transact([&](Sql& sql) -> Result<std::vector<UsageRow>> {
    auto row = sql.query(
        "SELECT nullif(user, ?4), firmware, sum(card_ms), sum(loads), sum(jobs), sum(queue_ms), "
        "sum(setup_ms), account, iif(?5, node, '') AS place FROM usage "
        "WHERE whole_day IN (0, 1) AND start >= ?1 AND start < ?2 AND (?3 IS NULL OR user = ?3) "
        "GROUP BY user, firmware, account, place",
        unix_ms(hour_of(filter.since)), unix_ms(hour_of(filter.until)), filter.user, kNobody,
        filter.by_node);
    const auto sum = [&](int column) { return row.getColumn(column).getInt64(); };
    std::vector<UsageRow> rows;
    while (row.executeStep()) {
      rows.push_back({.user = optional_column<uid_t>(row.getColumn(0)),
                      .firmware = row.getColumn(1).getString(),
                      .usage = {sum(2), sum(3), sum(4), sum(5), sum(6)},
                      .account = row.getColumn(7).getString(),
                      .node = row.getColumn(8).getString()});
    }
    return rows;
  });
}

Result<> roll_up_usage(Database& database, WallTime time, Duration keep) {
  const std::string merge = adding_usage(
      "SELECT 1, 1000 * strftime('%s', start / 1000, 'unixepoch', 'localtime', 'start of day', "
      "'utc'), user, firmware, account, node, card_ms, loads, jobs, queue_ms, setup_ms "
      "FROM usage WHERE whole_day = 0 AND start < ?");
  return database.transact([&](Sql& sql) {
    sql.run(merge.c_str(), unix_ms(time - kHourlyUsageAge));
    sql.run("DELETE FROM usage WHERE whole_day = 0 AND start < ?",
            unix_ms(time - std::min(kHourlyUsageAge, keep + 1h)));
    sql.run("DELETE FROM usage WHERE whole_day = 1 AND start < ?", unix_ms(time - keep - 24h));
    return Result<>();
  });
}

}  // namespace davit::manager
