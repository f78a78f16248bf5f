// The tables under [drivers] in agent.toml. See docs/drivers.md.
#pragma once

#include <optional>

#include "common/config.h"
#include "fpga/jtag/xvc.h"
#include "fpga/pci_address.h"

namespace davit::fpga {

// A vendor's program, and the site's one that zeroes a card's memory, which no vendor's can.
struct ToolSettings {
  std::string program;
  Strings environment;
  Strings wipe;  // Empty if there is nothing to wipe.
  bool operator==(const ToolSettings&) const = default;
};

struct AoclSettings {
  ToolSettings tool{"aocl"};
  std::string board;
  Duration diagnose_interval = 1min;
  bool operator==(const AoclSettings&) const = default;
};

struct JtagSettings {
  ToolSettings tool{"openFPGALoader"};
  PciAddress card;
  XvcAddress xvc;
  std::string part;
  Strings devices;  // Patterns.
  bool operator==(const JtagSettings&) const = default;
};

struct CommandSettings {
  Strings command;
  std::vector<PciAddress> cards;
  bool operator==(const CommandSettings&) const = default;
};

struct DriverSettings {
  std::optional<AoclSettings> aocl;
  std::optional<ToolSettings> dfl;
  std::vector<JtagSettings> jtag;
  std::vector<CommandSettings> commands;
  bool operator==(const DriverSettings&) const = default;
};

void read_drivers(ConfigTable drivers, DriverSettings& settings);

}  // namespace davit::fpga
