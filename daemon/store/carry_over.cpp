#include "daemon/store/carry_over.h"

#include <SQLiteCpp/Backup.h>

#include "daemon/fpga/catalog_tables.h"
#include "daemon/pki/key_records.h"
#include "rpc/database_schema.h"

namespace davit::manager {
namespace {

std::string text_at(const SQLite::Statement& row, int column) {
  return row.getColumn(column).getString();
}

void carry_revocations(Sql& from, Sql& to) {
  for (auto row = from.query("SELECT key, content FROM documents WHERE part = ?", kRevokedPart);
       row.executeStep();) {
    to.run("REPLACE INTO documents VALUES (?, ?, ?)", kRevokedPart, text_at(row, 0),
           text_at(row, 1));
  }
}

void carry_limits(Sql& from, Sql& to) {
  for (auto row = from.query("SELECT name FROM firmware_limits"); row.executeStep();) {
    const std::string name = text_at(row, 0);
    const Limits later = read_limits(from, name);
    if (!later.open()) store_limits(to, name, narrowed(later, read_limits(to, name)), "");
  }
}

void carry_drains(Sql& from, Sql& to) {
  for (auto row = from.query("SELECT node, bdf, reason FROM card_drains"); row.executeStep();) {
    to.run("REPLACE INTO card_drains VALUES (?, ?, ?)", text_at(row, 0), text_at(row, 1),
           text_at(row, 2));
  }
  for (auto row = from.query("SELECT node, reason FROM node_drains WHERE NOT lifting");
       row.executeStep();) {
    to.run("REPLACE INTO node_drains VALUES (?, ?, 0)", text_at(row, 0), text_at(row, 1));
  }
}

void carry_versions(Sql& from, Sql& to) {
  for (const Firmware& firmware : read_catalog(from)) {
    const auto& [name, version] = firmware.id;
    const int restored = to.run(
        "UPDATE firmware SET promoted = iif(?3, 0, promoted), retired = retired OR ?4 "
        "WHERE name = ?1 AND version = ?2",
        name, version, firmware.staged || firmware.retired, firmware.retired);
    if (restored == 0) remember_removed(to, firmware);
  }
  for (auto row = from.query("SELECT name, version, bits FROM removed_firmware");
       row.executeStep();) {
    to.run("INSERT OR IGNORE INTO removed_firmware VALUES (?, ?, ?)", text_at(row, 0),
           text_at(row, 1), text_at(row, 2));
  }
}

}  // namespace

void carry_limits_of_snapshot(std::string_view snapshot, Sql& to) {
  std::map<std::string, Limits> limits;
  for (const std::string& line : split(snapshot, "\n")) {
    const Strings words = split(line, " ");
    if (words.size() < 4 || words[0] != "limit") continue;
    Limits& of_name = limits[words[1]];
    (words[2] == "group" ? of_name.groups : of_name.accounts).push_back(words[3]);
  }
  for (const auto& [name, later] : limits)
    store_limits(to, name, narrowed(later, read_limits(to, name)), "");
}

Strings carry_over(const Path& from, Sql& to) {
  Strings losses;
  for (const auto& [carry, loss] :
       {std::pair(&carry_revocations, "credentials revoked since the backup are valid again"),
        {&carry_limits, "limits set since the backup hold only as far as the snapshot has them"},
        {&carry_drains, "cards drained since the backup are in service"},
        {&carry_versions, "versions added or withdrawn since the backup are forgotten"}}) {
    try {
      // For writing, so that a transaction that a kill cut short is undone.
      SQLite::Database old(from.native(), SQLite::OPEN_READWRITE);
      SQLite::Database copy("", SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE);
      const unsigned version = old.execAndGet("PRAGMA user_version").getUInt();
      const bool outdated = carry == &carry_versions && version < rpc::kCatalogSchemaVersion;
      if (outdated) {
        SQLite::Backup(copy, old).executeStep();
        rpc::migrate(copy, rpc::kCatalogSchemaVersion);
      }
      Sql source(outdated ? copy : old);
      carry(source, to);
    } catch (const SQLite::Exception& error) {
      losses.push_back(fmt::format("{}: {}: {}", loss, from.native(), error.what()));
    }
  }
  return losses;
}

}  // namespace davit::manager
