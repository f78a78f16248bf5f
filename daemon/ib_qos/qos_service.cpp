#include "daemon/ib_qos/qos_service.h"

#include "rpc/qos_wire.h"
#include "rpc/transport.h"

namespace davit::manager {

namespace {

template <class T, class Field>
Result<> respond(const Result<T>& result, Field& response) {
  return result.map([&](const T& value) { rpc::write_field(value, response); });
}

}  // namespace

grpc::Status QosService::ListClasses(grpc::ServerContext* /*context*/,
                                     const v1::ListClassesRequest* request,
                                     v1::ClassList* response) {
  *response =
      rpc::to_wire(request->with_adapter() ? fabric_.classes_with_adapter() : fabric_.classes());
  return grpc::Status::OK;
}

grpc::Status QosService::ListLicenses(grpc::ServerContext* /*context*/,
                                      const v1::ListLicensesRequest* /*request*/,
                                      v1::LicenseList* response) {
  rpc::write_field(ib::licenses_for(fabric_.classes().classes), *response->mutable_licenses());
  return grpc::Status::OK;
}

grpc::Status QosService::PlanTables(grpc::ServerContext* context,
                                    const v1::PlanTablesRequest* /*request*/,
                                    v1::Proposal* response) {
  return rpc::answer(context,
                     [&](const rpc::Caller&) { return respond(fabric_.plan(), *response); });
}

grpc::Status QosService::ApplyTables(grpc::ServerContext* context,
                                     const v1::ApplyTablesRequest* request,
                                     v1::Proposal* response) {
  return rpc::answer(context, [&](const rpc::Caller& caller) {
    return respond(fabric_.apply(request->force(), caller.administrator,
                                 [&] { return context->IsCancelled(); }),
                   *response);
  });
}

grpc::Status QosService::VerifyTables(grpc::ServerContext* context,
                                      const v1::VerifyTablesRequest* request,
                                      v1::Verification* response) {
  return rpc::answer(context, [&](const rpc::Caller& caller) {
    return respond(fabric_.verify(request->repair(), caller.administrator,
                                  [&] { return context->IsCancelled(); }),
                   *response);
  });
}

grpc::Status QosService::ListPorts(grpc::ServerContext* context,
                                   const v1::ListPortsRequest* request,
                                   v1::ListPortsResponse* response) {
  return rpc::answer(context, [&](const rpc::Caller&) {
    return respond(fabric_.read_ports(rpc::from_wire<Strings>(request->nodes()), now() + 2min),
                   *response->mutable_nodes());
  });
}

}  // namespace davit::manager
