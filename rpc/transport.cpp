#include "rpc/transport.h"

#include <absl/synchronization/mutex.h>
#include <grpc/grpc_security_constants.h>
#include <grpc/support/log.h>
#include <grpcpp/generic/generic_stub.h>

#include <array>

#include "common/log.h"
#include "common/os/layout.h"
#include "rpc/server_tls.h"

namespace davit::rpc {
namespace {

constexpr int kKeepaliveMs = 20000;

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

Result<Caller> caller_of(const grpc::ServerContext& context) {
  const auto& headers = context.client_metadata();
  std::optional<std::string_view> user;
  if (const auto found = headers.find(kUserHeader); found != headers.end()) {
    user.emplace(found->second.data(), found->second.size());
  }
  for (const auto& name : context.auth_context()->FindPropertyValues(GRPC_X509_SAN_PROPERTY_NAME)) {
    if (const auto identity = Identity::from_uri({name.data(), name.size()}))
      return Caller::of(*identity, user);
  }
  return fail(ErrorKind::denied, "the certificate names no role");
}

}  // namespace

std::shared_ptr<grpc::Channel> connect(const std::string& address, const Credentials& credentials) {
  // A client gets the same news through its calls' errors.
  prepare_grpc(log::Level::debug);
  grpc::ChannelArguments arguments;
  arguments.SetSslTargetNameOverride(kManagerName);
  arguments.SetMaxReceiveMessageSize(kLargestMessage);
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
    const std::string& address, const ServerAuth& auth, const std::vector<grpc::Service*>& services,
    const std::function<void(grpc::ServerBuilder&)>& prepare) {
  prepare_grpc(log::Level::warning);
  grpc::ServerBuilder builder;
  builder.AddListeningPort(address, server_tls(auth));
  builder.SetMaxReceiveMessageSize(kLargestMessage);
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

grpc::Status answer(const grpc::ServerContext* context,
                    const std::function<Result<>(const Caller&)>& work) {
  const Result<> done = caller_of(*context).and_then(work);
  if (!done && done.error().kind == ErrorKind::denied) {
    log::warning("refused {}: {}", context->peer(), done.error().message);
  }
  return to_status(done);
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

Result<> from_status(const grpc::Status& status, std::string_view method) {
  if (status.ok()) return {};
  const ErrorKind kind = error_from_code(status.error_code(), "").kind;
  if (status.error_details() == kOwnStatus) return fail(kind, "{}", status.error_message());
  if (status.error_code() == grpc::StatusCode::UNIMPLEMENTED) {
    return fail(ErrorKind::invalid,
                "the manager lacks the call {}; upgrade davitd to this host's release, {}, built "
                "with the same options",
                method.substr(method.rfind('/') + 1), version());
  }
  if (status.error_code() == grpc::StatusCode::UNAUTHENTICATED || kind == ErrorKind::denied) {
    return fail(ErrorKind::denied, "{}", status.error_message());
  }
  if (kind == ErrorKind::timeout) return fail(kind, "the manager did not answer in time");
  return fail(ErrorKind::unavailable, "cannot reach the manager ({})", status.error_message());
}

void set_timeout(grpc::ClientContext& context, Duration timeout) {
  context.set_deadline(std::chrono::system_clock::now() + timeout);
}

Result<std::string> relay(Dialer& dialer, const std::string& path, const std::string& request,
                          uid_t user, Instant deadline) {
  // Checked here too: a manager that ignored the header would take the call for the agent's own.
  TRY(check_caller(path, {.user = user}));
  grpc::GenericStub stub(TRY(dialer.channel(std::min(deadline, now() + kCallTimeout))));
  grpc::ClientContext context;
  set_timeout(context, time_left(deadline));
  context.AddMetadata(kUserHeader, std::to_string(user));
  grpc::Slice bytes(request);
  grpc::CompletionQueue queue;
  const auto call = stub.PrepareUnaryCall(&context, path, grpc::ByteBuffer(&bytes, 1), &queue);
  call->StartCall();
  grpc::ByteBuffer response;
  grpc::Status status;
  void* tag = &status;
  call->Finish(&response, &status, tag);
  bool ok = false;
  queue.Next(&tag, &ok);
  TRY(from_status(status, path));
  TRY(from_status(response.DumpToSingleSlice(&bytes), path));
  return std::string(bytes.begin(), bytes.end());
}

}  // namespace davit::rpc
