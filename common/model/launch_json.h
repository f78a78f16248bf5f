// JSON forms of the values that both the launch files and the agent's state hold.
#pragma once

#include "common/json.h"
#include "common/model/launch_files.h"

namespace davit {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FirmwareId, name, version)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DeviceFile, path, major_number, minor_number)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CardImage, firmware, image, files)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(JobFile, error, cards, firmware, image,
                                                service_level, service_class, modules, slots, files,
                                                zone, mixed, cards_per_task, fresh, leased,
                                                several_nodes, forgotten, tos, stateless, signal)

}  // namespace davit
