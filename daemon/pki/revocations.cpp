#include "daemon/pki/revocations.h"

#include "daemon/pki/key_records.h"
#include "daemon/store/event_log.h"

namespace davit::manager {

namespace {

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
  const auto records = TRY(key_records(database_, kRevokedPart));
  const MutexLock lock(mutex_);
  for (const auto& [key, record] : records) revoked_.insert(key);
  return {};
}

Result<> Revocations::admit(std::string_view certificate) {
  const MutexLock lock(mutex_);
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

Result<Revocations::Outcome> Revocations::revoke(const Order& order) {
  constexpr std::size_t kLongestReason = 200;
  const std::string reason(trim(printable(order.reason)));
  if (reason.size() > kLongestReason)
    return fail(ErrorKind::invalid, "a reason may have at most {} bytes", kLongestReason);
  std::map<std::string, Seen> known = seen_keys();
  Outcome outcome{order.keys};
  for (const std::string& certificate : order.certificates) {
    const rpc::CertificateFacts facts = TRY(rpc::describe_certificate(certificate));
    known[facts.key].facts = facts;
    outcome.keys.push_back(facts.key);
  }

  std::map<std::string, Json> added;
  for (const std::string& key : outcome.keys) {
    if (!rpc::is_key_id(key)) return fail(ErrorKind::invalid, "a key is 16 hex digits");
    if (is_revoked(key)) {
      outcome.warnings.push_back(key + " was revoked before");
      continue;
    }
    const auto holder =
        known.contains(key) ? std::optional(known[key].facts.identity) : std::nullopt;
    if (!holder) {
      outcome.warnings.push_back(fmt::format(
          "nobody has called with {} since the manager started; check it against: davit pki list",
          key));
    } else if (holder->role == rpc::Role::manager) {
      return fail(ErrorKind::invalid,
                  "{} is a manager's, which agents trust for as long as they trust its CA; change "
                  "the CA instead",
                  key);
    }
    added[key] = new_key_record(holder);
    added[key].update(Json{{"by", order.actor}, {"time", unix_ms(wall_now())}, {"reason", reason}});
  }

  TRY(database_.transact([&](Sql& sql) {
    for (const auto& [key, record] : added) {
      store_key_record(sql, kRevokedPart, key, record);
      sql.run("DELETE FROM documents WHERE part = ? AND key = ?", kRenewalPart, key);
      record_event(sql, revocation_event(key, record));
    }
    return Result<>();
  }));
  {
    const MutexLock lock(mutex_);
    for (const auto& [key, record] : added) revoked_.insert(key);
  }
  // This ends the waits for a directive, which were admitted earlier.
  registry_.revise_all();
  return outcome;
}

bool Revocations::is_revoked(const std::string& key) const {
  const MutexLock lock(mutex_);
  return revoked_.contains(key);
}

std::map<std::string, Revocations::Seen> Revocations::seen_keys() const {
  std::map<std::string, Seen> keys;
  if (const auto own = rpc::describe_certificate(own_.current().credential)) {
    keys[own->key] = {*own, wall_now()};
  }
  const MutexLock lock(mutex_);
  for (const auto& [certificate, seen] : seen_) {
    if (Seen& latest = keys[seen.facts.key]; seen.last >= latest.last) latest = seen;
  }
  return keys;
}

}  // namespace davit::manager
