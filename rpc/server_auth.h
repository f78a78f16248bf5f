#pragma once

#include <functional>

#include "rpc/settings.h"

namespace davit::rpc {

// What a server shows to those who connect, and whom it lets in. Both are called on gRPC's own
// threads, and must not wait.
struct ServerAuth {
  // Asked for each new connection.
  std::function<Credentials()> credentials;
  // Asked for each call, with the caller's certificate, which the CA has vouched for.
  std::function<Result<>(std::string_view certificate)> admit;
};

}  // namespace davit::rpc
