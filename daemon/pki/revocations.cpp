#include "daemon/pki/revocations.h"

#include "daemon/store/event_log.h"

namespace davit::manager {
namespace {

// Parts in the table of documents, each with a row for each key.
constexpr const char* kRevokedPart = "pki.revoked";
constexpr const char* kRenewalPart = "pki.renewal";
constexpr int kPkiVersion = 1;

// A document that cannot be read still counts, so that no damage lifts a revocation.
Result<std::map<std::string, Json>> documents_of(Database& database, const char* part) {
  return database.transact([&](Sql& sql) -> Result<std::map<std::string, Json>> {
    std::map<std::string, Json> documents;
    for (auto row = sql.query("SELECT key, content FROM documents WHERE part = ?", part);
         row.executeStep();) {
      documents[row.getColumn(0).getString()] =
          parse_json_object(row.getColumn(1).getString()).value_or(Json::object());
    }
    return documents;
  });
}

Json identity_json(const rpc::Identity& identity) {
  return {{"role", role_name(identity.role)}, {"name", identity.name}};
}

Event revocation_event(const std::string& key, const Json& record) {
  const std::string role = record.value("role", "");
  const std::string name = record.value("name", "");
  const std::string reason = record.value("reason", "");
  return {.level = log::Level::warning,
          .kind = "credential_revoked",
          .node = role == role_name(rpc::Role::agent) ? name : "",
          .actor = record.value("by", ""),
          .message = fmt::format("revoked the key {}{}{}{}", key,
                                 name.empty() ? "" : fmt::format(" of {} {}", role, name),
                                 reason.empty() ? "" : ": ", reason)};
}

}  // namespace

Result<> Revocations::load() {
  auto revoked = TRY(documents_of(database_, kRevokedPart));
  const std::scoped_lock lock(mutex_);
  revoked_ = std::move(revoked);
  return {};
}

void Revocations::add_calls(CallTable& calls) {
  calls["pki.revoke"] = std::bind_front(&Revocations::revoke, this);
  calls["pki.renew"] = std::bind_front(&Revocations::offer_renewals, this);
  calls["pki.renewal"] = std::bind_front(&Revocations::find_renewal, this);
  calls["pki.list"] = std::bind_front(&Revocations::list, this);
}

Result<> Revocations::admit(std::string_view certificate) {
  const std::scoped_lock lock(mutex_);
  auto found = seen_.find(certificate);
  if (found == seen_.end()) {
    const rpc::CertificateFacts facts = TRY(rpc::describe_certificate(std::string(certificate)));
    found = seen_.emplace(certificate, Seen{facts}).first;
  }
  Seen& seen = found->second;
  seen.last = wall_now();
  if (!revoked_.contains(seen.facts.key)) return {};
  const auto& [role, name] = seen.facts.identity;
  const std::string why = fmt::format("the credential of {} {} with the key {} is revoked",
                                      role_name(role), name, seen.facts.key);
  if (!std::exchange(seen.refused, true)) log::warning("refused a call: {}", why);
  return fail(ErrorKind::denied, "{}; see: davit pki issue", why);
}

bool Revocations::is_revoked(const std::string& key) const {
  const std::scoped_lock lock(mutex_);
  return revoked_.contains(key);
}

std::map<std::string, Revocations::Seen> Revocations::seen_keys() const {
  std::map<std::string, Seen> keys;
  if (const auto own = rpc::describe_certificate(own_.current().credential)) {
    keys[own->key] = {*own, wall_now()};
  }
  const std::scoped_lock lock(mutex_);
  for (const auto& [certificate, seen] : seen_) {
    if (Seen& latest = keys[seen.facts.key]; seen.last >= latest.last) latest = seen;
  }
  return keys;
}

Result<Json> Revocations::revoke(const Call& call) {
  constexpr std::size_t kLongestReason = 200;
  TRY(call.require_administrator());
  const std::string reason(trim(printable(TRY(call.member<std::string>("reason")))));
  if (reason.size() > kLongestReason) {
    return fail(ErrorKind::invalid, "a reason may have at most {} bytes", kLongestReason);
  }
  std::map<std::string, Seen> known = seen_keys();
  Strings keys = TRY(call.member<Strings>("keys"));
  for (const std::string& certificate : TRY(call.member<Strings>("certificates"))) {
    const rpc::CertificateFacts facts = TRY(rpc::describe_certificate(certificate));
    known[facts.key].facts = facts;
    keys.push_back(facts.key);
  }
  std::map<std::string, Json> added;
  Strings warnings;
  for (const std::string& key : keys) {
    if (!rpc::is_key_id(key)) return fail(ErrorKind::invalid, "a key is 16 hex digits");
    if (is_revoked(key)) {
      warnings.push_back(key + " was revoked before");
      continue;
    }
    Json& record = added[key] = {{"version", kPkiVersion},
                                 {"by", call.caller.administrator},
                                 {"time", unix_ms(wall_now())},
                                 {"reason", reason}};
    if (!known.contains(key)) {
      warnings.push_back(fmt::format(
          "nobody has called with {} since the manager started; check it against: davit pki list",
          key));
    } else if (known[key].facts.identity.role == rpc::Role::manager) {
      return fail(ErrorKind::invalid,
                  "{} is a manager's, which agents trust for as long as they trust its CA; "
                  "change the CA instead",
                  key);
    } else {
      record.update(identity_json(known[key].facts.identity));
    }
  }
  TRY(database_.transact([&](Sql& sql) {
    for (const auto& [key, record] : added) {
      sql.run("REPLACE INTO documents VALUES (?, ?, ?)", kRevokedPart, key, to_text(record));
      sql.run("DELETE FROM documents WHERE part = ? AND key = ?", kRenewalPart, key);
      record_event(sql, revocation_event(key, record));
    }
    return Result<>();
  }));
  {
    const std::scoped_lock lock(mutex_);
    revoked_.merge(added);
  }
  // This ends the waits for a directive, which were admitted earlier.
  registry_.revise_all();
  return Json{{"keys", keys}, {"warnings", warnings}};
}

Result<Json> Revocations::offer_renewals(const Call& call) {
  TRY(call.require_administrator());
  const std::string ca = own_.current().ca;
  std::map<std::string, Json> offered;
  Strings warnings;
  for (const std::string& certificate : TRY(call.member<Strings>("certificates"))) {
    const rpc::CertificateFacts facts = TRY(rpc::describe_certificate(certificate));
    TRY(about(facts.identity.name, rpc::check_certificate(certificate, ca)));
    if (is_revoked(facts.key)) {
      warnings.push_back(facts.identity.name + " stays revoked; see: davit pki issue");
      continue;
    }
    Json& record = offered[facts.key] = identity_json(facts.identity);
    record.update(Json{{"version", kPkiVersion},
                       {"certificate", certificate},
                       {"expires", unix_ms(facts.expires)}});
  }
  TRY(database_.transact([&](Sql& sql) {
    for (const auto& [key, record] : offered) {
      sql.run("REPLACE INTO documents VALUES (?, ?, ?)", kRenewalPart, key, to_text(record));
      record_event(sql, {.kind = "credential_renewed",
                         .node = record.value("name", ""),
                         .actor = call.caller.administrator,
                         .message = "renewed the certificate until " +
                                    format_time(from_unix_ms(record.at("expires")))});
    }
    return Result<>();
  }));
  return Json{{"warnings", warnings}};
}

// A certificate is no secret, and of no use without its key. It is kept after its agent has taken
// it, since a diskless node asks again after each boot.
Result<Json> Revocations::find_renewal(const Call& call) const {
  const std::string key = TRY(call.member<std::string>("key"));
  const auto expires = TRY(call.member<std::int64_t>("expires"));
  return database_.transact([&](Sql& sql) -> Result<Json> {
    auto row =
        sql.query("SELECT content FROM documents WHERE part = ? AND key = ?", kRenewalPart, key);
    if (!row.executeStep()) return Json::object();
    const Json record = TRY(parse_json_object(row.getColumn(0).getString()));
    if (record.value("expires", expires) <= expires) return Json::object();
    return Json{{"certificate", record.at("certificate")}};
  });
}

Result<Json> Revocations::list(const Call& call) const {
  TRY(call.require_administrator());
  std::map<std::string, Json> rows;
  const auto row_of = [&](const std::string& key, const Json& identity) -> Json& {
    const Json fresh{{"key", key},
                     {"role", identity.value("role", Json())},
                     {"name", identity.value("name", Json())},
                     {"state", "valid"},
                     {"expires", nullptr},
                     {"last_seen", nullptr},
                     {"revoked_by", nullptr},
                     {"reason", nullptr}};
    return rows.emplace(key, fresh).first->second;
  };
  for (const auto& [key, seen] : seen_keys()) {
    Json& row = row_of(key, identity_json(seen.facts.identity));
    row["expires"] = unix_ms(seen.facts.expires) / 1000;
    row["last_seen"] = unix_ms(seen.last) / 1000;
    if (seen.facts.expires < wall_now()) row["state"] = "expired";
  }
  for (const auto& [key, record] : TRY(documents_of(database_, kRenewalPart))) {
    const std::int64_t expires = record.value("expires", std::int64_t{0});
    if (expires < unix_ms(wall_now())) continue;
    Json& row = row_of(key, record);
    if (row["expires"].is_null() || row["expires"] < expires / 1000) row["state"] = "renewing";
  }
  for (const auto& [key, record] : TRY(documents_of(database_, kRevokedPart))) {
    Json& row = row_of(key, record);
    row["state"] = "revoked";
    row["revoked_by"] = record.value("by", "");
    if (!record.value("reason", "").empty()) row["reason"] = record["reason"];
  }
  Json listed = Json::array();
  for (auto& [key, row] : rows) listed.push_back(std::move(row));
  return Json{{"credentials", listed}};
}

Result<> copy_revocations(const Path& from, Sql& to) try {
  if (!path_exists(from)) return fail(ErrorKind::not_found, "there is no earlier database");
  // For writing, so that a transaction that a kill cut short is undone.
  const SQLite::Database old(from.native(), SQLite::OPEN_READWRITE);
  if (!old.tableExists("documents")) return {};
  SQLite::Statement row(old, "SELECT key, content FROM documents WHERE part = ?");
  for (row.bind(1, kRevokedPart); row.executeStep();) {
    to.run("REPLACE INTO documents VALUES (?, ?, ?)", kRevokedPart, row.getColumn(0).getString(),
           row.getColumn(1).getString());
  }
  return {};
} catch (const SQLite::Exception& error) {
  return fail("{}: {}", from.native(), error.what());
}

}  // namespace davit::manager
