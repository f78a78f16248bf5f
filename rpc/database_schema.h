// The manager's schema. It is here because `davit backup --check` must judge a database as the
// manager would.
#pragma once

#include <SQLiteCpp/Database.h>

#include "common/result.h"

namespace davit::rpc {

inline constexpr unsigned kSchemaVersion = 6;
// The catalog's tables have not changed since.
inline constexpr unsigned kCatalogSchemaVersion = 5;

// Brings a new or checked database to this release's schema, in one transaction. It throws
// SQLite::Exception, as does the next.
void migrate(SQLite::Database& database, unsigned target = kSchemaVersion);

// Fails with `conflict` for a schema that this release does not know, and with `invalid` if the
// database is empty or damaged. It reads every page.
Result<> check_database(SQLite::Database& database);

}  // namespace davit::rpc
