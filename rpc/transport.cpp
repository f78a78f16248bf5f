#include "rpc/transport.h"

#include <absl/synchronization/mutex.h>
#include <grpc/grpc_security_constants.h>
#include <grpc/support/log.h>

#include <array>

#include "common/log.h"
#include "rpc/server_tls.h"

namespace davit::rpc {
namespace {

constexpr int kKeepaliveMs = 20000;
constexpr int kLargestAnswer = 64 << 20;
// Each try costs a TLS key, even if it is refused.
constexpr int kFirstReconnectMs = 300;
constexpr int kLongestReconnectMs = 2000;
// Left to itself, gRPC widens the window until a slow disk has tens of megabytes waiting for it.
constexpr int kStreamWindow = 4 << 20;

constexpr std::array<std::pair<ErrorKind, grpc::StatusCode>, 7> kStatusCodes{{
    {ErrorKind::failed, grpc::StatusCode::INTERNAL},
    {ErrorKind::invalid, grpc::StatusCode::INVALID_ARGUMENT},
    {ErrorKind::not_found, grpc::StatusCode::NOT_FOUND},
    {ErrorKind::conflict, grpc::StatusCode::FAILED_PRECONDITION},
    {ErrorKind::denied, grpc::StatusCode::PERMISSION_DENIED},
    {ErrorKind::unavailable, grpc::StatusCode::UNAVAILABLE},
    {ErrorKind::timeout, grpc::StatusCode::DEADLINE_EXCEEDED},
}};

// Marks a status that Davit's own code gave, whose message needs no explaining.
constexpr const char* kOwnStatus = "davit";

void prepare_grpc(log::Level level) {
  // Debian's Abseil keeps a graph of all locks, under one lock, unless it is told not to.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  if (level == log::Level::debug) {
    gpr_set_log_function([](gpr_log_func_args* line) { log::debug("gRPC: {}", line->message); });
  } else {
    gpr_set_log_function([](gpr_log_func_args* line) { log::warning("gRPC: {}", line->message); });
  }
}

}  // namespace

std::shared_ptr<grpc::Channel> connect(const std::string& address, const Credentials& credentials) {
  // A client gets the same news through its calls' errors.
  prepare_grpc(log::Level::debug);
  grpc::ChannelArguments arguments;
  arguments.SetSslTargetNameOverride(kManagerName);
  arguments.SetMaxReceiveMessageSize(kLargestAnswer);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kStreamWindow);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, kFirstReconnectMs);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, kLongestReconnectMs);
  const grpc::SslCredentialsOptions tls{credentials.ca, credentials.credential,
                                        credentials.credential};
  return grpc::CreateCustomChannel("dns:///" + address, grpc::SslCredentials(tls), arguments);
}

Result<std::unique_ptr<grpc::Server>> listen(
    const std::string& address, const ServerAuth& auth,
    std::initializer_list<grpc::Service*> services,
    const std::function<void(grpc::ServerBuilder&)>& prepare) {
  prepare_grpc(log::Level::warning);
  grpc::ServerBuilder builder;
  builder.AddListeningPort(address, server_tls(auth));
  // By default two servers could share the port and split the agents between them.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                             kKeepaliveMs / 2);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kStreamWindow);
  for (grpc::Service* service : services) builder.RegisterService(service);
  if (prepare) prepare(builder);
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (!server) return fail("cannot listen on {}; is another davitd running?", address);
  return server;
}

Result<Identity> authorize(const grpc::ServerContext& context,
                           std::initializer_list<Role> allowed) {
  for (const auto& name : context.auth_context()->FindPropertyValues(GRPC_X509_SAN_PROPERTY_NAME)) {
    const auto identity = Identity::from_uri({name.data(), name.size()});
    if (!identity) continue;
    if (contains(allowed, identity->role)) return *identity;
    return fail(ErrorKind::denied, R"(this needs the role {}, but "{}" has the role {})",
                role_name(*allowed.begin()), identity->name, role_name(identity->role));
  }
  return fail(ErrorKind::denied, "the certificate names no role; see: davit pki issue");
}

grpc::Status to_status(const Result<>& result) {
  if (result) return grpc::Status::OK;
  const auto* found = std::ranges::find(kStatusCodes, result.error().kind,
                                        [](const auto& pair) { return pair.first; });
  // The message travels as metadata, which gRPC limits to 8 KiB after escaping.
  return {found->second, printable(result.error().message.substr(0, 2000)), kOwnStatus};
}

Error error_from_code(int code, std::string message) {
  const auto* found =
      std::ranges::find(kStatusCodes, code, [](const auto& pair) { return int{pair.second}; });
  return {found != kStatusCodes.end() ? found->first : ErrorKind::failed, std::move(message)};
}

Result<> from_status(const grpc::Status& status) {
  if (status.ok()) return {};
  const ErrorKind kind = error_from_code(status.error_code(), "").kind;
  if (status.error_details() == kOwnStatus) return fail(kind, "{}", status.error_message());
  if (status.error_code() == grpc::StatusCode::UNAUTHENTICATED) {
    return fail(ErrorKind::denied, "{}", status.error_message());
  }
  if (kind == ErrorKind::timeout) return fail(kind, "the manager did not answer in time");
  return fail(ErrorKind::unavailable, "cannot reach the manager ({})", status.error_message());
}

void set_timeout(grpc::ClientContext& context, Duration timeout) {
  context.set_deadline(std::chrono::system_clock::now() + timeout);
}

}  // namespace davit::rpc
