#include <malloc.h>
#include <sys/resource.h>

#include "daemon/api/services.h"

namespace davit::manager {
namespace {

// Each agent keeps a connection, and the usual soft limit is 1,024 descriptors.
void allow_all_descriptors() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

Result<std::shared_ptr<void>> start_server(const Manager& manager, const rpc::ServerAuth& auth,
                                           std::vector<grpc::Service*> more) {
  struct Running {
    std::unique_ptr<grpc::Service> admin, query;
    std::unique_ptr<AsyncAgentService> agent;
    std::unique_ptr<grpc::Server> server;
  };
  allow_all_descriptors();
  // gRPC's threads come and go, and each would leave its free memory in an arena of its own.
  ::mallopt(M_ARENA_MAX, 2);
  // Calls free many small blocks, and glibc would gather up its fast bins for each large one.
  ::mallopt(M_MXFAST, 0);
  auto running = std::make_shared<Running>();
  running->admin = make_admin_service(manager);
  running->agent = make_agent_service(manager);
  running->query = make_query_service(manager);
  more.insert(more.end(), {running->admin.get(), running->query.get()});
  running->server =
      TRY(rpc::listen(manager.settings.get().fixed.listen, auth, more,
                      [&](grpc::ServerBuilder& builder) { running->agent->join(builder); }));
  running->agent->open();
  return running;
}

}  // namespace davit::manager
