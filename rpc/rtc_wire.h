// The wire forms of a loop's requests and status.
#pragma once

#include "davit/v1/rtc.pb.h"
#include "rpc/wire_struct.h"
#include "rtc/live/messages.h"

namespace davit::rpc {

DAVIT_WIRE(rtc::LoopRequest, v1::LoopRequest, verb, gain, closed, reconstructor, interaction,
           sensors, file);
DAVIT_WIRE(rtc::LoopStatus::Load, v1::LoopLoad, id, state, cause);
DAVIT_WIRE(rtc::LoopStatus::Packets, v1::LoopPackets, late, doubled, malformed);
DAVIT_WIRE(rtc::LoopStatus::TelemetryCounts, v1::LoopTelemetry, written, dropped);
DAVIT_WIRE(rtc::LoopStatus, v1::LoopStatus, name, state, reason, tripped, gain, engine, precision,
           ranks, rate, frames, missed, late, unsent, mean_latency_us, worst_latency_us, residual,
           matrices, load, packets, telemetry, law, dark);

}  // namespace davit::rpc
