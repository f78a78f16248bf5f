// How commands reach the manager.
#pragma once

#include "cli/framework/arguments.h"
#include "common/model/launch_files.h"
#include "davit/v1/admin.grpc.pb.h"
#include "davit/v1/query.pb.h"
#include "rpc/transport.h"

namespace davit::cli {

using AdminStub = v1::AdminService::Stub;

class Connection {
 public:
  // As an administrator if the credential can be read, and else as this user, through this host's
  // agent.
  static Result<Connection> open(const Arguments& arguments);
  static Result<Connection> open_as_admin(const Arguments& arguments);

  template <class Stub, class Request, class Response>
  Result<Response> call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                     Response*),
                        const Request& request, Duration timeout = rpc::kCallTimeout) const {
    if (dialer_) return rpc::call(*dialer_, method, request, timeout);
    Response response;
    TRY(relay(request, response, timeout));
    return response;
  }

  // These two are for administrators only.
  Result<v1::Image> upload(const Path& file, bool plain,
                           const std::function<void(std::uint64_t sent)>& progress) const;
  Result<> download_backup(StagedFile& into) const;

  // For the front of an error. It may be empty.
  std::string route() const;

 private:
  explicit Connection(const Path& run_dir) : run_dir_(run_dir) {}
  Result<> relay(const google::protobuf::Message& request, google::protobuf::Message& response,
                 Duration timeout) const;

  RunDir run_dir_;
  std::shared_ptr<rpc::Dialer> dialer_;
  std::string address_;
};

// These two are for a command that makes one call.
template <class Method, class Request>
auto call_manager(const Arguments& arguments, Method method, const Request& request,
                  Duration timeout = rpc::kCallTimeout) {
  return Connection::open(arguments).and_then(
      [&](const Connection& manager) { return manager.call(method, request, timeout); });
}

template <class Method, class Request>
auto call_as_admin(const Arguments& arguments, Method method, const Request& request,
                   Duration timeout = rpc::kCallTimeout) {
  return Connection::open_as_admin(arguments).and_then(
      [&](const Connection& manager) { return manager.call(method, request, timeout); });
}

// Brief is enough for a summary; see GetClusterRequest.
enum class Detail { full, brief };

// The cluster, with only the nodes of `hostlists` if there are any.
Result<v1::GetClusterResponse> query_cluster(const Arguments& arguments,
                                             const Strings& hostlists = {},
                                             Detail detail = Detail::full);

// Where this host's agent is.
Result<RunDir> agent_run_dir(const Arguments& arguments);

}  // namespace davit::cli
