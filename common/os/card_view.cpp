#include "common/os/card_view.h"

#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <map>

#include "common/os/accounts.h"

namespace davit {
namespace {

constexpr const char* kDriverFolder = "/sys/bus/pci/drivers/xocl";

// Targets by name. The folder's plain files only serve to bind and unbind cards.
using DriverLinks = std::map<std::string, Path>;

DriverLinks driver_links(const Strings& hidden) {
  DriverLinks links;
  for (const Path& entry : list_folder(kDriverFolder)) {
    std::error_code not_a_link;
    const Path target = std::filesystem::read_symlink(entry, not_a_link);
    if (!not_a_link && !contains(hidden, entry.filename())) links[entry.filename()] = target;
  }
  return links;
}

Result<> write_links(const Path& folder, const DriverLinks& links) {
  for (const auto& [name, target] : links) {
    if (::symlink(target.c_str(), (folder / name).c_str()) != 0 && errno != EEXIST) {
      return fail_errno("cannot create {}", (folder / name).native());
    }
  }
  return {};
}

// Only the mount that holds the folder stops passing mounts on. All others stay shared with the
// host, so automounts still arrive and a job's own mounts still reach its other steps.
Result<> unshare_sysfs() {
  if (::unshare(CLONE_NEWNS) != 0) return fail_errno("cannot create a mount namespace");
  for (Path place = kDriverFolder;; place = place.parent_path()) {
    if (::mount(nullptr, place.c_str(), nullptr, MS_SLAVE, nullptr) == 0) return {};
    if (errno != EINVAL || place == "/") return fail_errno("cannot set {} apart", place.native());
  }
}

}  // namespace

Strings cards_in_view() {
  Strings cards;
  for (const auto& [name, target] : driver_links({})) {
    if (name.find(':') != std::string::npos) cards.push_back(name);
  }
  return cards;
}

Result<> enter_card_view(const Path& folder) {
  if (!path_exists(kDriverFolder)) return {};
  TRY(make_folder(folder));
  TRY(unshare_sysfs());
  if (::mount(folder.c_str(), kDriverFolder, nullptr, MS_BIND, nullptr) == 0) return {};
  return fail_errno("cannot cover {}", kDriverFolder);
}

Result<> fill_card_view(const Path& folder, const Strings& hidden) {
  TRY(make_folder(folder));
  return write_links(folder, driver_links(hidden));
}

Result<> hide_cards_from_self(const Strings& hidden) {
  const DriverLinks links = driver_links(hidden);
  if (::geteuid() != 0) TRY(enter_user_namespace());
  TRY(unshare_sysfs());
  if (::mount("davit", kDriverFolder, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") != 0) {
    return fail_errno("cannot cover {}", kDriverFolder);
  }
  return write_links(kDriverFolder, links);
}

}  // namespace davit
