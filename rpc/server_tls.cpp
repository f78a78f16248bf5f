#include "rpc/server_tls.h"

#include <grpc/grpc.h>
#include <grpc/grpc_security.h>

#include "common/log.h"
#include "common/mutex.h"
#include "rpc/callers.h"

namespace davit::rpc {
namespace {

std::string_view view_of(const grpc_slice& slice) {
  return {reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(slice)), GRPC_SLICE_LENGTH(slice)};
}

Result<> check_method(grpc_auth_context* context, std::span<const grpc_metadata> headers) {
  const auto header = [&](std::string_view name) -> std::optional<std::string_view> {
    const auto found =
        std::ranges::find(headers, name, [](const auto& one) { return view_of(one.key); });
    return found == headers.end() ? std::nullopt : std::optional(view_of(found->value));
  };
  auto names = grpc_auth_context_find_properties_by_name(context, GRPC_X509_SAN_PROPERTY_NAME);
  while (const grpc_auth_property* name = grpc_auth_property_iterator_next(&names)) {
    const auto identity = Identity::from_uri({name->value, name->value_length});
    if (!identity) continue;
    const Caller caller = TRY(Caller::of(*identity, header(kUserHeader)));
    Result<> allowed = check_caller(header(":path").value_or(""), caller);
    if (!allowed && allowed.error().kind == ErrorKind::denied) {
      log::warning("refused {}: {}", identity->uri(), allowed.error().message);
    }
    return allowed;
  }
  return fail(ErrorKind::denied, "the certificate names no role; see: davit pki issue");
}

// gRPC's C++ layer can only watch files by itself, and then serves whatever they hold. Its C layer
// asks for credentials instead.
class ReloadingCredentials final : public grpc::ServerCredentials {
 public:
  explicit ReloadingCredentials(ServerAuth auth) : auth_(std::move(auth)) {}
  void SetAuthMetadataProcessor(const std::shared_ptr<grpc::AuthMetadataProcessor>&) override {}

 private:
  // The core owns the state, and deletes it after the last connection and call.
  struct State {
    ServerAuth auth;
    Mutex mutex;
    Credentials served DAVIT_GUARDED_BY(mutex);

    // The lock shows ThreadSanitizer an order that otherwise only gRPC's own locks give.
    auto admission() {
      const MutexLock lock(mutex);
      return auth.admit;
    }
  };

  int AddPortToServer(const std::string& address, grpc_server* server) override {
    auto* state = new State{auth_};
    grpc_server_credentials* tls = grpc_ssl_server_credentials_create_with_options(
        grpc_ssl_server_credentials_create_options_using_config_fetcher(
            GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY, fetch, state));
    grpc_server_credentials_set_auth_metadata_processor(
        tls, {admit, [](void* opaque) { delete static_cast<State*>(opaque); }, state});
    const int port = grpc_server_add_http2_port(server, address.c_str(), tls);
    grpc_server_credentials_release(tls);
    return port;
  }

  static grpc_ssl_certificate_config_reload_status fetch(
      void* opaque, grpc_ssl_server_certificate_config** config) {
    State& state = *static_cast<State*>(opaque);
    const MutexLock lock(state.mutex);
    const Credentials fresh = state.auth.credentials();
    if (fresh.ca == state.served.ca && fresh.credential == state.served.credential) {
      return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    }
    state.served = fresh;
    const grpc_ssl_pem_key_cert_pair pair{fresh.credential.c_str(), fresh.credential.c_str()};
    *config = grpc_ssl_server_certificate_config_create(fresh.ca.c_str(), &pair, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  // Every call passes here before any service sees it, so none can forget to check its caller.
  static void admit(void* opaque, grpc_auth_context* context, const grpc_metadata* headers,
                    std::size_t count, grpc_process_auth_metadata_done_cb done, void* call) {
    auto found =
        grpc_auth_context_find_properties_by_name(context, GRPC_X509_PEM_CERT_PROPERTY_NAME);
    const grpc_auth_property* pem = grpc_auth_property_iterator_next(&found);
    Result<> admitted = static_cast<State*>(opaque)->admission()(
        pem != nullptr ? std::string_view(pem->value, pem->value_length) : "");
    grpc_status_code refusal = GRPC_STATUS_UNAUTHENTICATED;
    if (admitted) {
      admitted = check_method(context, {headers, count});
      const bool unknown = !admitted && admitted.error().kind == ErrorKind::not_found;
      refusal = unknown ? GRPC_STATUS_UNIMPLEMENTED : GRPC_STATUS_PERMISSION_DENIED;
    }
    done(call, nullptr, 0, nullptr, 0, admitted ? GRPC_STATUS_OK : refusal,
         admitted ? nullptr : admitted.error().message.c_str());
  }

  const ServerAuth auth_;
};

}  // namespace

std::shared_ptr<grpc::ServerCredentials> server_tls(ServerAuth auth) {
  return std::make_shared<ReloadingCredentials>(std::move(auth));
}

}  // namespace davit::rpc
