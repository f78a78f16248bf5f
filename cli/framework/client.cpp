#include "cli/framework/client.h"

#include <fcntl.h>
#include <grpc/grpc.h>
#include <openssl/crypto.h>
#include <unistd.h>

#include <set>

#include "cli/framework/manager_call.h"
#include "cli/framework/selection.h"
#include "common/ipc/agent_calls.h"
#include "common/ipc/domain_calls.h"
#include "common/sha256.h"
#include "davit/v1/admin.grpc.pb.h"
#include "davit/v1/query.grpc.pb.h"
#include "rpc/transport.h"
#include "rpc/wire.h"

namespace davit::cli {
namespace {

using AdminStub = v1::AdminService::Stub;

struct ClientSettings {
  Strings manager{fmt::format("localhost:{}", rpc::kDefaultPort)};
  Path run_dir = kDefaultRunDir;
  rpc::TlsFiles tls{.credential = "/etc/davit/admin.pem"};

  bool has_credential() const { return ::access(tls.credential.c_str(), R_OK) == 0; }
};

Result<ClientSettings> load_client_settings(const Arguments& arguments) {
  ClientSettings settings;
  const Path file = arguments.config.empty() ? "/etc/davit/client.toml" : arguments.config;
  if (arguments.config.empty() && !path_exists(file)) return settings;
  TRY(ConfigTable::load(file, [&](ConfigTable& root) {
    rpc::read_addresses(root, "manager", settings.manager);
    root.read("run_dir", settings.run_dir);
    rpc::read_tls(root, settings.tls);
  }));
  return settings;
}

Result<std::shared_ptr<rpc::Dialer>> dial(const ClientSettings& settings) {
  // Neither library is shut down: the end of the process does that in a fraction of the time.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  grpc_init();
  const rpc::Credentials credentials = TRY(rpc::load_credentials(settings.tls));
  if (credentials.identity.role == rpc::Role::manager) {
    return fail("{} is a manager's credential; use an administrator's",
                settings.tls.credential.native());
  }
  return std::make_shared<rpc::Dialer>(settings.manager, credentials);
}

Result<v1::GetClusterResponse> whole_cluster(const ClientSettings& settings, Detail detail) {
  if (settings.has_credential()) {
    const auto dialer = TRY(dial(settings));
    v1::GetClusterRequest request;
    request.set_brief(detail == Detail::brief);
    auto cluster = rpc::call(*dialer, &v1::QueryService::Stub::GetCluster, request);
    if (settings.manager.size() > 1) return cluster;  // Its error names the addresses.
    return about(settings.manager[0], std::move(cluster));
  }
  const std::string bytes =
      TRY(about("asking through this host's davit-agent",
                ask_agent_for_cluster(RunDir(settings.run_dir), now() + rpc::kCallTimeout + 5s,
                                      detail == Detail::brief)));
  v1::GetClusterResponse cluster;
  if (!cluster.ParseFromString(bytes)) return fail("the agent's answer cannot be read");
  return cluster;
}

}  // namespace

Result<v1::GetClusterResponse> query_cluster(const Arguments& arguments, Detail detail) {
  const ClientSettings settings = TRY(load_client_settings(arguments));
  v1::GetClusterResponse cluster = TRY(whole_cluster(settings, detail));
  const Strings named = TRY(parse_nodes(arguments.nodes));
  if (named.empty()) return cluster;

  std::set<std::string> missing(named.begin(), named.end());
  google::protobuf::RepeatedPtrField<v1::Node> kept;
  for (v1::Node& node : *cluster.mutable_nodes()) {
    if (missing.erase(node.name()) > 0) kept.Add(std::move(node));
  }
  if (!missing.empty()) {
    return fail(R"(no agent has reported for node "{}"; see: davit node list)", *missing.begin());
  }
  cluster.mutable_nodes()->Swap(&kept);
  return cluster;
}

Result<Json> call_manager(const Arguments& arguments, std::string_view name, const Json& body,
                          Duration timeout) {
  const ClientSettings settings = TRY(load_client_settings(arguments));
  if (!settings.has_credential()) {
    return call_manager_through_agent(RunDir(settings.run_dir), name, body, now() + timeout);
  }
  const auto dialer = TRY(dial(settings));
  const v1::NamedAnswer answer = TRY(rpc::call(
      *dialer, &AdminStub::CallDomain, rpc::to_wire(name, body, now() + timeout), timeout + 1s));
  return parse_json_object(answer.body());
}

Result<RunDir> agent_run_dir(const Arguments& arguments) {
  return RunDir(TRY(load_client_settings(arguments)).run_dir);
}

struct Admin::Stub {
  std::shared_ptr<rpc::Dialer> dialer;

  // For a stream.
  Result<rpc::Dialer::Channel> channel() const {
    return dialer->channel(now() + rpc::kCallTimeout);
  }

