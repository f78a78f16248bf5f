// gRPC as Davit uses it: always with mutual TLS, always with a deadline.
#pragma once

#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/service_type.h>

#include <initializer_list>
#include <memory>

#include "rpc/callers.h"
#include "rpc/dialer.h"
#include "rpc/server_auth.h"

namespace davit::rpc {

inline constexpr Duration kCallTimeout = 30s;
inline constexpr Duration kTransferTimeout = 1h;
inline constexpr std::size_t kChunkSize = 256 << 10;
inline constexpr int kLargestMessage = 64 << 20;

std::shared_ptr<grpc::Channel> connect(const std::string& address, const Credentials& credentials);

// `prepare` can add to the server before it starts.
Result<std::unique_ptr<grpc::Server>> listen(
    const std::string& address, const ServerAuth& auth, const std::vector<grpc::Service*>& services,
    const std::function<void(grpc::ServerBuilder&)>& prepare = {});

// Runs a method's `work` for a caller whom the server has let in already.
grpc::Status answer(const grpc::ServerContext* context,
                    const std::function<Result<>(const Caller&)>& work);

grpc::Status to_status(const Result<>& result);
Result<> from_status(const grpc::Status& status, std::string_view method);
// For an error that travels inside a message.
Error error_from_code(int code, std::string message);

void set_timeout(grpc::ClientContext& context, Duration timeout);

template <class Stub, class Request, class Response>
Result<Response> call(Stub& stub,
                      grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
                      const Request& request, Duration timeout = kCallTimeout) {
  grpc::ClientContext context;
  set_timeout(context, timeout);
  Response response;
  const grpc::Status status = (stub.*method)(&context, request, &response);
  if (!status.ok()) TRY(from_status(status, path_of(method_taking(*Request::descriptor()))));
  return response;
}

template <class Stub, class Request, class Response>
Result<Response> call(Dialer& dialer,
                      grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
                      const Request& request, Duration timeout = kCallTimeout) {
  const Instant deadline = now() + timeout;
  Stub stub(TRY(dialer.channel(std::min(deadline, now() + kCallTimeout))));
  return call(stub, method, request, time_left(deadline));
}

// Makes a user's call with their uid, if the method is open to users. Messages stay serialized.
Result<std::string> relay(Dialer& dialer, const std::string& path, const std::string& request,
                          uid_t user, Instant deadline);

}  // namespace davit::rpc
