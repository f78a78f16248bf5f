#pragma once

#include <set>

#include "common/mutex.h"
#include "daemon/nodes/node_registry.h"
#include "rpc/credential_watch.h"
#include "rpc/pki.h"

namespace davit::manager {

// The keys that the manager refuses. Revocation goes by the key, so no renewal undoes it.
// Thread-safe.
class Revocations {
 public:
  struct Seen {
    rpc::CertificateFacts facts;
    WallTime last;
    bool refused = false;
  };
  struct Order {
    Strings keys;
    Strings certificates;
    std::string reason;
    std::string actor;
  };
  struct Outcome {
    Strings keys;
    Strings warnings;
  };

  Revocations(Database& database, NodeRegistry& registry, const rpc::CredentialWatch& own)
      : database_(database), registry_(registry), own_(own) {}

  Result<> load();
  // For every call, so it touches no disk.
  Result<> admit(std::string_view certificate);
  // All or none.
  Result<Outcome> revoke(const Order& order);

  bool is_revoked(const std::string& key) const;
  // By key, as each was last shown, with the manager's own.
  std::map<std::string, Seen> seen_keys() const;

 private:
  Database& database_;
  NodeRegistry& registry_;
  const rpc::CredentialWatch& own_;
  mutable Mutex mutex_;
  std::map<std::string, Seen, std::less<>> seen_
      DAVIT_GUARDED_BY(mutex_);  // By certificate, since the start.
  std::set<std::string> revoked_ DAVIT_GUARDED_BY(mutex_);
};

}  // namespace davit::manager
