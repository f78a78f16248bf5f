#include "rpc/callers.h"

#include <map>

#include "common/os/layout.h"
#include "common/text.h"
#include "davit/v1/admin.pb.h"
#include "davit/v1/agent.pb.h"
#include "davit/v1/pki.pb.h"
#include "davit/v1/query.pb.h"
#include "davit/v1/usage.pb.h"

namespace davit::rpc {
namespace {

std::vector<const Method*> methods_beside(const google::protobuf::Descriptor& message) {
  const google::protobuf::ServiceDescriptor& service = *message.file()->service(0);
  std::vector<const Method*> methods;
  methods.reserve(service.method_count());
  for (int i = 0; i < service.method_count(); ++i) methods.push_back(service.method(i));
  return methods;
}

const Method* find_method(std::string_view path) {
  static const auto by_path = [] {
    std::map<std::string, const Method*, std::less<>> all;
    for (const Method* method : all_methods()) all[path_of(*method)] = method;
    return all;
  }();
  const auto found = by_path.find(path);
  return found == by_path.end() ? nullptr : found->second;
}

}  // namespace

Result<Caller> Caller::of(const Identity& identity, std::optional<std::string_view> user_header) {
  if (identity.role == Role::admin) return Caller{.administrator = identity.name};
  if (identity.role != Role::agent) return fail(ErrorKind::denied, "a manager may call nothing");
  if (!user_header) return Caller{.node = identity.name};
  const auto user = parse_integer<uid_t>(*user_header);
  if (!user) return fail(ErrorKind::denied, "the header {} is no uid", kUserHeader);
  return Caller{.node = identity.name, .user = user};
}

std::vector<const Method*> all_methods() {
  std::vector<const Method*> all;
  // One message for each file with a service. Naming it also links that file in.
  for (const auto* message :
       {v1::DrainNodesRequest::descriptor(), v1::ReportRequest::descriptor(),
        v1::GetClusterRequest::descriptor(), v1::ListClassesRequest::descriptor(),
        v1::MigrateRequest::descriptor(), v1::ListLoopsRequest::descriptor(),
        v1::RevokeKeysRequest::descriptor(), v1::ListUsageRequest::descriptor()}) {
    std::ranges::copy(methods_beside(*message), std::back_inserter(all));
  }
  return all;
}

std::string path_of(const Method& method) {
  return fmt::format("/{}/{}", method.service()->full_name(), method.name());
}

const Method& method_taking(const google::protobuf::Descriptor& request) {
  const std::vector<const Method*> methods = methods_beside(request);
  return *methods.at(std::ranges::find(methods, &request, &Method::input_type) - methods.begin());
}

Result<> check_caller(std::string_view path, const Caller& caller) {
  const Method* method = find_method(path);
  if (method == nullptr) {
    return fail(ErrorKind::not_found,
                "Davit {} has no call {}; upgrade the manager and its callers to one release",
                version(), printable(path.substr(0, 100)));
  }
  const auto& allowed = method->options().GetRepeatedExtension(v1::callers);
  const v1::Caller kind = caller.user                     ? v1::USER
                          : !caller.administrator.empty() ? v1::ADMINISTRATOR
                                                          : v1::AGENT;
  if (contains(allowed, kind)) return {};
  return fail(ErrorKind::denied, "{} may call {}",
              contains(allowed, v1::ADMINISTRATOR) ? "only an administrator"
              : contains(allowed, v1::AGENT)       ? "only an agent"
                                                   : "nobody",
              method->name());
}

}  // namespace davit::rpc
