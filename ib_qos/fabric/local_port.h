// An adapter's ports on this host, and which of them manage the subnet for which.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace davit::ib {

struct DevicePort {
  std::string device;
  int number = 1;

  std::string text() const { return device + ":" + std::to_string(number); }
  bool operator==(const DevicePort&) const = default;
};

// What the kernel says of it.
struct PortStatus {
  DevicePort port;
  std::uint64_t guid = 0;
  bool active = false;
  bool manages_subnet = true;
};

struct LocalPort {
  DevicePort data;
  // Where its subnet management datagrams go, if not through itself.
  std::optional<DevicePort> smi;
  // It has no subnet management and no sibling for that, as with a virtual function.
  bool unmanaged = false;
  bool active = false;
  bool roce = false;

  std::string text() const { return data.text(); }
};

// A multi-plane adapter has a second device, with the same port GUID, for subnet management. That
// one carries no data, and is left out of `listed`.
std::vector<LocalPort> pair_ports(const std::vector<DevicePort>& listed,
                                  const std::vector<PortStatus>& known);

}  // namespace davit::ib
