#include "daemon/store/database.h"

#include <sqlite3.h>

#include <array>

namespace davit::manager {
namespace {

// The schema of the first release. Times are milliseconds since 1970, and lists have one item a
// line.
constexpr unsigned kSchemaVersion = 4;
constexpr const char* kSchema = R"sql(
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
  kind TEXT NOT NULL, node TEXT NOT NULL, card INTEGER, job INTEGER, user INTEGER, actor TEXT NOT NULL,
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

}  // namespace

Database::Database(const Path& file)
    : database_(file.native(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE,
                /*aBusyTimeoutMs=*/5000) {
  // Not WAL, which does not work on a network file system.
  database_.exec("PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL");
  database_.exec("PRAGMA foreign_keys = ON");
}

Result<std::unique_ptr<Database>> Database::open(const Path& file) try {
  std::unique_ptr<Database> opened(new Database(file));
  SQLite::Database& database = opened->database_;
  const auto found = database.execAndGet("PRAGMA user_version").getUInt();
  if (found > kSchemaVersion) {
    return fail(ErrorKind::conflict,
                "{} has schema {} and this release knows up to {}; upgrade Davit", file.native(),
                found, kSchemaVersion);
  }
  if (found == kSchemaVersion) return opened;
  if (found != 0)
    return fail(ErrorKind::conflict, "{} has schema {}, which no release has had", file.native(),
                found);
  SQLite::Transaction transaction(database);
  database.exec(kSchema);
  database.exec(fmt::format("PRAGMA user_version = {}", kSchemaVersion));
  transaction.commit();
  return opened;
} catch (const SQLite::Exception& error) {
  return fail("{}: {}", file.native(), error.what());
}

Result<std::string> Database::copy() {
  return transact([&](Sql&) -> Result<std::string> {
    sqlite3_int64 size = 0;
    const std::unique_ptr<unsigned char, void (*)(void*)> bytes(
        sqlite3_serialize(database_.getHandle(), "main", &size, 0), sqlite3_free);
    if (!bytes) return fail("cannot copy {}: {}", database_.getFilename(), database_.getErrorMsg());
    return std::string(reinterpret_cast<const char*>(bytes.get()), size);
  });
}

}  // namespace davit::manager
