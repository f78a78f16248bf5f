#pragma once

#include "common/firmware.h"
#include "common/json.h"

namespace davit {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Module, name, size, digests)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Contents, slots, modules, files)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Limits, accounts, groups)

}  // namespace davit
