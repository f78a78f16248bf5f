#pragma once

#include <map>

#include "daemon/nodes/node_registry.h"
#include "rpc/credential_watch.h"
#include "rpc/pki.h"

namespace davit::manager {

// The keys that are revoked, and the renewed certificates that wait for their agents. Both go by
// the key, so no renewal undoes a revocation. The manager signs nothing. Thread-safe.
class Revocations {
 public:
  Revocations(Database& database, NodeRegistry& registry, const rpc::CredentialWatch& own)
      : database_(database), registry_(registry), own_(own) {}
  Result<> load();

  // For every call, so it touches no disk.
  Result<> admit(std::string_view certificate);
  void add_calls(CallTable& calls);

 private:
  struct Seen {
    rpc::CertificateFacts facts;
    WallTime last;
    bool refused = false;
  };

  Result<Json> revoke(const Call& call);
  Result<Json> offer_renewals(const Call& call);
  Result<Json> find_renewal(const Call& call) const;
  Result<Json> list(const Call& call) const;
  // By key, as each was last shown, with the manager's own.
  std::map<std::string, Seen> seen_keys() const;
  bool is_revoked(const std::string& key) const;

  Database& database_;
  NodeRegistry& registry_;
  const rpc::CredentialWatch& own_;
  mutable std::mutex mutex_;
  std::map<std::string, Seen, std::less<>> seen_;  // By certificate, since the start.
  std::map<std::string, Json> revoked_;            // By key.
};

// Adds those of another database file, of any version.
Result<> copy_revocations(const Path& from, Sql& to);

}  // namespace davit::manager
