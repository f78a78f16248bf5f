#include "daemon/pki/renewals.h"

#include "daemon/pki/key_records.h"
#include "daemon/store/event_log.h"

namespace davit::manager {

Result<Strings> offer_renewals(Database& database, const Revocations& revocations,
                               const Strings& certificates, const std::string& ca,
                               const std::string& actor) {
  std::map<std::string, Json> offered;
  Strings warnings;
  for (const std::string& certificate : certificates) {
    const rpc::CertificateFacts facts = TRY(rpc::describe_certificate(certificate));
    TRY(about(facts.identity.name, rpc::check_certificate(certificate, ca)));
    if (revocations.is_revoked(facts.key)) {
      warnings.push_back(facts.identity.name + " stays revoked; see: davit pki issue");
      continue;
    }
    offered[facts.key] = new_key_record(facts.identity);
    offered[facts.key].update(
        Json{{"certificate", certificate}, {"expires", unix_ms(facts.expires)}});
  }
  TRY(database.transact([&](Sql& sql) {
    for (const auto& [key, record] : offered) {
      store_key_record(sql, kRenewalPart, key, record);
      record_event(sql, {.kind = "credential_renewed",
                         .node = record.value("name", ""),
                         .actor = actor,
                         .message = "renewed the certificate until " +
                                    format_time(from_unix_ms(record.at("expires")))});
    }
    return Result<>();
  }));
  return warnings;
}

// A certificate is no secret, and of no use without its key. It is kept after its agent has taken
// it, since a diskless node asks again after each boot.
Result<std::optional<std::string>> find_renewal(Database& database, const std::string& key,
                                                WallTime expires) {
  return database.transact([&](Sql& sql) -> Result<std::optional<std::string>> {
    auto row =
        sql.query("SELECT content FROM documents WHERE part = ? AND key = ?", kRenewalPart, key);
    if (!row.executeStep()) return std::nullopt;
    const Json record = TRY(parse_json_object(row.getColumn(0).getString()));
    if (record.value("expires", std::int64_t{0}) <= unix_ms(expires)) return std::nullopt;
    return decode<std::optional<std::string>>(record.value("certificate", Json()));
  });
}

}  // namespace davit::manager
