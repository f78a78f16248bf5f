#pragma once

#include <grpcpp/security/server_credentials.h>

#include "rpc/server_auth.h"

namespace davit::rpc {

// Mutual TLS with credentials that can change while the server runs.
std::shared_ptr<grpc::ServerCredentials> server_tls(ServerAuth auth);

}  // namespace davit::rpc
