#include "ib_qos/fabric/local_port.h"

#include <algorithm>

namespace davit::ib {

std::vector<LocalPort> pair_ports(const std::vector<DevicePort>& listed,
                                  const std::vector<PortStatus>& known) {
  std::vector<LocalPort> ports;
  std::vector<std::string> smi_devices;
  for (const DevicePort& port : listed) {
    LocalPort& local = ports.emplace_back(LocalPort{port});
    const auto own = std::ranges::find(known, port, &PortStatus::port);
    if (own == known.end()) continue;
    local.active = own->active;
    if (own->manages_subnet) continue;
    const PortStatus* sibling = nullptr;
    for (const PortStatus& other : known) {
      if (!other.manages_subnet || other.guid != own->guid || other.guid == 0) continue;
      if (sibling == nullptr || (other.active && !sibling->active)) sibling = &other;
    }
    local.unmanaged = sibling == nullptr;
    if (local.unmanaged) continue;
    local.smi = sibling->port;
    smi_devices.push_back(sibling->port.device);
  }
  std::erase_if(ports, [&](const LocalPort& port) {
    return std::ranges::count(smi_devices, port.data.device) > 0;
  });
  return ports;
}

}  // namespace davit::ib
