#pragma once

#include "daemon/ib_qos/fabric_supervisor.h"
#include "davit/v1/qos.grpc.pb.h"

namespace davit::manager {

// Serves `davit qos`, and the agents' question for the classes.
class QosService final : public v1::QosService::Service {
 public:
  explicit QosService(FabricSupervisor& fabric) : fabric_(fabric) {}

  grpc::Status ListClasses(grpc::ServerContext* context, const v1::ListClassesRequest* request,
                           v1::ClassList* response) override;
  grpc::Status ListLicenses(grpc::ServerContext* context, const v1::ListLicensesRequest* request,
                            v1::LicenseList* response) override;
  grpc::Status PlanTables(grpc::ServerContext* context, const v1::PlanTablesRequest* request,
                          v1::Proposal* response) override;
  grpc::Status ApplyTables(grpc::ServerContext* context, const v1::ApplyTablesRequest* request,
                           v1::Proposal* response) override;
  grpc::Status VerifyTables(grpc::ServerContext* context, const v1::VerifyTablesRequest* request,
                            v1::Verification* response) override;
  grpc::Status ListPorts(grpc::ServerContext* context, const v1::ListPortsRequest* request,
                         v1::ListPortsResponse* response) override;

 private:
  FabricSupervisor& fabric_;
};

}  // namespace davit::manager
