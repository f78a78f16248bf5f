#include "cli/framework/client.h"

#include <fcntl.h>
#include <grpc/grpc.h>
#include <openssl/crypto.h>
#include <unistd.h>

#include <set>

#include "cli/framework/selection.h"
#include "common/ipc/agent_calls.h"
#include "common/sha256.h"
#include "davit/v1/query.grpc.pb.h"

namespace davit::cli {
namespace {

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

}  // namespace

Result<Connection> Connection::open(const Arguments& arguments) {
  const ClientSettings settings = TRY(load_client_settings(arguments));
  Connection connection(settings.run_dir);
  if (!settings.has_credential()) return connection;
  connection.dialer_ = TRY(dial(settings));
  // With several, the dialer's own errors name them.
  if (settings.manager.size() == 1) connection.address_ = settings.manager[0];
  return connection;
}

Result<Connection> Connection::open_as_admin(const Arguments& arguments) {
  const ClientSettings settings = TRY(load_client_settings(arguments));
  if (settings.has_credential()) return open(arguments);
  return fail_errno("only an administrator may do this: cannot read the credential {}",
                    settings.tls.credential.native());
}

Result<> Connection::relay(const google::protobuf::Message& request,
                           google::protobuf::Message& response, Duration timeout) const {
  const std::string path = rpc::path_of(rpc::method_taking(*request.GetDescriptor()));
  const std::string bytes =
      TRY(relay_through_agent(run_dir_, path, request.SerializeAsString(), now() + timeout));
  return response.ParseFromString(bytes) ? Result<>() : fail("the agent's answer cannot be read");
}

std::string Connection::route() const {
  return dialer_ ? address_ : "asking through this host's davit-agent";
}

Result<v1::GetClusterResponse> query_cluster(const Arguments& arguments, const Strings& hostlists,
                                             Detail detail) {
  const Connection manager = TRY(Connection::open(arguments));
  v1::GetClusterRequest request;
  request.set_brief(detail == Detail::brief);
  auto answer = manager.call(&v1::QueryService::Stub::GetCluster, request);
  v1::GetClusterResponse cluster =
      TRY(manager.route().empty() ? std::move(answer) : about(manager.route(), std::move(answer)));
  const Strings named = TRY(parse_nodes(hostlists));
  if (named.empty()) return cluster;

  std::set<std::string> missing(named.begin(), named.end());
  google::protobuf::RepeatedPtrField<v1::Node> kept;
  for (v1::Node& node : *cluster.mutable_nodes()) {
    if (missing.erase(node.name()) > 0) kept.Add(std::move(node));
  }
  if (cluster.nodes_hidden()) return fail("Slurm's PrivateData hides the nodes from you");
  if (!missing.empty()) {
    return fail(R"(no agent has reported for node "{}"; see: davit node list)", *missing.begin());
  }
  cluster.mutable_nodes()->Swap(&kept);
  return cluster;
}

Result<RunDir> agent_run_dir(const Arguments& arguments) {
  return RunDir(TRY(load_client_settings(arguments)).run_dir);
}

Result<v1::Image> Connection::upload(const Path& file, bool plain,
                                     const std::function<void(std::uint64_t)>& progress) const {
  const Fd fd = TRY(open_file(file, O_RDONLY));
  AdminStub service(TRY(dialer_->channel(now() + rpc::kCallTimeout)));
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
  const Result<> accepted = rpc::from_status(stream->Finish(), "UploadImage");
  TRY(bytes);
  TRY(accepted);
  return response.image();
}

Result<> Connection::download_backup(StagedFile& into) const {
  AdminStub service(TRY(dialer_->channel(now() + rpc::kCallTimeout)));
  grpc::ClientContext context;
  rpc::set_timeout(context, 24h);  // For a whole catalog. Keepalives notice a manager that is gone.
  const auto stream = service.Backup(&context, v1::BackupRequest());
  Result<> written;
  for (v1::BackupResponse piece; stream->Read(&piece);) {
    if (written) written = into.append(piece.chunk());
    if (!written) context.TryCancel();
  }
  const Result<> received = rpc::from_status(stream->Finish(), "Backup");
  return written ? received : written;
}

}  // namespace davit::cli
