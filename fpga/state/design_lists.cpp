#include "fpga/state/design_lists.h"

#include <map>

#include "fpga/state/line_reader.h"

namespace davit::fpga {
namespace {

// `bel` is like SLICEL.AFF2 or A6LUT.
Result<StateCell> placed_cell(const std::string& type, const std::string& site, std::string bel) {
  bel.erase(0, bel.find('.') + 1);
  if (type.starts_with("RAMB36")) return StateCell{StateCell::Kind::block_ram, site, "B"};
  const std::string letter = bel.substr(0, 1);
  const std::string rest = bel.substr(letter.size());
  if (type.starts_with("FD") && (rest == "FF" || rest == "FF2" || rest == "5FF")) {
    const char* latch = rest == "FF" ? "Q" : rest == "FF2" ? "Q2" : "MUX";
    return StateCell{StateCell::Kind::flip_flop, site, letter + latch};
  }
  if (type.starts_with("RAM") && rest == "6LUT") {
    return StateCell{StateCell::Kind::lut_ram, site, letter};
  }
  return fail("a {} at {}/{} is not in a place whose state can be captured", printable(type),
              printable(site), printable(bel));
}

// Decimal or 0x hexadecimal, times 1024 for K and so on.
Result<std::uint64_t> byte_count(std::string_view word) {
  std::string text = lowercase(word);
  const std::size_t unit = std::string_view("kmg").find(text.back());
  const std::size_t shift = unit == std::string_view::npos ? 0 : 10 * (unit + 1);
  if (shift != 0) text.pop_back();
  const auto value = text.starts_with("0x") ? parse_integer<std::uint64_t>(text.substr(2), 16)
                                            : parse_integer<std::uint64_t>(text);
  if (value && *value <= UINT64_MAX >> shift) return *value << shift;
  return fail(R"("{}" is not a number like 4096, 0x1000 or 4K)", printable(word));
}

Result<> check_in_banks(Extent window, const std::vector<MemoryBank>& banks) {
  Strings ranges;
  for (const MemoryBank& bank : banks) {
    if (window.offset >= bank.address && window.size <= bank.size &&
        window.offset - bank.address <= bank.size - window.size) {
      return {};
    }
    ranges.push_back(
        fmt::format("{} is {:#x} to {:#x}", bank.name, bank.address, bank.address + bank.size - 1));
  }
  return fail("the window is out of range: {}",
              ranges.empty() ? "the image declares no memory, which only an xclbin can"
                             : join(ranges, ", "));
}

}  // namespace

Result<CellList> read_cell_list(const Path& file) {
  CellList list;
  bool versioned = false;
  std::map<std::string, Strings> beyond_reach;
  TRY(for_each_line(file, [&](std::string_view line, std::uint64_t number) -> Result<> {
    const Strings words = split(line, " \t\r");
    if (words.empty() || words[0].starts_with('#')) return {};
    if (!std::exchange(versioned, true)) {
      if (words == Strings{"davit-cells", "1"}) return {};
      return fail(R"(expected "davit-cells 1"; write this file with davit_write_cells in Vivado)");
    }
    if (words.size() != 4) return fail("expected a cell's type, site, BEL and name");
    for (const char* kind : {"DSP", "URAM"}) {
      if (!words[0].starts_with(kind)) continue;
      beyond_reach[kind].push_back(printable(words[3]));
      return {};
    }
    StateCell& cell = list.cells.emplace_back(TRY(placed_cell(words[0], words[1], words[2])));
    cell.name = printable(words[3]);
    cell.line = number;
    return {};
  }));
  for (const auto& [kind, names] : beyond_reach) {
    list.warnings.push_back(
        fmt::format("the state of {} cannot be captured, and is lost at a restore; the first is {}",
                    counted(names.size(), kind + " cell"), names[0]));
  }
  return list;
}

Result<std::vector<Extent>> read_windows(const Path& file, const std::vector<MemoryBank>& banks) {
  struct Listed {
    Extent window;
    std::uint64_t line;
  };
  std::map<std::uint64_t, Listed> by_end;
  TRY(for_each_line(file, [&](std::string_view line, std::uint64_t number) -> Result<> {
    const Strings words = split(line.substr(0, line.find('#')), " \t\r");
    if (words.empty()) return {};
    if (words.size() != 2) return fail("expected an address and a size");
    const Extent window{TRY(byte_count(words[0])), TRY(byte_count(words[1]))};
    if (window.size == 0) return fail("the window is empty");
    TRY(check_in_banks(window, banks));
    const auto next = by_end.upper_bound(window.offset);
    if (next != by_end.end() && next->second.window.offset < window.end()) {
      return fail("the window overlaps that of line {}", next->second.line);
    }
    by_end[window.end()] = {window, number};
    return {};
  }));
  if (by_end.empty()) {
    return fail(ErrorKind::invalid, "{}: it lists no window; leave out --windows if there is none",
                file.native());
  }
  std::vector<Extent> windows;
  windows.reserve(by_end.size());
  for (const auto& [end, listed] : by_end) windows.push_back(listed.window);
  return windows;
}

}  // namespace davit::fpga
