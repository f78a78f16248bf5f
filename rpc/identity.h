#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace davit::rpc {

// Every manager's certificate has this DNS name, and clients check for it in place of the address
// that they dialled. So a manager can move to another host without a new certificate.
inline constexpr const char* kManagerName = "davit-manager";

enum class Role { manager, agent, admin };

std::string_view role_name(Role role);
std::optional<Role> parse_role(std::string_view name);

// A certificate carries it as the URI davit://ROLE/NAME. An agent's name is its node's.
struct Identity {
  Role role = Role::agent;
  std::string name;

  static std::optional<Identity> from_uri(std::string_view uri);
  std::string uri() const;
};

}  // namespace davit::rpc
