#pragma once

#include <SQLiteCpp/SQLiteCpp.h>

#include <memory>
#include <optional>

#include <functional>
#include "common/mutex.h"
#include "common/os/files.h"

namespace davit::manager {

// An open transaction.
class Sql {
 public:
  explicit Sql(SQLite::Database& database) : database_(database) {}

  // Step through the rows with `executeStep`.
  template <class... Values>
  SQLite::Statement query(const char* sql, const Values&... values) {
    SQLite::Statement statement(database_, sql);
    [[maybe_unused]] int position = 0;
    (bind(statement, ++position, values), ...);
    return statement;
  }

  // Returns the number of rows changed.
  template <class... Values>
  int run(const char* sql, const Values&... values) {
    return query(sql, values...).exec();
  }

  std::int64_t last_row() const { return database_.getLastInsertRowid(); }

 private:
  template <class Value>
  static void bind(SQLite::Statement& statement, int position, const Value& value) {
    if constexpr (requires { value.has_value(); }) {
      if (value) bind(statement, position, *value);
    } else if constexpr (std::is_convertible_v<Value, std::string_view>) {
      statement.bind(position, std::string(value));
    } else {
      statement.bind(position, static_cast<std::int64_t>(value));
    }
  }

  SQLite::Database& database_;
};

template <class T>
std::optional<T> optional_column(const SQLite::Column& column) {
  return column.isNull() ? std::nullopt : std::optional(static_cast<T>(column.getInt64()));
}

class Database {
 public:
  // Creates the file if there is none, and migrates an earlier release's. Refuses a later one's,
  // and fails with `invalid` if the file is empty or damaged.
  static Result<std::unique_ptr<Database>> open(const Path& file);

  // Hears of damage that a transaction meets. Set it before other threads use the database.
  void on_damage(std::function<void(const Error&)> listener) { on_damage_ = std::move(listener); }

  // Runs `work`, which takes an Sql& and returns a Result, as one transaction: on disk before this
  // returns success, and undone otherwise. Thread-safe; do not nest it.
  template <class Work>
  auto transact(Work work) -> std::invoke_result_t<Work, Sql&> {
    const MutexLock lock(mutex_);
    try {
      SQLite::Transaction transaction(database_);
      Sql sql(database_);
      auto result = work(sql);
      if (result) transaction.commit();
      return result;
    } catch (const SQLite::Exception& error) {
      return failure(error);
    }
  }

  // The bytes of the file between two transactions. It needs no room on the disk.
  Result<std::string> copy();

 private:
  explicit Database(const Path& file);
  Failure failure(const SQLite::Exception& error) const;
  std::function<void(const Error&)> on_damage_;
  Mutex mutex_;
  SQLite::Database database_;
};

}  // namespace davit::manager
