// The wire forms of usage.
#pragma once

#include "common/model/usage.h"
#include "davit/v1/usage.pb.h"
#include "rpc/wire_struct.h"

namespace davit::rpc {

DAVIT_WIRE(Usage, v1::Usage, card_ms, loads, jobs, queue_ms, setup_ms);
DAVIT_WIRE(UsageRow, v1::UsageRow, start_ms, user, firmware, usage, account, node, zone);
DAVIT_WIRE(UsageBatch, v1::UsageBatch, epoch, id, rows);

}  // namespace davit::rpc
