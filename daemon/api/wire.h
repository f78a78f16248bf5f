#pragma once

#include "daemon/nodes/model.h"
#include "rpc/wire.h"

namespace davit::manager {

v1::Image to_wire(const Image& image);
v1::Firmware to_wire(const Firmware& firmware);
v1::Card to_wire(const Card& card);
Result<Card> from_wire(const v1::Card& wire);

}  // namespace davit::manager
