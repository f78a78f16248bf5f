#include "daemon/pki/key_records.h"

namespace davit::manager {

Json new_key_record(const std::optional<rpc::Identity>& holder) {
  constexpr int kVersion = 1;
  if (!holder) return {{"version", kVersion}};
  return {{"version", kVersion}, {"role", role_name(holder->role)}, {"name", holder->name}};
}

void store_key_record(Sql& sql, const char* part, const std::string& key, const Json& record) {
  sql.run("REPLACE INTO documents VALUES (?, ?, ?)", part, key, to_text(record));
}

Result<std::map<std::string, Json>> key_records(Database& database, const char* part) {
  return database.transact([&](Sql& sql) -> Result<std::map<std::string, Json>> {
    std::map<std::string, Json> records;
    for (auto row = sql.query("SELECT key, content FROM documents WHERE part = ?", part);
         row.executeStep();) {
      records[row.getColumn(0).getString()] =
          parse_json_object(row.getColumn(1).getString()).value_or(Json::object());
    }
    return records;
  });
}

}  // namespace davit::manager
