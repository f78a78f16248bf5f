#pragma once

#include "common/json.h"
#include "common/model/usage.h"

namespace davit {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Usage, card_ms, loads, jobs, queue_ms, setup_ms)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(UsageRow, start_ms, user, firmware, usage, account)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(UsageBatch, epoch, id, rows)

}  // namespace davit
