// Who may call which of the manager's methods. Each method says so itself, in proto/.
#pragma once

#include <sys/types.h>

#include <optional>
#include <vector>

#include "common/result.h"
#include "rpc/identity.h"

namespace google::protobuf {
class Descriptor;
class MethodDescriptor;
}  // namespace google::protobuf

namespace davit::rpc {

using Method = google::protobuf::MethodDescriptor;

inline constexpr const char* kUserHeader = "davit-user";

// As a certificate vouches for it.
struct Caller {
  std::string administrator;
  std::string node;           // Of the agent that made the call, or relayed it.
  std::optional<uid_t> user;  // For whom the agent relayed it. Root is no administrator by that.

  // `user_header` counts only from an agent.
  static Result<Caller> of(const Identity& identity, std::optional<std::string_view> user_header);
};

std::vector<const Method*> all_methods();
// As gRPC names it: "/davit.v1.QosService/PlanTables".
std::string path_of(const Method& method);
// No two methods take the same type.
const Method& method_taking(const google::protobuf::Descriptor& request);

// Fails with `not_found` if there is no such method, and with `denied` unless it names this kind of
// caller.
Result<> check_caller(std::string_view path, const Caller& caller);

}  // namespace davit::rpc
