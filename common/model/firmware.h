// What a firmware has besides its images.
#pragma once

#include <array>
#include <map>

#include "common/model/names.h"
#include "common/text.h"

namespace davit {

inline constexpr std::array<std::string_view, 3> kSlotSizes{"small", "medium", "large"};
// The size of a module that is part of the image itself.
inline constexpr std::string_view kFixed = "fixed";

struct Module {
  std::string name;
  std::string size{kFixed};
  Strings digests;  // A partial image for each slot of its size.
  bool operator==(const Module&) const = default;
};

struct Contents {
  std::map<std::string, int> slots;  // By size.
  std::vector<Module> modules;
  std::map<std::string, std::string> files;  // Digests by name: programs, memory contents.
  bool operator==(const Contents&) const = default;

  const Module* module(std::string_view name) const;
  int slot_count(const std::string& size) const;
  // Whether it has them all, and a slot for each.
  bool can_hold(const Strings& names) const;
  // Of the files and the partial images.
  Strings digests() const;
  Result<> check() const;
};

// Who may use a firmware. With both lists empty, everybody.
struct Limits {
  Strings accounts;
  Strings groups;
  bool operator==(const Limits&) const = default;

  bool open() const { return accounts.empty() && groups.empty(); }
  std::string text() const;
  Result<> check() const;
};

// An empty list of versions means that the name is unknown.
Failure unknown_firmware(const FirmwareId& id, const Strings& names, const Strings& versions);

// For any list of things with an `id` and a flag `current`. An empty version finds the current one.
template <class List>
Result<typename List::value_type> find_firmware(const List& catalog, const FirmwareId& id) {
  Strings names;
  Strings versions;
  for (const auto& listed : catalog) {
    names.push_back(listed.id.name);
    if (listed.id.name != id.name) continue;
    if (id.version.empty() ? listed.current : listed.id.version == id.version) return listed;
    if (!contains(versions, listed.id.version)) versions.push_back(listed.id.version);
  }
  return unknown_firmware(id, names, versions);
}

}  // namespace davit
