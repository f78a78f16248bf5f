#include "daemon/store/database.h"

#include <sqlite3.h>

#include <array>
#include "rpc/database_schema.h"

namespace davit::manager {
namespace {

bool is_damage(const SQLite::Exception& error) {
  return error.getErrorCode() == SQLITE_CORRUPT || error.getErrorCode() == SQLITE_NOTADB;
}

// Under another name at first, so that an empty database is always a damaged one.
Result<> create_database(const Path& file) {
  StagedFile staged = TRY(StagedFile::create(file.parent_path(), 0600));
  SQLite::Database fresh(staged.path().native(), SQLite::OPEN_READWRITE);
  fresh.exec("PRAGMA journal_mode = MEMORY");
  rpc::migrate(fresh);
  return staged.commit(file, Survives::power_loss);
}

}  // namespace

Database::Database(const Path& file)
    : database_(file.native(), SQLite::OPEN_READWRITE,
                /*aBusyTimeoutMs=*/5000) {
  // Not WAL, which does not work on a network file system.
  database_.exec("PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL");
  database_.exec("PRAGMA foreign_keys = ON");
}

Result<std::unique_ptr<Database>> Database::open(const Path& file) try {
  if (!path_exists(file)) TRY(create_database(file));
  std::unique_ptr<Database> opened(new Database(file));
  TRY(about(file.native(), rpc::check_database(opened->database_)));
  rpc::migrate(opened->database_);
  return opened;
} catch (const SQLite::Exception& error) {
  return fail(is_damage(error) ? ErrorKind::invalid : ErrorKind::failed, "{}: {}", file.native(),
              error.what());
}

Failure Database::failure(const SQLite::Exception& error) const {
  Failure failed = fail("{}: {}", database_.getFilename(), error.what());
  if (is_damage(error) && on_damage_) on_damage_(failed.value());
  return failed;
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