  template <class Request, class Response>
  Result<Response> call(grpc::Status (AdminStub::*method)(grpc::ClientContext*, const Request&,
                                                          Response*),
                        const Request& request) {
    return rpc::call(*dialer, method, request);
  }
};

Result<Admin> Admin::connect(const Arguments& arguments) {
  const ClientSettings settings = TRY(load_client_settings(arguments));
  if (!settings.has_credential()) {
    return fail_errno("only an administrator may do this: cannot read the credential {}",
                      settings.tls.credential.native());
  }
  const auto dialer = TRY(dial(settings));
  Admin admin;
  admin.stub_ = std::make_shared<Stub>(Stub{dialer});
  return admin;
}

Result<v1::Image> Admin::upload(const Path& file, bool plain,
                                const std::function<void(std::uint64_t)>& progress) const {
  const Fd fd = TRY(open_file(file, O_RDONLY));
  AdminStub service(TRY(stub_->channel()));
  grpc::ClientContext context;
  rpc::set_timeout(context, rpc::kTransferTimeout);
  v1::UploadImageResponse response;
  const auto stream = service.UploadImage(&context, &response);

  Sha256 hash;
  std::vector<char> buffer(rpc::kChunkSize);
  std::uint64_t sent = 0;
  Result<std::string_view> bytes;
  for (v1::UploadImageRequest piece; piece.digest().empty();) {
    bytes = read_some(fd, buffer);
    if (!bytes) break;
    hash.add(*bytes);
    piece.set_chunk(bytes->data(), bytes->size());
    piece.set_plain(plain);
    if (bytes->empty()) piece.set_digest(hash.finish());
    if (!stream->Write(piece)) break;
    progress(sent += bytes->size());
  }
  stream->WritesDone();
  const Result<> accepted = rpc::from_status(stream->Finish());
  TRY(bytes);
  TRY(accepted);
  return response.image();
}

Result<> Admin::download_backup(StagedFile& into) const {
  AdminStub service(TRY(stub_->channel()));
  grpc::ClientContext context;
  rpc::set_timeout(context, 24h);  // For a whole catalog. Keepalives notice a manager that is gone.
  const auto stream = service.Backup(&context, v1::BackupRequest());
  Result<> written;
  for (v1::BackupResponse piece; stream->Read(&piece);) {
    if (written) written = into.append(piece.chunk());
    if (!written) context.TryCancel();
  }
  const Result<> received = rpc::from_status(stream->Finish());
  return written ? received : written;
}

Result<v1::AddFirmwareResponse> Admin::send(const v1::AddFirmwareRequest& request) const {
  return stub_->call(&AdminStub::AddFirmware, request);
}
Result<v1::RemoveFirmwareResponse> Admin::send(const v1::RemoveFirmwareRequest& request) const {
  return stub_->call(&AdminStub::RemoveFirmware, request);
}
Result<v1::ChangeResponse> Admin::send(const v1::DrainNodesRequest& request) const {
  return stub_->call(&AdminStub::DrainNodes, request);
}
Result<v1::ChangeResponse> Admin::send(const v1::ResumeNodesRequest& request) const {
  return stub_->call(&AdminStub::ResumeNodes, request);
}
Result<v1::ChangeResponse> Admin::send(const v1::ForgetNodesRequest& request) const {
  return stub_->call(&AdminStub::ForgetNodes, request);
}
Result<v1::ChangeResponse> Admin::send(const v1::DrainCardsRequest& request) const {
  return stub_->call(&AdminStub::DrainCards, request);
}
Result<v1::ChangeResponse> Admin::send(const v1::ResumeCardsRequest& request) const {
  return stub_->call(&AdminStub::ResumeCards, request);
}
Result<v1::Operation> Admin::send(const v1::ReprogramNodesRequest& request) const {
  return stub_->call(&AdminStub::ReprogramNodes, request);
}
Result<v1::Operation> Admin::send(const v1::ResetCardsRequest& request) const {
  return stub_->call(&AdminStub::ResetCards, request);
}
Result<v1::Operation> Admin::send(const v1::GetOperationRequest& request) const {
  return stub_->call(&AdminStub::GetOperation, request);
}
Result<v1::ChangeResponse> Admin::send(const v1::LimitFirmwareRequest& request) const {
  return stub_->call(&AdminStub::LimitFirmware, request);
}
Result<v1::OperationList> Admin::send(const v1::FlashNodesRequest& request) const {
  return stub_->call(&AdminStub::FlashNodes, request);
}
Result<v1::Operation> Admin::send(const v1::RollBackOperationRequest& request) const {
  return stub_->call(&AdminStub::RollBackOperation, request);
}
Result<v1::OperationList> Admin::send(const v1::ListOperationsRequest& request) const {
  return stub_->call(&AdminStub::ListOperations, request);
}
Result<v1::Operation> Admin::cancel(const v1::GetOperationRequest& request) const {
  return stub_->call(&AdminStub::CancelOperation, request);
}
Result<v1::ListEventsResponse> Admin::send(const v1::ListEventsRequest& request) const {
  return stub_->call(&AdminStub::ListEvents, request);
}

}  // namespace davit::cli
