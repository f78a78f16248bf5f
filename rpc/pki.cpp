#include "rpc/pki.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "common/model/names.h"
#include "common/sha256.h"

namespace davit::rpc {
namespace {

constexpr std::size_t kKeyIdLength = 16;

template <auto Free>
struct Freeing {
  void operator()(auto* object) const { Free(object); }
};
template <class T, auto Free>
using Handle = std::unique_ptr<T, Freeing<Free>>;
using Bio = Handle<BIO, BIO_free>;
using Key = Handle<EVP_PKEY, EVP_PKEY_free>;
using Certificate = Handle<X509, X509_free>;
using Extensions = std::vector<std::pair<int, std::string>>;

Failure openssl_failure(std::string_view action) {
  const char* reason = ERR_reason_error_string(ERR_get_error());
  ERR_clear_error();
  return fail("cannot {}: {}", action, reason != nullptr ? reason : "OpenSSL gives no reason");
}

Bio reading(const std::string& text) {
  return Bio(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
}

Result<Certificate> parse_certificate(const std::string& pem) {
  Certificate certificate(PEM_read_bio_X509(reading(pem).get(), nullptr, nullptr, nullptr));
  if (!certificate) return openssl_failure("find a certificate");
  return certificate;
}

Result<Key> parse_key(const std::string& pem) {
  const auto no_passphrase = [](char*, int, int, void*) { return -1; };
  Key key(PEM_read_bio_PrivateKey(reading(pem).get(), nullptr, no_passphrase, nullptr));
  if (!key) return openssl_failure("find an unencrypted private key");
  return key;
}

template <class Write>
Result<std::string> to_pem(Write write) {
  const Bio bio(BIO_new(BIO_s_mem()));
  if (!bio || write(bio.get()) != 1) return openssl_failure("write PEM");
  char* data = nullptr;
  const long size = BIO_get_mem_data(bio.get(), &data);
  return std::string(data, size);
}

Result<std::string> pem_of(X509* certificate) {
  return to_pem([&](BIO* out) { return PEM_write_bio_X509(out, certificate); });
}

Result<std::string> pem_of(EVP_PKEY* key) {
  return to_pem([&](BIO* out) {
    return PEM_write_bio_PrivateKey(out, key, nullptr, nullptr, 0, nullptr, nullptr);
  });
}

// OpenSSL takes a file's whole parts, and says nothing of a last one that is cut off.
bool is_cut_off(std::string_view pem) {
  const std::size_t end = pem.find("-----END ", pem.rfind("-----BEGIN"));
  return end == std::string_view::npos || pem.find("-----", end + 5) == std::string_view::npos;
}

Result<WallTime> end_of(const X509* certificate) {
  std::tm end{};
  if (ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &end) != 1) {
    return openssl_failure("read the certificate's dates");
  }
  return WallTime(std::chrono::seconds(::timegm(&end)));
}

bool set_subject(X509* certificate, const std::string& unit, const std::string& name) {
  const auto add = [&](const char* field, const std::string& value) {
    return X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), field, MBSTRING_UTF8,
                                      reinterpret_cast<const unsigned char*>(value.c_str()), -1, -1,
                                      0) == 1;
  };
  return add("O", "Davit") && add("OU", unit) && add("CN", name);
}

bool set_serial_and_dates(X509* certificate, Duration lifetime) {
  constexpr long kClockSkewSeconds = 3600;
  const Handle<BIGNUM, BN_free> serial(BN_new());
  const long seconds = std::chrono::duration_cast<std::chrono::seconds>(lifetime).count();
  return serial && BN_rand(serial.get(), 127, BN_RAND_TOP_ANY, BN_RAND_BOTTOM_ANY) == 1 &&
         BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(certificate)) != nullptr &&
         X509_gmtime_adj(X509_getm_notBefore(certificate), -kClockSkewSeconds) != nullptr &&
         X509_gmtime_adj(X509_getm_notAfter(certificate), seconds) != nullptr;
}

