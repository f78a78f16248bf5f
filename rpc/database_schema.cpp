#include "rpc/database_schema.h"

#include <SQLiteCpp/Statement.h>
#include <SQLiteCpp/Transaction.h>

#include <array>
#include <set>

#include "common/text.h"

namespace davit::rpc {
namespace {

// The schema of the first release. Times are milliseconds since 1970, and lists have one item a
// line.
constexpr unsigned kFirstSchemaVersion = 4;
constexpr const char* kFirstSchema = R"sql(
CREATE TABLE nodes (
  name TEXT PRIMARY KEY, agent_version TEXT NOT NULL, last_seen INTEGER NOT NULL,
  event_epoch INTEGER NOT NULL DEFAULT 0, last_event INTEGER NOT NULL DEFAULT 0);
CREATE TABLE cards (
  node TEXT NOT NULL REFERENCES nodes, position INTEGER NOT NULL, bdf TEXT NOT NULL,
  shell TEXT NOT NULL, interface_uuids TEXT NOT NULL, state TEXT NOT NULL, reason TEXT NOT NULL,
  firmware TEXT NOT NULL, version TEXT NOT NULL, uuid TEXT NOT NULL, job INTEGER, user INTEGER,
  loads INTEGER NOT NULL, scrubs INTEGER NOT NULL, PRIMARY KEY (node, position));
CREATE TABLE node_drains (node TEXT PRIMARY KEY, reason TEXT NOT NULL, lifting INTEGER NOT NULL);
CREATE TABLE card_drains (
  node TEXT NOT NULL, bdf TEXT NOT NULL, reason TEXT NOT NULL, PRIMARY KEY (node, bdf));

CREATE TABLE firmware (
  id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, version TEXT NOT NULL,
  description TEXT NOT NULL, added_by TEXT NOT NULL, added_at INTEGER NOT NULL,
  contents TEXT NOT NULL DEFAULT '{}', UNIQUE (name, version));
CREATE TABLE images (
  firmware INTEGER NOT NULL REFERENCES firmware ON DELETE CASCADE, digest TEXT NOT NULL,
  size INTEGER NOT NULL, uuid TEXT NOT NULL, platform TEXT NOT NULL, interface_uuid TEXT NOT NULL,
  kernels TEXT NOT NULL, PRIMARY KEY (firmware, digest));
CREATE TABLE firmware_limits (
  name TEXT PRIMARY KEY, accounts TEXT NOT NULL, user_groups TEXT NOT NULL);

CREATE TABLE operations (
  id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, actor TEXT NOT NULL,
  firmware TEXT NOT NULL, version TEXT NOT NULL, deadline INTEGER NOT NULL,
  at_once INTEGER NOT NULL DEFAULT 0, max_failures INTEGER);
CREATE TABLE steps (
  operation INTEGER NOT NULL REFERENCES operations ON DELETE CASCADE,
  token INTEGER NOT NULL UNIQUE, node TEXT NOT NULL, position INTEGER NOT NULL, bdf TEXT NOT NULL,
  digest TEXT NOT NULL, state TEXT NOT NULL, detail TEXT NOT NULL,
  target TEXT NOT NULL DEFAULT '', previous TEXT NOT NULL DEFAULT '');
CREATE INDEX steps_of_operation ON steps (operation);
CREATE INDEX pending_steps ON steps (node) WHERE state = 'pending';
CREATE TABLE shell_changes (
  operation INTEGER PRIMARY KEY REFERENCES operations ON DELETE CASCADE, node TEXT NOT NULL,
  board TEXT NOT NULL, shell TEXT NOT NULL, old_shell TEXT NOT NULL, job INTEGER,
  stage TEXT NOT NULL, outcome TEXT NOT NULL, detail TEXT NOT NULL, since INTEGER NOT NULL,
  boot_id TEXT NOT NULL, booted_at INTEGER NOT NULL);

CREATE TABLE events (
  id INTEGER PRIMARY KEY AUTOINCREMENT, time INTEGER NOT NULL, level TEXT NOT NULL,
  kind TEXT NOT NULL, node TEXT NOT NULL, card INTEGER, job INTEGER, actor TEXT NOT NULL,
  message TEXT NOT NULL);
CREATE INDEX changes ON events (id) WHERE actor != '';
CREATE INDEX routine_events ON events (id) WHERE actor = '';
CREATE TABLE event_counts (
  kind TEXT NOT NULL, level TEXT NOT NULL, count INTEGER NOT NULL, PRIMARY KEY (kind, level));

CREATE TABLE usage (
  whole_day INTEGER NOT NULL, start INTEGER NOT NULL, user INTEGER NOT NULL,
  firmware TEXT NOT NULL, card_ms INTEGER NOT NULL, loads INTEGER NOT NULL, jobs INTEGER NOT NULL,
  queue_ms INTEGER NOT NULL, setup_ms INTEGER NOT NULL,
  PRIMARY KEY (whole_day, start, user, firmware)) WITHOUT ROWID;
CREATE TABLE usage_batches (node TEXT PRIMARY KEY, epoch INTEGER NOT NULL, id INTEGER NOT NULL);

CREATE TABLE documents (
  part TEXT NOT NULL, key TEXT NOT NULL, content TEXT NOT NULL, PRIMARY KEY (part, key));
)sql";

// `promoted` orders the times that versions became current, and is 0 while one is staged or
// retired. `bits` identifies a removed version's files; the event log knows only their names.
constexpr const char* kVersionStates = R"sql(
ALTER TABLE events ADD COLUMN user INTEGER;
ALTER TABLE firmware ADD COLUMN promoted INTEGER NOT NULL DEFAULT 0;
ALTER TABLE firmware ADD COLUMN promoted_at INTEGER NOT NULL DEFAULT 0;
ALTER TABLE firmware ADD COLUMN retired INTEGER NOT NULL DEFAULT 0;
ALTER TABLE firmware ADD COLUMN held_back INTEGER NOT NULL DEFAULT 0;
ALTER TABLE firmware ADD COLUMN stateless INTEGER NOT NULL DEFAULT 0;
UPDATE firmware SET promoted = id, promoted_at = added_at;
ALTER TABLE images ADD COLUMN proven INTEGER NOT NULL DEFAULT 0;
ALTER TABLE images ADD COLUMN failure TEXT NOT NULL DEFAULT '';
UPDATE images SET proven = 1 WHERE uuid IN (SELECT uuid FROM cards WHERE firmware != '');
CREATE TABLE removed_firmware (
  name TEXT NOT NULL, version TEXT NOT NULL, bits TEXT NOT NULL, PRIMARY KEY (name, version));
INSERT OR IGNORE INTO removed_firmware
  SELECT substr(message, 9, instr(message, '@') - 9), substr(message, instr(message, '@') + 1), ''
  FROM events WHERE kind = 'firmware_removed' AND actor != '';
DELETE FROM removed_firmware WHERE (name, version) IN (SELECT name, version FROM firmware);
)sql";

