#include "daemon/store/event_log.h"

#include <set>

namespace davit::manager {
namespace {

void count_event(Sql& sql, const std::string& kind, std::string_view level) {
  // Agents choose the kinds, and each becomes a series in Prometheus.
  constexpr int kMostKinds = 256;
  if (sql.run("UPDATE event_counts SET count = count + 1 WHERE kind = ? AND level = ?", kind,
              level) > 0) {
    return;
  }
  sql.run("INSERT INTO event_counts SELECT ?, ?, 1 WHERE (SELECT count(*) FROM event_counts) < ?",
          kind, level, kMostKinds);
}

}  // namespace

void record_event(Sql& sql, const Event& event) {
  constexpr std::size_t kLongestMessage = 1000;
  const std::string kind = printable(event.kind.substr(0, 64));
  sql.run(
      "INSERT INTO events (time, level, kind, node, card, job, user, actor, message) "
      "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
      unix_ms(event.time), log::level_name(event.level), kind, event.node, event.card, event.job,
      event.user, event.actor, printable(event.message.substr(0, kLongestMessage)));
  count_event(sql, kind, log::level_name(event.level));
  // An agent's routine events are in its own log.
  if (event.id == 0 || event.level != log::Level::info) {
    log::write(event.level,
               fmt::format("{}{}{}", event.node.empty() ? "" : event.node + ": ",
                           event.actor.empty() ? "" : event.actor + " ", event.message));
  }
}

void record_event(Database& database, const Event& event) {
  log::if_failed(database.transact([&](Sql& sql) {
    record_event(sql, event);
    return Result<>();
  }));
}

Result<std::vector<Event>> list_events(Database& database, const EventFilter& filter) {
  const std::set<std::string> nodes(filter.nodes.begin(), filter.nodes.end());
  return database.transact([&](Sql& sql) -> Result<std::vector<Event>> {
    auto row = sql.query(
        "SELECT id, time, level, kind, node, card, job, actor, message, user FROM events "
        "WHERE time >= ?1 AND (?2 IS NULL OR job = ?2) AND (NOT ?3 OR actor != '') "
        "AND ?4 IN ('', actor) AND (?5 IS NULL OR user = ?5) ORDER BY id DESC",
        unix_ms(filter.since), filter.job, filter.changes, filter.actor, filter.user);
    std::vector<Event> events;
    while (events.size() < filter.limit && row.executeStep()) {
      if (!nodes.empty() && !nodes.contains(row.getColumn(4).getString())) continue;
      events.push_back(
          {.id = static_cast<std::uint64_t>(row.getColumn(0).getInt64()),
           .time = from_unix_ms(row.getColumn(1).getInt64()),
           .level = log::parse_level(row.getColumn(2).getString()).value_or(log::Level::info),
           .kind = row.getColumn(3).getString(),
           .node = row.getColumn(4).getString(),
           .card = optional_column<int>(row.getColumn(5)),
           .job = optional_column<JobId>(row.getColumn(6)),
           .user = optional_column<uid_t>(row.getColumn(9)),
           .actor = row.getColumn(7).getString(),
           .message = row.getColumn(8).getString()});
    }
    std::ranges::reverse(events);
    return events;
  });
}

Result<> trim_events(Database& database, int most) {
  return database.transact([&](Sql& sql) {
    for (const char* sort : {"actor = ''", "actor != ''"}) {
      const std::string trim = fmt::format(
          "DELETE FROM events WHERE {0} AND "
          "id <= (SELECT id FROM events WHERE {0} ORDER BY id DESC LIMIT 1 OFFSET ?)",
          sort);
      sql.run(trim.c_str(), most);
    }
    return Result<>();
  });
}

Result<std::vector<EventCount>> count_events(Database& database) {
  return database.transact([](Sql& sql) -> Result<std::vector<EventCount>> {
    std::vector<EventCount> counts;
    for (auto row = sql.query("SELECT kind, level, count FROM event_counts"); row.executeStep();) {
      counts.push_back({row.getColumn(0).getString(), row.getColumn(1).getString(),
                        static_cast<std::uint64_t>(row.getColumn(2).getInt64())});
    }
    return counts;
  });
}

}  // namespace davit::manager
