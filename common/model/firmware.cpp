#include "common/model/firmware.h"

#include "common/model/names.h"

namespace davit {
namespace {

constexpr int kMostSlots = 64;
constexpr std::size_t kMostPieces = 256;

Result<> check_module(const Contents& contents, const Module& module) {
  if (contents.module(module.name) != &module) return fail(ErrorKind::invalid, "it is named twice");
  if (module.size == kFixed) {
    if (module.digests.empty()) return {};
    return fail(ErrorKind::invalid, "it has images, so it needs a size");
  }
  const int slots = contents.slot_count(module.size);
  if (slots == 0) {
    return fail(ErrorKind::invalid, "the firmware has no {} slot", printable(module.size));
  }
  if (std::ssize(module.digests) != slots) {
    return fail(ErrorKind::invalid, "it needs one image for each of the {}",
                counted(slots, module.size + " slot"));
  }
  return {};
}

}  // namespace

const Module* Contents::module(std::string_view name) const {
  const auto found = std::ranges::find(modules, name, &Module::name);
  return found == modules.end() ? nullptr : &*found;
}

int Contents::slot_count(const std::string& size) const {
  return slots.contains(size) ? slots.at(size) : 0;
}

bool Contents::can_hold(const Strings& names) const {
  std::map<std::string, int> used;
  return std::ranges::all_of(names, [&](const std::string& name) {
    const Module* found = module(name);
    return found != nullptr &&
           (found->size == kFixed || ++used[found->size] <= slot_count(found->size));
  });
}

Strings Contents::digests() const {
  Strings all;
  for (const Module& one : modules) all.insert(all.end(), one.digests.begin(), one.digests.end());
  for (const auto& [name, digest] : files) all.push_back(digest);
  return all;
}

Result<> Contents::check() const {
  if (modules.size() > kMostPieces || files.size() > kMostPieces) {
    return fail(ErrorKind::invalid, "a firmware may have at most {0} modules and {0} files",
                kMostPieces);
  }
  for (const auto& [size, count] : slots) {
    if (!contains(kSlotSizes, size) || count < 1 || count > kMostSlots) {
      return fail(ErrorKind::invalid, "a firmware has 0 to {} small, medium and large slots",
                  kMostSlots);
    }
  }
  for (const Module& one : modules) {
    TRY(check_name("module name", one.name));
    TRY(about("module " + one.name, check_module(*this, one)));
  }
  for (const auto& [name, digest] : files) TRY(check_name("file name", name));
  for (const std::string& digest : digests()) TRY(check_digest(digest));
  return {};
}

std::string Limits::text() const {
  Strings parts;
  for (const std::string& account : accounts) parts.push_back("account " + account);
  for (const std::string& group : groups) parts.push_back("group " + group);
  return join(parts, ", ");
}

Result<> Limits::check() const {
  for (const std::string& account : accounts) TRY(check_name("account", account));
  for (const std::string& group : groups) TRY(check_name("group", group));
  return {};
}

Failure unknown_firmware(const FirmwareId& id, const Strings& names, const Strings& versions) {
  if (!versions.empty() && id.version.empty()) {
    return fail(ErrorKind::not_found, R"(firmware "{}" has no current version; name one of: {})",
                id.name, join(versions, ", "));
  }
  if (!versions.empty()) {
    return fail(ErrorKind::not_found, R"(firmware "{}" has no version "{}"; it has: {})", id.name,
                id.version, join(versions, ", "));
  }
  const std::string hint = did_you_mean(id.name, names);
  return fail(ErrorKind::not_found, R"(unknown firmware "{}"{} See: davit fw list)", id.name,
              hint.empty() ? "." : hint);
}

}  // namespace davit
