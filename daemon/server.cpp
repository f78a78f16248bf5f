#include "daemon/services.h"

namespace davit::manager {

Result<std::shared_ptr<void>> start_server(const Manager& manager,
                                           const rpc::Credentials& credentials) {
  struct Running {
    std::unique_ptr<grpc::Service> admin, agent, query;
    std::unique_ptr<grpc::Server> server;
  };
  auto running = std::make_shared<Running>();
  running->admin = make_admin_service(manager);
  running->agent = make_agent_service(manager);
  running->query = make_query_service(manager);
  running->server =
      TRY(rpc::listen(manager.settings.get().fixed.listen, credentials,
                      {running->admin.get(), running->agent.get(), running->query.get()}));
  return running;
}

}  // namespace davit::manager