constexpr const char* kUsageByPlace = R"sql(
ALTER TABLE usage RENAME TO old_usage;
CREATE TABLE usage (
  whole_day INTEGER NOT NULL, start INTEGER NOT NULL, user INTEGER NOT NULL,
  firmware TEXT NOT NULL, account TEXT NOT NULL, node TEXT NOT NULL, card_ms INTEGER NOT NULL,
  loads INTEGER NOT NULL, jobs INTEGER NOT NULL, queue_ms INTEGER NOT NULL,
  setup_ms INTEGER NOT NULL,
  PRIMARY KEY (whole_day, start, user, firmware, account, node)) WITHOUT ROWID;
INSERT INTO usage
  SELECT whole_day, start, user, firmware, '', '', card_ms, loads, jobs, queue_ms, setup_ms
  FROM old_usage;
DROP TABLE old_usage;
)sql";

// Each makes the next version. None ever changes once it is released.
constexpr std::array kMigrations{kFirstSchema, kVersionStates, kUsageByPlace};
static_assert(kFirstSchemaVersion + kMigrations.size() - 1 == kSchemaVersion);

unsigned version_of(SQLite::Database& database) {
  return database.execAndGet("PRAGMA user_version").getUInt();
}

std::set<std::string> columns_of(const SQLite::Database& database) {
  std::set<std::string> columns;
  SQLite::Statement row(database,
                        "SELECT t.name || '.' || c.name FROM sqlite_master t, "
                        "pragma_table_info(t.name) c WHERE t.type = 'table'");
  while (row.executeStep()) columns.insert(row.getColumn(0).getString());
  return columns;
}

}  // namespace

void migrate(SQLite::Database& database, unsigned target) {
  const unsigned found = version_of(database);
  if (found == target) return;
  SQLite::Transaction transaction(database);
  for (unsigned next = std::max(found + 1, kFirstSchemaVersion); next <= target; ++next) {
    database.exec(kMigrations.at(next - kFirstSchemaVersion));
  }
  database.exec(fmt::format("PRAGMA user_version = {}", target));
  transaction.commit();
}

Result<> check_database(SQLite::Database& database) {
  const unsigned version = version_of(database);
  if (version == 0) return fail(ErrorKind::invalid, "it is empty");
  if (version > kSchemaVersion) {
    return fail(ErrorKind::conflict,
                "it has schema {} and this release knows up to {}; upgrade Davit", version,
                kSchemaVersion);
  }
  if (version < kFirstSchemaVersion)
    return fail(ErrorKind::conflict, "it has schema {}, which no release has had", version);
  const std::string verdict = database.execAndGet("PRAGMA integrity_check(1)").getString();
  if (verdict != "ok") return fail(ErrorKind::invalid, "it is damaged: {}", printable(verdict));

  SQLite::Database model(":memory:", SQLite::OPEN_READWRITE);
  migrate(model, version);
  const std::set<std::string> present = columns_of(database);
  for (const std::string& column : columns_of(model)) {
    if (!present.contains(column))
      return fail(ErrorKind::invalid, "it is damaged: it lacks {}", column);
  }
  return {};
}

}  // namespace davit::rpc
