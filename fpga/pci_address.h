#pragma once

#include <compare>
#include <string>
#include <string_view>

#include "common/result.h"

namespace davit::fpga {

class PciAddress {
 public:
  PciAddress() = default;
  // Reads 0000:3b:00.1, or 3b:00.1 as lspci prints it.
  static Result<PciAddress> parse(std::string_view text);

  // As sysfs spells it.
  const std::string& text() const { return text_; }
  std::strong_ordering operator<=>(const PciAddress&) const = default;

 private:
  std::string text_;
};

}  // namespace davit::fpga
