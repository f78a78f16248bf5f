#include "rpc/pki.h"

#include <gmock/gmock.h>

#include "common/os/subprocess.h"
#include "tests/support/scratch.h"

namespace davit::test {
namespace {

class Pki : public testing::Test {
 protected:
  std::string issue(rpc::Role role, Duration lifetime = 1h) const {
    return must(issue_credential(authority, {role, "n1"}, lifetime));
  }
  bool openssl_accepts(const std::string& credential, const char* purpose) const {
    return output_of(
               {{"openssl", "verify", "-x509_strict", "-purpose", purpose, "-CAfile",
                 scratch.write("ca", authority.certificate), scratch.write("it", credential)}},
               now() + 1min)
        .has_value();
  }

  Scratch scratch;
  rpc::Authority authority = must(rpc::create_authority(24h));
};

TEST_F(Pki, ACredentialCarriesItsRoleAndName) {
  EXPECT_EQ(must(rpc::check_credential(issue(rpc::Role::agent), authority.certificate)).uri(),
            "davit://agent/n1");
}

TEST_F(Pki, TheIssuerIsFoundAmongSeveralAuthorities) {
  const std::string other = must(rpc::create_authority(1h)).certificate;
  const std::string credential = issue(rpc::Role::agent);
  EXPECT_EQ(must(rpc::issuer_of(credential, other + authority.certificate)), authority.certificate);
  EXPECT_FALSE(rpc::issuer_of(credential, other));
}

TEST_F(Pki, OnlyAManagerCanServe) {
  EXPECT_TRUE(openssl_accepts(issue(rpc::Role::manager), "sslserver"));
  EXPECT_TRUE(openssl_accepts(issue(rpc::Role::agent), "sslclient"));
  EXPECT_FALSE(openssl_accepts(issue(rpc::Role::agent), "sslserver"));
}

TEST_F(Pki, WhatIsWrongWithACredentialIsNamed) {
  const auto problem = [&](const std::string& credential) {
    return error_of(rpc::check_credential(credential, authority.certificate));
  };
  EXPECT_THAT(problem(issue(rpc::Role::agent, -1min)),
              testing::HasSubstr("certificate has expired"));
  EXPECT_THAT(problem(authority.certificate), testing::HasSubstr("private key"));
  EXPECT_THAT(problem(authority.key + authority.certificate), testing::HasSubstr("names no role"));
  EXPECT_FALSE(issue_credential(authority, {rpc::Role::agent, "n1,DNS:davit-manager"}, 1h));
}

}  // namespace
}  // namespace davit::test
