// All of the CLI's gRPC.
#pragma once

#include <functional>
#include <memory>

#include "cli/framework/arguments.h"
#include "davit/v1/admin.pb.h"
#include "davit/v1/query.pb.h"

namespace davit::cli {

// Brief is enough for a summary; see GetClusterRequest.
enum class Detail { full, brief };

// The cluster, with only the nodes that the arguments name, if they name any. Without a credential
// it asks through this host's agent.
Result<v1::GetClusterResponse> query_cluster(const Arguments& arguments,
                                             Detail detail = Detail::full);

class Admin {
 public:
  static Result<Admin> connect(const Arguments& arguments);

  Result<v1::Image> upload(const Path& file, bool plain,
                           const std::function<void(std::uint64_t sent)>& progress) const;
  Result<> download_backup(StagedFile& into) const;
  Result<v1::AddFirmwareResponse> send(const v1::AddFirmwareRequest& request) const;
  Result<v1::RemoveFirmwareResponse> send(const v1::RemoveFirmwareRequest& request) const;
  Result<v1::ChangeResponse> send(const v1::DrainNodesRequest& request) const;
  Result<v1::ChangeResponse> send(const v1::ResumeNodesRequest& request) const;
  Result<v1::ChangeResponse> send(const v1::ForgetNodesRequest& request) const;
  Result<v1::ChangeResponse> send(const v1::DrainCardsRequest& request) const;
  Result<v1::ChangeResponse> send(const v1::ResumeCardsRequest& request) const;
  Result<v1::Operation> send(const v1::ReprogramNodesRequest& request) const;
  Result<v1::Operation> send(const v1::ResetCardsRequest& request) const;
  Result<v1::Operation> send(const v1::GetOperationRequest& request) const;
  Result<v1::ChangeResponse> send(const v1::LimitFirmwareRequest& request) const;
  Result<v1::OperationList> send(const v1::FlashNodesRequest& request) const;
  Result<v1::Operation> send(const v1::RollBackOperationRequest& request) const;
  Result<v1::OperationList> send(const v1::ListOperationsRequest& request) const;
  Result<v1::Operation> cancel(const v1::GetOperationRequest& request) const;
  Result<v1::ListEventsResponse> send(const v1::ListEventsRequest& request) const;

 private:
  struct Stub;
  std::shared_ptr<Stub> stub_;
};

// For a command that makes one call.
template <class Request>
auto send_as_admin(const Arguments& arguments, const Request& request) {
  return Admin::connect(arguments).and_then(
      [&](const Admin& admin) { return admin.send(request); });
}

}  // namespace davit::cli
