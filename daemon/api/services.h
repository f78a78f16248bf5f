// One service for each kind of caller. Protobuf's types stop here.
#pragma once

#include "daemon/api/server.h"
#include "rpc/transport.h"
#include "rpc/wire.h"

namespace davit::manager {

// The agents' service, which needs a completion queue of its own and must outlive the server.
class AsyncAgentService {
 public:
  virtual ~AsyncAgentService() = default;
  virtual void join(grpc::ServerBuilder& builder) = 0;
  // Once the server runs.
  virtual void open() = 0;
};

std::unique_ptr<grpc::Service> make_admin_service(const Manager& manager);
std::unique_ptr<AsyncAgentService> make_agent_service(const Manager& manager);
std::unique_ptr<grpc::Service> make_query_service(const Manager& manager);

// Runs `work` with the caller's name, if the caller has one of the roles.
inline grpc::Status guarded(const grpc::ServerContext* context,
                            std::initializer_list<rpc::Role> roles,
                            const std::function<Result<>(const std::string& caller)>& work) {
  const Result<rpc::Identity> caller = rpc::authorize(*context, roles);
  const Result<> done = caller ? work(caller->name) : fail(caller.error());
  if (!done && done.error().kind == ErrorKind::denied) {
    log::warning("refused {}: {}", context->peer(), done.error().message);
  }
  return rpc::to_status(done);
}

inline Result<> answer_named_call(const Manager& manager, const v1::NamedCall& wire, Caller caller,
                                  v1::NamedAnswer& answer) {
  const Call call = TRY(rpc::from_wire(wire, std::move(caller)));
  answer.set_body(to_text(TRY(dispatch(manager.calls, call))));
  return {};
}

}  // namespace davit::manager
