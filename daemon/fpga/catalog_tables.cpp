#include "daemon/fpga/catalog_tables.h"

#include "common/model/firmware_json.h"
#include "common/sha256.h"
#include "daemon/store/event_log.h"
#include "fpga/package/package.h"

namespace davit::manager {

std::vector<Firmware> read_catalog(Sql& sql, const std::string& only) {
  std::vector<Firmware> catalog;
  std::map<std::string, std::int64_t> last_promoted;
  // A range can use the index, and a blob sorts after every text.
  auto row = sql.query(
      "SELECT * FROM firmware JOIN images ON images.firmware = firmware.id "
      "LEFT JOIN firmware_limits USING (name) WHERE name BETWEEN ?1 AND iif(?1 = '', x'', ?1) "
      "ORDER BY name, firmware.id, platform",
      only);
  const auto text = [&](const char* name) { return row.getColumn(name).getString(); };
  const auto integer = [&](const char* name) { return row.getColumn(name).getInt64(); };
  while (row.executeStep()) {
    const FirmwareId id{text("name"), text("version")};
    if (catalog.empty() || catalog.back().id != id) {
      catalog.push_back(
          {.id = id,
           .description = text("description"),
           .added_by = text("added_by"),
           .added_at = from_unix_ms(integer("added_at")),
           .contents =
               parse_json_object(text("contents")).and_then(decode<Contents>).value_or(Contents()),
           .limits = {split(text("accounts"), "\n"), split(text("user_groups"), "\n")},
           .staged = integer("promoted") == 0 && integer("retired") == 0,
           .retired = integer("retired") != 0,
           .held_back = integer("held_back") != 0,
           .promoted = integer("promoted"),
           .promoted_at = from_unix_ms(integer("promoted_at")),
           .stateless = integer("stateless") != 0});
      last_promoted[id.name] = std::max(last_promoted[id.name], catalog.back().promoted);
    }
    catalog.back().images.push_back({.digest = text("digest"),
                                     .size = static_cast<std::uint64_t>(integer("size")),
                                     .uuid = text("uuid"),
                                     .platform = {text("platform"), text("interface_uuid")},
                                     .kernels = split(text("kernels"), "\n"),
                                     .proven = integer("proven") != 0,
                                     .failure = text("failure")});
  }
  for (Firmware& firmware : catalog) {
    firmware.contents = with_default_modules(firmware.contents, firmware.images);
    firmware.current =
        firmware.promoted > 0 && firmware.promoted == last_promoted[firmware.id.name];
  }
  return catalog;
}

Result<std::vector<Firmware>> versions_of(std::span<const Firmware> catalog,
                                          const std::string& name) {
  std::vector<Firmware> versions;
  Strings names;
  for (const Firmware& firmware : catalog) {
    names.push_back(firmware.id.name);
    if (firmware.id.name == name) versions.push_back(firmware);
  }
  if (versions.empty()) return unknown_firmware({name}, names, {});
  return versions;
}

std::optional<Firmware> fallback_for(std::span<const Firmware> catalog, const Firmware& firmware) {
  std::optional<Firmware> latest;
  for (const Firmware& other : catalog) {
    if (other.id.name == firmware.id.name && other.id != firmware.id &&
        other.promoted > (latest ? latest->promoted : 0)) {
      latest = other;
    }
  }
  return latest;
}

void make_current(Sql& sql, const FirmwareId& id) {
  // Or they would be the ones to take over if this one went.
  sql.run(
      "UPDATE firmware SET promoted = 0 WHERE name = ?1 AND promoted > "
      "(SELECT promoted FROM firmware WHERE name = ?1 AND version = ?2 AND promoted > 0)",
      id.name, id.version);
  sql.run(
      "UPDATE firmware SET promoted = (SELECT max(promoted) + 1 FROM firmware), promoted_at = ?, "
      "retired = 0, held_back = 0 WHERE name = ? AND version = ?",
      unix_ms(wall_now()), id.name, id.version);
  sql.run(
      "UPDATE images SET failure = '' WHERE firmware = "
      "(SELECT id FROM firmware WHERE name = ? AND version = ?)",
      id.name, id.version);
}

Contents with_default_modules(Contents contents, std::span<const Image> images) {
  if (!contents.modules.empty() || images.empty()) return contents;
  Strings kernels = images[0].kernels;
  for (const Image& image : images) {
    std::erase_if(kernels, [&](const std::string& name) { return !contains(image.kernels, name); });
  }
  std::ranges::sort(kernels);
  contents.modules = fpga::modules_of_kernels(kernels);
  return contents;
}

std::set<std::string> digests_of(const Firmware& firmware) {
  std::set<std::string> digests;
  for (const Image& image : firmware.images) digests.insert(image.digest);
  for (const std::string& digest : firmware.contents.digests()) digests.insert(digest);
  return digests;
}

std::string bits_of(std::span<const Image> images, const Contents& contents) {
  std::set<std::string> digests;
  for (const Image& image : images) digests.insert(image.digest);
  Sha256 hash;
  for (const std::string& digest : digests) hash.add(digest);
  hash.add(to_text(with_default_modules(contents, images)));
  return hash.finish();
}

void remember_removed(Sql& sql, const Firmware& firmware) {
  sql.run("REPLACE INTO removed_firmware VALUES (?, ?, ?)", firmware.id.name, firmware.id.version,
          bits_of(firmware.images, firmware.contents));
}

std::map<std::string, std::string> removed_versions(Sql& sql, const std::string& name) {
  std::map<std::string, std::string> bits;
  for (auto row = sql.query("SELECT version, bits FROM removed_firmware WHERE name = ?", name);
       row.executeStep();) {
    bits[row.getColumn(0).getString()] = row.getColumn(1).getString();
  }
  return bits;
}

Limits read_limits(Sql& sql, const std::string& name) {
  auto row = sql.query("SELECT accounts, user_groups FROM firmware_limits WHERE name = ?", name);
  if (!row.executeStep()) return {};
  return {split(row.getColumn(0).getString(), "\n"), split(row.getColumn(1).getString(), "\n")};
}

std::map<std::string, Limits> read_limits(Sql& sql) {
  std::map<std::string, Limits> all;
  for (auto row = sql.query("SELECT name FROM firmware_limits"); row.executeStep();) {
    const std::string name = row.getColumn(0).getString();
    if (Limits limits = read_limits(sql, name); !limits.open()) all[name] = std::move(limits);
  }
  return all;
}

bool store_limits(Sql& sql, const std::string& name, const Limits& limits,
                  const std::string& actor) {
  if (read_limits(sql, name) == limits) return false;
  sql.run("REPLACE INTO firmware_limits VALUES (?, ?, ?)", name, join(limits.accounts, "\n"),
          join(limits.groups, "\n"));
  record_event(sql, {.kind = "firmware_limited",
                     .actor = actor,
                     .message = fmt::format("{} is for {}", name,
                                            limits.open() ? "everybody" : limits.text())});
  return true;
}

Limits narrowed(const Limits& present, const Limits& wish) {
  if (present.open()) return wish;
  Limits common = wish;
  std::erase_if(common.accounts, [&](auto& name) { return !contains(present.accounts, name); });
  std::erase_if(common.groups, [&](auto& name) { return !contains(present.groups, name); });
  return common.open() ? present : common;
}

}  // namespace davit::manager
