// The wire forms of the values that both the agent and the manager have.
#pragma once

#include "common/model/event.h"
#include "common/model/firmware.h"
#include "davit/v1/types.pb.h"

namespace davit::rpc {

v1::FirmwareId to_wire(const FirmwareId& id);
FirmwareId from_wire(const v1::FirmwareId& id);

v1::Contents to_wire(const Contents& contents);
Contents from_wire(const v1::Contents& wire);

v1::Limits to_wire(const Limits& limits);
Limits from_wire(const v1::Limits& wire);

v1::Event to_wire(const Event& event);
Event from_wire(const v1::Event& wire);

}  // namespace davit::rpc
