// Renewed certificates that wait for their agents. The manager signs nothing.
#pragma once

#include "daemon/pki/revocations.h"

namespace davit::manager {

// Stores certificates of the CA `ca` for their agents to fetch. Returns warnings.
Result<Strings> offer_renewals(Database& database, const Revocations& revocations,
                               const Strings& certificates, const std::string& ca,
                               const std::string& actor);

// The stored certificate of the key, if it lasts beyond `expires`.
Result<std::optional<std::string>> find_renewal(Database& database, const std::string& key,
                                                WallTime expires);

}  // namespace davit::manager
