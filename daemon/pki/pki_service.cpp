#include "daemon/pki/pki_service.h"

#include "daemon/pki/key_records.h"
#include "daemon/pki/renewals.h"
#include "rpc/transport.h"
#include "rpc/wire_struct.h"

namespace davit::manager {

grpc::Status PkiService::RevokeKeys(grpc::ServerContext* context,
                                    const v1::RevokeKeysRequest* request,
                                    v1::RevokeKeysResponse* response) {
  return rpc::answer(context, [&](const rpc::Caller& caller) -> Result<> {
    const auto outcome =
        TRY(revocations_.revoke({{request->keys().begin(), request->keys().end()},
                                 {request->certificates().begin(), request->certificates().end()},
                                 request->reason(),
                                 caller.administrator}));
    rpc::write_field(outcome.keys, *response->mutable_keys());
    rpc::write_field(outcome.warnings, *response->mutable_warnings());
    return {};
  });
}

grpc::Status PkiService::OfferRenewals(grpc::ServerContext* context,
                                       const v1::OfferRenewalsRequest* request,
                                       v1::OfferRenewalsResponse* response) {
  return rpc::answer(context, [&](const rpc::Caller& caller) -> Result<> {
    const Strings certificates(request->certificates().begin(), request->certificates().end());
    const Strings warnings = TRY(offer_renewals(database_, revocations_, certificates,
                                                own_.current().ca, caller.administrator));
    rpc::write_field(warnings, *response->mutable_warnings());
    return {};
  });
}

grpc::Status PkiService::GetRenewal(grpc::ServerContext* context,
                                    const v1::GetRenewalRequest* request,
                                    v1::GetRenewalResponse* response) {
  return rpc::answer(context, [&](const rpc::Caller&) -> Result<> {
    const auto certificate =
        TRY(find_renewal(database_, request->key(), from_unix_ms(request->expires())));
    if (certificate) response->set_certificate(*certificate);
    return {};
  });
}

grpc::Status PkiService::ListCredentials(grpc::ServerContext* context,
                                         const v1::ListCredentialsRequest* /*request*/,
                                         v1::ListCredentialsResponse* response) {
  return rpc::answer(context, [&](const rpc::Caller&) { return list(*response); });
}

Result<> PkiService::list(v1::ListCredentialsResponse& response) const {
  std::map<std::string, v1::Credential> rows;
  const auto row_of = [&](const std::string& key, const Json& record) -> v1::Credential& {
    v1::Credential& row = rows[key];
    if (!row.key().empty()) return row;
    row.set_key(key);
    row.set_role(record.value("role", ""));
    row.set_name(record.value("name", ""));
    row.set_state("valid");
    return row;
  };
  for (const auto& [key, seen] : revocations_.seen_keys()) {
    v1::Credential& row = row_of(key, new_key_record(seen.facts.identity));
    row.set_expires(unix_ms(seen.facts.expires));
    row.set_last_seen(unix_ms(seen.last));
    if (seen.facts.expires < wall_now()) row.set_state("expired");
  }
  for (const auto& [key, record] : TRY(key_records(database_, kRenewalPart))) {
    const std::int64_t expires = record.value("expires", std::int64_t{0});
    if (expires < unix_ms(wall_now())) continue;
    if (v1::Credential& row = row_of(key, record); row.expires() < expires)
      row.set_state("renewing");
  }
  for (const auto& [key, record] : TRY(key_records(database_, kRevokedPart))) {
    v1::Credential& row = row_of(key, record);
    row.set_state("revoked");
    row.set_revoked_by(record.value("by", ""));
    row.set_reason(record.value("reason", ""));
  }
  for (auto& [key, row] : rows) *response.add_credentials() = std::move(row);
  return {};
}

}  // namespace davit::manager