bool add_extensions(X509* certificate, X509* issuer, const Extensions& extensions) {
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, certificate, nullptr, nullptr, 0);
  return std::ranges::all_of(extensions, [&](const auto& wanted) {
    const Handle<X509_EXTENSION, X509_EXTENSION_free> extension(
        X509V3_EXT_conf_nid(nullptr, &context, wanted.first, wanted.second.c_str()));
    return extension && X509_add_ext(certificate, extension.get(), -1) == 1;
  });
}

struct Subject {
  std::string unit;
  std::string name;
  Extensions extensions;
};

// A new key and its certificate. Without an issuer, it signs itself.
Result<Authority> certify(const Subject& subject, Duration lifetime, X509* issuer,
                          EVP_PKEY* issuer_key) {
  const Key key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  const Certificate certificate(X509_new());
  if (!key || !certificate) return openssl_failure("make a key");
  X509* const made = certificate.get();
  X509* const signer = issuer != nullptr ? issuer : made;
  if (X509_set_version(made, X509_VERSION_3) != 1 || X509_set_pubkey(made, key.get()) != 1 ||
      !set_subject(made, subject.unit, subject.name) || !set_serial_and_dates(made, lifetime) ||
      X509_set_issuer_name(made, X509_get_subject_name(signer)) != 1 ||
      !add_extensions(made, signer, subject.extensions) ||
      X509_sign(made, issuer != nullptr ? issuer_key : key.get(), EVP_sha256()) == 0) {
    return openssl_failure("make a certificate");
  }
  Authority pem;
  pem.certificate = TRY(pem_of(made));
  pem.key = TRY(pem_of(key.get()));
  return pem;
}

Result<> verify_against(X509* certificate, const std::string& ca) {
  const Handle<X509_STORE, X509_STORE_free> store(X509_STORE_new());
  const Handle<X509_STORE_CTX, X509_STORE_CTX_free> context(X509_STORE_CTX_new());
  if (!store || !context) return openssl_failure("check the certificate");
  const Bio authorities = reading(ca);
  while (const Certificate next{PEM_read_bio_X509(authorities.get(), nullptr, nullptr, nullptr)}) {
    X509_STORE_add_cert(store.get(), next.get());
  }
  ERR_clear_error();
  if (X509_STORE_CTX_init(context.get(), store.get(), certificate, nullptr) == 1 &&
      X509_verify_cert(context.get()) == 1) {
    return {};
  }
  ERR_clear_error();
  return fail(ErrorKind::denied, "the CA does not vouch for it ({}); see: davit pki issue",
              X509_verify_cert_error_string(X509_STORE_CTX_get_error(context.get())));
}

Result<Identity> identity_in(X509* certificate) {
  const Handle<GENERAL_NAMES, GENERAL_NAMES_free> names(static_cast<GENERAL_NAMES*>(
      X509_get_ext_d2i(certificate, NID_subject_alt_name, nullptr, nullptr)));
  for (int i = 0; i < sk_GENERAL_NAME_num(names.get()); ++i) {
    const GENERAL_NAME* name = sk_GENERAL_NAME_value(names.get(), i);
    if (name->type != GEN_URI) continue;
    const ASN1_STRING* uri = name->d.uniformResourceIdentifier;
    const std::string_view text(reinterpret_cast<const char*>(ASN1_STRING_get0_data(uri)),
                                ASN1_STRING_length(uri));
    if (const auto identity = Identity::from_uri(text)) return *identity;
  }
  return fail(ErrorKind::denied, "its certificate names no role; see: davit pki issue");
}

}  // namespace

Result<Authority> create_authority(Duration lifetime) {
  return certify({"ca",
                  "Davit CA",
                  {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                   {NID_key_usage, "critical,keyCertSign,cRLSign"},
                   {NID_subject_key_identifier, "hash"}}},
                 lifetime, nullptr, nullptr);
}

