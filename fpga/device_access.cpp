#include "fpga/device_access.h"

#include <acl/libacl.h>
#include <sys/acl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <memory>

namespace davit::fpga {
namespace {

struct FreeAcl {
  void operator()(void* acl) const { acl_free(acl); }
};
using Acl = std::unique_ptr<std::remove_pointer_t<acl_t>, FreeAcl>;

// Built by number: acl_from_text would look the user up, which can wait on a directory server.
Acl acl_for(const std::set<uid_t>& users, acl_perm_t rights) {
  acl_t acl = acl_from_mode(0600);
  bool built = acl != nullptr;
  for (const uid_t user : users) {
    acl_entry_t entry = nullptr;
    acl_permset_t permissions = nullptr;
    built = built && acl_create_entry(&acl, &entry) == 0 &&
            acl_set_tag_type(entry, ACL_USER) == 0 && acl_set_qualifier(entry, &user) == 0 &&
            acl_get_permset(entry, &permissions) == 0 && acl_add_perm(permissions, rights) == 0 &&
            acl_calc_mask(&acl) == 0;
  }
  Acl owned(acl);
  return built ? std::move(owned) : nullptr;
}

Result<> set_acl(const Path& path, const Acl& wanted) {
  const Acl current(acl_get_file(path.c_str(), ACL_TYPE_ACCESS));
  if (wanted && current && acl_cmp(wanted.get(), current.get()) == 0) return {};
  if (!wanted || acl_set_file(path.c_str(), ACL_TYPE_ACCESS, wanted.get()) != 0) {
    return fail_errno("cannot set the ACL of {}", path.native());
  }
  return {};
}

}  // namespace

Result<> restrict_device(const Path& device, std::optional<uid_t> user) {
  struct stat status{};
  if (::stat(device.c_str(), &status) != 0) return fail_errno("cannot find {}", device.native());
  if (status.st_uid != 0 && ::chown(device.c_str(), 0, 0) != 0) {
    return fail_errno("cannot take over {}", device.native());
  }
  return set_acl(device, acl_for(user ? std::set{*user} : std::set<uid_t>(), ACL_READ | ACL_WRITE));
}

Result<> restrict_file(const Path& file, const std::set<uid_t>& readers) {
  return set_acl(file, acl_for(readers, ACL_READ));
}

Result<DeviceAccess> access_of(const Path& device) {
  struct stat status{};
  const Acl acl(acl_get_file(device.c_str(), ACL_TYPE_ACCESS));
  const std::unique_ptr<char, FreeAcl> text(
      acl ? acl_to_any_text(acl.get(), nullptr, ',', TEXT_NUMERIC_IDS) : nullptr);
  if (!text || ::stat(device.c_str(), &status) != 0) {
    return fail_errno("cannot read the ACL of {}", device.native());
  }
  return DeviceAccess{status.st_uid, status.st_gid, text.get()};
}

Result<> set_access(const Path& device, const DeviceAccess& access) {
  if (::chown(device.c_str(), access.owner, access.group) != 0) {
    return fail_errno("cannot give back {}", device.native());
  }
  return set_acl(device, Acl(acl_from_text(access.acl.c_str())));
}

}  // namespace davit::fpga
