#pragma once

#include <map>

#include "common/json.h"
#include "daemon/store/database.h"
#include "rpc/identity.h"

namespace davit::manager {

// What is stored about a key: a JSON document in the table `documents`, under one of these.
inline constexpr const char* kRevokedPart = "pki.revoked";
inline constexpr const char* kRenewalPart = "pki.renewal";

Json new_key_record(const std::optional<rpc::Identity>& holder);
void store_key_record(Sql& sql, const char* part, const std::string& key, const Json& record);
// By key. A record that cannot be read still counts, so that no damage lifts a revocation.
Result<std::map<std::string, Json>> key_records(Database& database, const char* part);

}  // namespace davit::manager
