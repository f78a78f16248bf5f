#include "fpga/pci_address.h"

#include "common/text.h"

namespace davit::fpga {

Result<PciAddress> PciAddress::parse(std::string_view text) {
  Strings fields = split(text, ":.");
  if (fields.size() == 3) fields.insert(fields.begin(), "0");
  if (fields.size() == 4 && text.rfind('.') == text.size() - 2) {
    const auto domain = parse_integer<std::uint32_t>(fields[0], 16);
    const auto bus = parse_integer<std::uint8_t>(fields[1], 16);
    const auto device = parse_integer<std::uint8_t>(fields[2], 16);
    const auto function = parse_integer<std::uint8_t>(fields[3], 8);
    if (domain && bus && device && function && *device < 32) {
      PciAddress address;
      address.text_ = fmt::format("{:04x}:{:02x}:{:02x}.{}", *domain, *bus, *device, *function);
      return address;
    }
  }
  return fail(ErrorKind::invalid, R"("{}" is not a PCI address such as 0000:3b:00.1)",
              printable(text));
}

}  // namespace davit::fpga
