#include "sim/device_tree.h"

#include <fmt/format.h>
#include <libfdt.h>

#include <array>

namespace davit::sim {
namespace {

void add_text(void* tree, const char* name, const std::string& text) {
  fdt_property(tree, name, text.c_str(), static_cast<int>(text.size() + 1));
}

void add_endpoint(void* tree, const Endpoint& endpoint) {
  fdt_begin_node(tree, fmt::format("ep_{}_00", endpoint.name).c_str());
  const std::array place{cpu_to_fdt64(endpoint.offset), cpu_to_fdt64(endpoint.size)};
  fdt_property(tree, "reg", place.data(), sizeof place);
  fdt_property_u32(tree, "pcie_physical_function", endpoint.function);
  fdt_property_u32(tree, "pcie_bar_mapping", endpoint.bar);
  add_text(tree, "compatible",
           fmt::format("xilinx.com,reg_abs-{0}-1.0{1}{0}", endpoint.kind, '\0'));
  fdt_end_node(tree);
}

}  // namespace

std::string build_device_tree(const Partition& partition) {
  std::string bytes(64 << 10, '\0');
  void* tree = bytes.data();
  fdt_create(tree, static_cast<int>(bytes.size()));
  fdt_finish_reservemap(tree);
  fdt_begin_node(tree, "");
  if (!partition.logic_uuid.empty()) add_text(tree, "logic_uuid", partition.logic_uuid);
  fdt_begin_node(tree, "interfaces");
  for (std::size_t i = 0; i < partition.interface_uuids.size(); ++i) {
    fdt_begin_node(tree, fmt::format("@{}", i).c_str());
    add_text(tree, "interface_uuid", partition.interface_uuids[i]);
    fdt_end_node(tree);
  }
  fdt_end_node(tree);
  fdt_begin_node(tree, "addressable_endpoints");
  for (const Endpoint& endpoint : partition.endpoints) add_endpoint(tree, endpoint);
  fdt_end_node(tree);
  fdt_end_node(tree);
  fdt_finish(tree);
  bytes.resize(fdt_totalsize(tree));
  return bytes;
}

}  // namespace davit::sim
