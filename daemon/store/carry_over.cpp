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

void narrow_limits(const std::map<std::string, Limits>& limits, Sql& to) {
  for (const auto& [name, later] : limits)
    store_limits(to, name, narrowed(later, read_limits(to, name)), "");
}

void carry_limits(Sql& from, Sql& to) { narrow_limits(read_limits(from), to); }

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

// Returns whether the backup has that version.
bool carry_state(Sql& to, const FirmwareId& id, bool staged, bool retired) {
  return to.run(
             "UPDATE firmware SET promoted = iif(?3, 0, promoted), retired = retired OR ?4 "
             "WHERE name = ?1 AND version = ?2",
             id.name, id.version, staged || retired, retired) > 0;
}

void carry_versions(Sql& from, Sql& to) {
  for (const Firmware& firmware : read_catalog(from)) {
    if (!carry_state(to, firmware.id, firmware.staged, firmware.retired))
      remember_removed(to, firmware);
  }
  for (auto row = from.query("SELECT name, version, bits FROM removed_firmware");
       row.executeStep();) {
    to.run("INSERT OR IGNORE INTO removed_firmware VALUES (?, ?, ?)", text_at(row, 0),
           text_at(row, 1), text_at(row, 2));
  }
}

}  // namespace

void carry_over_snapshot(std::string_view snapshot, Sql& to) {
  std::map<std::string, Limits> limits;
  for (const std::string& line : split(snapshot, "\n")) {
    const Strings words = split(line, " ");
    if (words.size() < 4) continue;
    const FirmwareId id{words[1], words[2]};
    if (words[0] == "limit") {
      Limits& of_name = limits[words[1]];
      (words[2] == "group" ? of_name.groups : of_name.accounts).push_back(words[3]);
    } else if (words[0] == "firmware") {
      carry_state(to, id, words[3] == "staged", words[3] == "retired");
    } else if (words[0] == "bits" && !carry_state(to, id, false, false)) {
      to.run("INSERT OR IGNORE INTO removed_firmware VALUES (?, ?, ?)", id.name, id.version,
             words[3] == "-" ? "" : words[3]);
    }
  }
  narrow_limits(limits, to);
}

Strings carry_over(const Path& from, Sql& to) {
  Strings losses;
  for (const auto& [carry, loss] :
       {std::pair(&carry_revocations, "credentials revoked since the backup are valid again"),
        {&carry_limits, "limits set since the backup hold only as far as the snapshot has them"},
        {&carry_drains, "cards drained since the backup are in service"},
        {&carry_versions,
         "versions added or withdrawn since the backup are known only as far as the snapshot has "
         "them"}}) {
    try {
      // For writing, so that a transaction that a kill cut short is undone.
      SQLite::Database old(from.native(), SQLite::OPEN_READWRITE);
      SQLite::Database copy("", SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE);
      const unsigned version = old.execAndGet("PRAGMA user_version").getUInt();
      // An empty file has version 0.
      const bool outdated =
          carry == &carry_versions && version > 0 && version < rpc::kCatalogSchemaVersion;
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
