#include "fpga/state/map_maker.h"

#include <map>

#include "fpga/state/bitstream.h"
#include "fpga/state/line_reader.h"
#include "fpga/state/logic_locations.h"

namespace davit::fpga {
namespace {

struct LocatedCell {
  std::uint32_t bits = 0;
  BitPlace last;
};

Result<> check_complete(const MapInputs& inputs, const StateCell& cell, std::uint32_t bits) {
  // A block RAM's parity bits are taken where they are listed, but the library uses none.
  const std::uint32_t wanted = cell.kind == StateCell::Kind::flip_flop ? 1
                               : cell.kind == StateCell::Kind::lut_ram ? 64
                                                                       : 32768;
  if (bits >= wanted) return {};
  return at_line(inputs.cells, cell.line,
                 fmt::format("{} has {} of the {} of {}; are both from the same run, and whole?",
                             inputs.locations.native(), bits, counted(wanted, "bit"), cell.name));
}

// The place of the flip-flop whose name ends so.
Result<BitPlace> gate_bit(const MapInputs& inputs, const std::vector<StateCell>& cells,
                          const std::vector<LocatedCell>& located, std::string_view reg,
                          std::size_t index) {
  const std::string ending = fmt::format("{}/bits[{}].davit_state_ff", reg, index);
  std::optional<BitPlace> place;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    if (cells[i].kind != StateCell::Kind::flip_flop || !cells[i].name.ends_with(ending)) continue;
    if (place) return at_line(inputs.cells, cells[i].line, "a design can have only one clock gate");
    place = located[i].last;
  }
  if (place) return *place;
  return fail(ErrorKind::invalid, "{}: no cell is named */{}; the design needs a davit_clock_gate",
              inputs.cells.native(), ending);
}

}  // namespace

Result<MadeMap> add_state_map(const MapInputs& inputs, const Path& target) {
  const Bitstream bitstream = TRY(open_bitstream(inputs.image));
  const Family family = family_of(bitstream.bit.part).value();
  StateMap map{.bitstream = TRY(bitstream.file.digest(bitstream.bit.data)),
               .part = bitstream.bit.part};
  if (!inputs.windows.empty()) map.windows = TRY(read_windows(inputs.windows, bitstream.banks));
  const CellList list = TRY(read_cell_list(inputs.cells));

  std::map<FramePlace, MappedFrame> frames;
  std::vector<LocatedCell> located(list.cells.size());
  const Words empty(words_per_frame(family));
  const auto mark = [&](std::size_t cell, const BitPlace& place) -> Result<> {
    MappedFrame& frame = frames[place.frame];
    if (frame.state.empty()) frame = {place.frame, empty, empty};
    if (is_check_bit(family, place.bit)) return fail("that bit is one of the frame's check bits");
    if (bit_of(frame.state, place.bit)) return fail("an earlier line gives the same bit");
    const std::uint32_t mask = 1U << place.bit % 32;
    frame.state[place.bit / 32] |= mask;
    if (list.cells[cell].kind == StateCell::Kind::flip_flop) {
      frame.flip_flops[place.bit / 32] |= mask;
    }
    located[cell] = {located[cell].bits + 1, place};
    return {};
  };
  TRY(locate_cells(inputs.locations, family, list.cells, mark));

  for (std::size_t i = 0; i < located.size(); ++i) {
    TRY(check_complete(inputs, list.cells[i], located[i].bits));
  }
  map.hold = TRY(gate_bit(inputs, list.cells, located, "davit_hold", 0));
  for (std::size_t i = 0; i < kProbeBits; ++i) {
    map.probe.push_back(TRY(gate_bit(inputs, list.cells, located, "davit_probe", i)));
  }
  for (auto& [place, frame] : frames) map.frames.push_back(std::move(frame));
  TRY(attach_state_map(bitstream, state_map_text(map), target));
  return MadeMap{std::move(map), list.warnings};
}

}  // namespace davit::fpga
