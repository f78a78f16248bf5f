// A small certificate authority. A credential is one PEM text: a private key and its certificate.
#pragma once

#include "common/clock.h"
#include "rpc/identity.h"

namespace davit::rpc {

struct Authority {
  std::string certificate;
  std::string key;
};

Result<Authority> create_authority(Duration lifetime);
Result<std::string> issue_credential(const Authority& authority, const Identity& identity,
                                     Duration lifetime);

// Checks that the credential is whole, in date and signed by `ca`. TLS would fail without saying
// which of these is wrong.
Result<Identity> check_credential(const std::string& credential, const std::string& ca);

}  // namespace davit::rpc
