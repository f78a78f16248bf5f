// Writes the device tree with which a newer shell, or an image for one, describes itself.
#pragma once

#include <cstdint>

#include "common/text.h"

namespace davit::sim {

struct Endpoint {
  std::string name;  // The node is ep_NAME_00.
  std::string kind;
  std::uint32_t function = 0;
  std::uint64_t offset = 0;
  std::uint64_t size = 0x1000;
  std::uint32_t bar = 0;
};

struct Partition {
  std::string logic_uuid;  // An image has none.
  Strings interface_uuids;
  std::vector<Endpoint> endpoints;
};

std::string build_device_tree(const Partition& partition);

}  // namespace davit::sim
