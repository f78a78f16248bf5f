#include "fpga/drivers/settings.h"

#include "fpga/formats/bit_file.h"

namespace davit::fpga {
namespace {

void read_tool(ConfigTable& table, ToolSettings& tool) {
  table.read("program", tool.program);
  table.read("environment", tool.environment);
  for (const std::string& entry : tool.environment) {
    if (entry.find('=') != std::string::npos) continue;
    table.check("environment", fail(R"("{}" is not NAME=VALUE)", entry));
  }
  // Going without must be a decision, since one user's data would stay for the next.
  table.require("wipe");
  table.read("wipe", tool.wipe);
}

// Returns false for a table that is absent or switched off.
bool read_enabled(ConfigTable& table, ToolSettings& tool) {
  bool enabled = false;
  table.read("enabled", enabled);
  if (enabled) {
    read_tool(table, tool);
    return true;
  }
  // The other keys may stay in the file.
  table.read("program", tool.program);
  table.read("environment", tool.environment);
  table.read("wipe", tool.wipe);
  return false;
}

Result<PciAddress> claim_card(std::string_view text, std::vector<PciAddress>& claimed) {
  PciAddress card = TRY(PciAddress::parse(text));
  if (contains(claimed, card)) return fail("card {} is given to a driver twice", card.text());
  claimed.push_back(card);
  return card;
}

JtagSettings read_jtag(ConfigTable& table, std::vector<PciAddress>& claimed) {
  JtagSettings jtag;
  read_tool(table, jtag.tool);
  table.read("devices", jtag.devices);
  const auto required = [&](std::string_view key, const auto& take) {
    std::string text;
    table.read(key, text);
    if (table.require(key)) table.check(key, take(text));
  };
  required("card", [&](const std::string& text) {
    return claim_card(text, claimed).map([&](const PciAddress& card) { jtag.card = card; });
  });
  required("xvc", [&](const std::string& text) {
    return XvcAddress::parse(text).map([&](const XvcAddress& address) { jtag.xvc = address; });
  });
  required("part", [&](const std::string& text) -> Result<> {
    jtag.part = plain_part(text);
    if (jtag.part.starts_with('x') && family_of(text)) return {};
    return fail(R"("{}" is no 7-series or UltraScale part, like xc7a35tcpg236)", text);
  });
  return jtag;
}

CommandSettings read_site_command(ConfigTable& table, std::vector<PciAddress>& claimed) {
  CommandSettings site;
  table.read("command", site.command);
  if (table.require("command") && site.command.empty()) {
    table.check("command", fail("it must name a program"));
  }
  Strings cards;
  table.require("cards");
  table.read("cards", cards);
  for (const std::string& text : cards) {
    table.check("cards", claim_card(text, claimed).map([&](const PciAddress& card) {
      site.cards.push_back(card);
    }));
  }
  return site;
}

}  // namespace

void read_drivers(ConfigTable drivers, DriverSettings& settings) {
  AoclSettings aocl;
  ConfigTable aocl_table = drivers.table("aocl");
  aocl_table.read("board", aocl.board);
  aocl_table.read("diagnose_interval", aocl.diagnose_interval);
  if (read_enabled(aocl_table, aocl.tool) && aocl_table.require("board")) settings.aocl = aocl;

  ToolSettings dfl{"fpgaconf"};
  ConfigTable dfl_table = drivers.table("dfl");
  if (read_enabled(dfl_table, dfl)) settings.dfl = dfl;

  std::vector<PciAddress> claimed;
  for (ConfigTable& table : drivers.tables("jtag")) {
    settings.jtag.push_back(read_jtag(table, claimed));
  }
  for (ConfigTable& table : drivers.tables("command")) {
    settings.commands.push_back(read_site_command(table, claimed));
  }
}

}  // namespace davit::fpga
