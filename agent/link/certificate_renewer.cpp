#include "agent/link/certificate_renewer.h"

#include "davit/v1/pki.grpc.pb.h"
#include "rpc/pki.h"
#include "rpc/transport.h"

namespace davit::agent {

CertificateRenewer::CertificateRenewer(rpc::Dialer& manager, const rpc::Credentials& loaded,
                                       const Shared<Settings>& settings)
    : manager_(manager),
      settings_(settings),
      watch_(settings.get().fixed.tls, loaded, std::bind_front(&rpc::Dialer::use, &manager)) {}

void CertificateRenewer::start() {
  watch_.start(3 * settings_.get().heartbeat);
  thread_.start([this] {
    const auto ask = [&](const rpc::CertificateFacts& own) {
      v1::GetRenewalRequest request;
      request.set_key(own.key);
      request.set_expires(unix_ms(own.expires));
      return rpc::call(manager_, &v1::PkiService::Stub::GetRenewal, request);
    };
    // That the manager is out of reach is logged by those who need it more.
    const auto answer = rpc::describe_certificate(watch_.current().credential).and_then(ask);
    if (answer && answer->has_certificate()) outage_.observe(install(answer->certificate()));
    return jittered(settings_.get().sync_interval);
  });
}

Result<> CertificateRenewer::install(const std::string& certificate) {
  if (!watch_.look()) return fail("its file is being changed");
  const rpc::Credentials old = watch_.current();
  const std::string renewed = TRY(rpc::with_certificate(old.credential, certificate));
  if (TRY(rpc::check_credential(renewed, old.ca)).uri() != old.identity.uri()) {
    return fail("the manager has one with another name");
  }
  std::error_code error;
  const Path file = std::filesystem::canonical(settings_.get().fixed.tls.credential, error);
  if (error) return fail("cannot find its file: {}", error.message());
  TRY(replace_file(file, renewed, 0600, Survives::power_loss));
  watch_.look();
  return {};
}

}  // namespace davit::agent
