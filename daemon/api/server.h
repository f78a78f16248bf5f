#pragma once

#include "daemon/fpga/image_audit.h"
#include "daemon/fpga/shells/changer.h"
#include "daemon/fpga/trials.h"
#include "daemon/slurm/reconciler.h"
#include "rpc/server_auth.h"

namespace davit::manager {

// What the services work on.
struct Manager {
  Database& database;
  NodeRegistry& registry;
  Catalog& catalog;
  Operations& operations;
  Reconciler& reconciler;
  ShellChanger& shells;
  batch::BatchSystem& batch;
  const Shared<Settings>& settings;
  AgentCalls& agent_calls;
  ImageAudit& images;
  Trials& trials;
};

// Serves the core and `more` for as long as the result lives.
Result<std::shared_ptr<void>> start_server(const Manager& manager, const rpc::ServerAuth& auth,
                                           std::vector<grpc::Service*> more);

}  // namespace davit::manager
