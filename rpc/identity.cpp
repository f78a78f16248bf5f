#include "rpc/identity.h"

#include <array>

#include "common/model/names.h"
#include "common/text.h"

namespace davit::rpc {
namespace {
constexpr std::string_view kScheme = "davit://";
constexpr std::array<std::string_view, 3> kRoleNames{"manager", "agent", "admin"};
}  // namespace

std::string_view role_name(Role role) { return kRoleNames.at(static_cast<std::size_t>(role)); }

std::optional<Role> parse_role(std::string_view name) {
  const auto* found = std::ranges::find(kRoleNames, name);
  if (found == kRoleNames.end()) return std::nullopt;
  return static_cast<Role>(found - kRoleNames.begin());
}

std::optional<Identity> Identity::from_uri(std::string_view uri) {
  if (!uri.starts_with(kScheme)) return std::nullopt;
  const Strings parts = split(uri.substr(kScheme.size()), "/");
  if (parts.size() != 2 || !check_name("name", parts[1])) return std::nullopt;
  const auto role = parse_role(parts[0]);
  if (!role) return std::nullopt;
  return Identity{*role, parts[1]};
}

std::string Identity::uri() const { return fmt::format("{}{}/{}", kScheme, role_name(role), name); }

}  // namespace davit::rpc
