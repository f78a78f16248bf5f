#pragma once

#include "daemon/pki/revocations.h"
#include "davit/v1/pki.grpc.pb.h"

namespace davit::manager {

class PkiService final : public v1::PkiService::Service {
 public:
  PkiService(Database& database, Revocations& revocations, const rpc::CredentialWatch& own)
      : database_(database), revocations_(revocations), own_(own) {}

  grpc::Status RevokeKeys(grpc::ServerContext* context, const v1::RevokeKeysRequest* request,
                          v1::RevokeKeysResponse* response) override;
  grpc::Status OfferRenewals(grpc::ServerContext* context, const v1::OfferRenewalsRequest* request,
                             v1::OfferRenewalsResponse* response) override;
  grpc::Status GetRenewal(grpc::ServerContext* context, const v1::GetRenewalRequest* request,
                          v1::GetRenewalResponse* response) override;
  grpc::Status ListCredentials(grpc::ServerContext* context,
                               const v1::ListCredentialsRequest* request,
                               v1::ListCredentialsResponse* response) override;

 private:
  Result<> list(v1::ListCredentialsResponse& response) const;

  Database& database_;
  Revocations& revocations_;
  const rpc::CredentialWatch& own_;
};

}  // namespace davit::manager
