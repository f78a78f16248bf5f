// The catalog in the database.
//
//   add --staged ──► staged ── promote ──► current ── add, promote ──► old
//                      ▲                    │  ▲                        │
//                      └────────────────────┘  └────────────────────────┘
//                  an earlier one is promoted,    promote, or the later one goes
//                  or its first load fails
//
// Any of them can be retired or removed, and a retired one promoted.
#pragma once

#include "daemon/nodes/model.h"
#include "daemon/store/database.h"

namespace davit::manager {

// By name, and then in the order in which they were added.
// All of it, or the versions of one name.
std::vector<Firmware> read_catalog(Sql& sql, const std::string& only = "");
// Fails if there are none.
Result<std::vector<Firmware>> versions_of(std::span<const Firmware> catalog,
                                          const std::string& name);
// The one that would be current without `firmware`.
std::optional<Firmware> fallback_for(std::span<const Firmware> catalog, const Firmware& firmware);
// It also gets a new trial.
void make_current(Sql& sql, const FirmwareId& id);

// A firmware that lists no modules offers the kernels that every platform's image has.
Contents with_default_modules(Contents contents, std::span<const Image> images);
// Of all its files.
std::set<std::string> digests_of(const Firmware& firmware);

// Equal for two versions that give a job the same.
std::string bits_of(std::span<const Image> images, const Contents& contents);
void remember_removed(Sql& sql, const Firmware& firmware);
// The bits of each, which are empty if they are unknown.
std::map<std::string, std::string> removed_versions(Sql& sql, const std::string& name);

Limits read_limits(Sql& sql, const std::string& name);
// Of all the names that are not open.
std::map<std::string, Limits> read_limits(Sql& sql);
// Returns whether they were others before.
bool store_limits(Sql& sql, const std::string& name, const Limits& limits,
                  const std::string& actor);
// As near to `wish` as it gets without admitting anybody whom `present` does not.
Limits narrowed(const Limits& present, const Limits& wish);

}  // namespace davit::manager
