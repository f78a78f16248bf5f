#include "fpga/drivers/aocl_output.h"

namespace davit::fpga {
namespace {

// The word that follows `label` in `line`, if any.
std::string word_after(const std::string& line, std::string_view label) {
  const std::size_t at = line.find(label);
  if (at == std::string::npos) return "";
  const Strings words = split(line.substr(at + label.size()), " ,=");
  return words.empty() ? "" : words[0];
}

void take_number(const std::string& word, std::optional<double>& target) {
  double value = 0;
  std::from_chars(word.data(), word.data() + word.size(), value);
  if (value > 0) target = value;
}

// "02:00.00", with two digits for the function.
std::optional<PciAddress> aocl_address(const std::string& word) {
  const std::size_t dot = word.find('.');
  if (dot == std::string::npos) return std::nullopt;
  const auto function = parse_integer<int>(word.substr(dot + 1));
  const auto address =
      PciAddress::parse(fmt::format("{}.{}", word.substr(0, dot), function.value_or(-1)));
  return address ? std::optional(*address) : std::nullopt;
}

// A long name runs into the status.
void take_status(const std::string& line, AoclDevice& device) {
  for (const char* status : {"Passed", "Failed", "Uninitialized"}) {
    const std::size_t at = line.find(status);
    const Strings before = split(line.substr(0, at), " \t");
    if (at == std::string::npos || before.size() != 1) continue;
    device.physical_name = printable(before[0]);
    device.status = status;
  }
}

}  // namespace

std::vector<AoclDevice> parse_aocl_diagnose(std::string_view text) {
  std::vector<AoclDevice> devices;
  for (const std::string& line : split(text, "\r\n")) {
    const Strings words = split(line, "- \t");
    if (words.size() == 1 && words[0].starts_with("acl") &&
        parse_integer<int>(words[0].substr(3))) {
      devices.push_back({.name = words[0]});
    }
    if (devices.empty()) continue;
    AoclDevice& device = devices.back();
    if (device.status.empty()) take_status(line, device);
    for (const char* label : {"bus:slot.func", "PCIe "}) {
      if (!device.address) device.address = aocl_address(word_after(line, label));
    }
    take_number(word_after(line, "FPGA temperature"), device.sensors.celsius);
    take_number(word_after(line, "Total Card Power Usage"), device.sensors.watts);
  }
  return devices;
}

}  // namespace davit::fpga
