// The core's services. Their methods name their callers in proto/, and the server enforces that.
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

}  // namespace davit::manager
