#pragma once

#include "daemon/usage/history.h"
#include "davit/v1/usage.grpc.pb.h"

namespace davit::manager {

class UsageService final : public v1::UsageService::Service {
 public:
  UsageService(Database& database, History& history, const Shared<Settings>& settings)
      : database_(database), history_(history), settings_(settings) {}

  grpc::Status AddUsage(grpc::ServerContext* context, const v1::UsageBatch* batch,
                        v1::AddUsageResponse* response) override;
  grpc::Status ListUsage(grpc::ServerContext* context, const v1::ListUsageRequest* request,
                         v1::ListUsageResponse* response) override;

 private:
  Database& database_;
  History& history_;
  const Shared<Settings>& settings_;
};

}  // namespace davit::manager
