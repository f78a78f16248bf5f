#pragma once

#include "common/json.h"
#include "common/model/firmware.h"

namespace davit {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Module, name, size, digests)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Contents, slots, modules, files)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Limits, accounts, groups)

}  // namespace davit
