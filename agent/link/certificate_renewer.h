#pragma once

#include "agent/settings.h"
#include "rpc/credential_watch.h"
#include "rpc/dialer.h"

namespace davit::agent {

// Keeps the agent's credential current. It follows the files, and asks the manager for a later
// certificate of the same key, which it writes there.
class CertificateRenewer {
 public:
  CertificateRenewer(rpc::Dialer& manager, const rpc::Credentials& loaded,
                     const Shared<Settings>& settings);

  void start();
  void renew_soon() { thread_.wake(); }
  const rpc::CredentialWatch& watch() const { return watch_; }

 private:
  Result<> install(const std::string& certificate);

  rpc::Dialer& manager_;
  const Shared<Settings>& settings_;
  rpc::CredentialWatch watch_;
  log::Outage outage_{"renewing the certificate"};
  PeriodicThread thread_;
};

}  // namespace davit::agent
