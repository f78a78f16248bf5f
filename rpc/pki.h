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
// The same for a certificate without its key.
Result<> check_certificate(const std::string& certificate, const std::string& ca);

// The certificate that signed `credential`, of the several that `ca` may hold.
Result<std::string> issuer_of(const std::string& credential, const std::string& ca);

// These two read the first certificate in `pem`, which may be a credential, and check nothing.
// The first also takes a CA's.
Result<WallTime> expiry_of(const std::string& pem);
struct CertificateFacts {
  Identity identity;
  std::string key;  // The start of the public key's SHA-256, in hex. Renewal keeps it.
  WallTime expires;
};
Result<CertificateFacts> describe_certificate(const std::string& pem);
bool is_key_id(std::string_view text);
// Without the key that may be beside it.
Result<std::string> certificate_in(const std::string& pem);

// The certificate in `pem` again, for the same key, with a new end. It may have expired.
Result<std::string> renew_certificate(const Authority& authority, const std::string& pem,
                                      Duration lifetime);
// The key of `credential` with another certificate.
Result<std::string> with_certificate(const std::string& credential, const std::string& certificate);

}  // namespace davit::rpc