Result<std::string> issue_credential(const Authority& authority, const Identity& identity,
                                     Duration lifetime) {
  TRY(check_name("name", identity.name));
  const Certificate issuer = TRY(parse_certificate(authority.certificate));
  const Key issuer_key = TRY(parse_key(authority.key));
  if (X509_check_private_key(issuer.get(), issuer_key.get()) != 1) {
    return openssl_failure("use the CA's key");
  }
  // Only a manager may serve, so that a node's credential cannot pose as one.
  const bool serves = identity.role == Role::manager;
  const std::string names =
      "URI:" + identity.uri() + (serves ? fmt::format(",DNS:{}", kManagerName) : "");
  const Subject subject{std::string(role_name(identity.role)),
                        identity.name,
                        {{NID_basic_constraints, "critical,CA:FALSE"},
                         {NID_key_usage, "critical,digitalSignature"},
                         {NID_ext_key_usage, serves ? "serverAuth" : "clientAuth"},
                         {NID_authority_key_identifier, "keyid"},
                         {NID_subject_alt_name, names}}};
  const Authority made = TRY(certify(subject, lifetime, issuer.get(), issuer_key.get()));
  return made.key + made.certificate;
}

Result<Identity> check_credential(const std::string& credential, const std::string& ca) {
  const Certificate certificate = TRY(parse_certificate(credential));
  const Key key = TRY(parse_key(credential));
  if (X509_check_private_key(certificate.get(), key.get()) != 1) {
    return openssl_failure("use its key");
  }
  TRY(verify_against(certificate.get(), ca));
  if (is_cut_off(credential)) return fail(ErrorKind::invalid, "it is cut off");
  if (is_cut_off(ca)) return fail(ErrorKind::invalid, "the CA's file is cut off");
  return identity_in(certificate.get());
}

Result<> check_certificate(const std::string& certificate, const std::string& ca) {
  const Certificate parsed = TRY(parse_certificate(certificate));
  return verify_against(parsed.get(), ca);
}

Result<std::string> issuer_of(const std::string& credential, const std::string& ca) {
  const Certificate subject = TRY(parse_certificate(credential));
  const Bio bundle = reading(ca);
  while (const Certificate one{PEM_read_bio_X509(bundle.get(), nullptr, nullptr, nullptr)}) {
    const bool signed_it = X509_verify(subject.get(), X509_get0_pubkey(one.get())) == 1;
    ERR_clear_error();
    if (signed_it) return pem_of(one.get());
  }
  return openssl_failure("find the CA that issued it");
}

Result<WallTime> expiry_of(const std::string& pem) {
  const Certificate certificate = TRY(parse_certificate(pem));
  return end_of(certificate.get());
}

Result<CertificateFacts> describe_certificate(const std::string& pem) {
  const Certificate certificate = TRY(parse_certificate(pem));
  unsigned char* der = nullptr;
  const int size = i2d_X509_PUBKEY(X509_get_X509_PUBKEY(certificate.get()), &der);
  if (size <= 0) return openssl_failure("read the certificate's key");
  Sha256 hash;
  hash.add({reinterpret_cast<const char*>(der), static_cast<std::size_t>(size)});
  OPENSSL_free(der);
  CertificateFacts facts{.key = hash.finish().substr(0, kKeyIdLength)};
  facts.identity = TRY(identity_in(certificate.get()));
  facts.expires = TRY(end_of(certificate.get()));
  return facts;
}

bool is_key_id(std::string_view text) {
  return text.size() == kKeyIdLength &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

Result<std::string> certificate_in(const std::string& pem) {
  const Certificate certificate = TRY(parse_certificate(pem));
  return pem_of(certificate.get());
}

Result<std::string> renew_certificate(const Authority& authority, const std::string& pem,
                                      Duration lifetime) {
  const Key issuer_key = TRY(parse_key(authority.key));
  const Certificate certificate = TRY(parse_certificate(pem));
  if (X509_verify(certificate.get(), issuer_key.get()) != 1) {
    ERR_clear_error();
    return fail(ErrorKind::denied, "another CA has issued it; see: davit pki issue");
  }
  if (!set_serial_and_dates(certificate.get(), lifetime) ||
      X509_sign(certificate.get(), issuer_key.get(), EVP_sha256()) == 0) {
    return openssl_failure("make a certificate");
  }
  return pem_of(certificate.get());
}

Result<std::string> with_certificate(const std::string& credential,
                                     const std::string& certificate) {
  const Key key = TRY(parse_key(credential));
  return TRY(pem_of(key.get())) + certificate;
}

}  // namespace davit::rpc
