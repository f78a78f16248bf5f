// The files of a card's state.

#include <fcntl.h>

#include "fpga/formats/image_info.h"
#include "fpga/state/logic_locations.h"
#include "fpga/state/snapshot.h"
#include "tests/fuzz/target.h"

namespace davit::fuzz {
namespace {

constexpr fpga::Family kFamily = fpga::Family::series7;

fpga::Profile small_profile() {
  const fpga::Slr slr{0, 0x0362D093, must(fpga::SlrGeometry::make(kFamily, {{0, 0, 0, {2, 2}}}))};
  return {.board = "small", .family = kFamily, .slrs = {slr, slr}};
}

const fpga::Bitstream& small_bitstream() {
  static const auto bitstream = must(fpga::open_bitstream(put("small.bit", bit_files()[0])));
  return bitstream;
}

Strings cell_seeds() {
  return {
      "davit-cells 1\r\n# cells\nFDRE SLICE_X1Y0 SLICEL.AFF2 top/a\nDSP48E2 - - top/mac\n"
      "RAMD64E SLICE_X2Y0 B6LUT top/b\nRAMB36E1 RAMB36_X0Y0 RAMB36E1 top/c\n"};
}

bool run_cells(const std::string& input) {
  const auto list = fpga::read_cell_list(put("cells", input));
  if (list) require_printable(list->warnings);
  return accepted(list);
}

Strings location_seeds() {
  return {
      "Revision 3\n; A\nInfo STARTSEL0=1\nBit 3235 0x00000001 3 Block=SLICE_X1Y0 Latch=AQ2 Net=n\n",
      "Revision 4\r\nBit 7 0x0080001f 7 SLR1 0 Block=RAMB36_X0Y0 RAM=B:BIT0\r\n"
      "Bit 9 0x00000002 9 SLR0 1 Block=SLICE_X2Y0 Ram=B:63"};
}

bool run_locations(const std::string& input) {
  static const fpga::CellList list = must(fpga::read_cell_list(put("placed", cell_seeds()[0])));
  bool any = false;
  const auto found = [&](std::size_t cell, const fpga::BitPlace& place) {
    require(cell < list.cells.size() && place.bit < 32 * words_per_frame(kFamily) &&
                place.frame.slr_number < fpga::kMostSlrs,
            "a bit lies in a frame");
    any = true;
    return Result<>();
  };
  return accepted(locate_cells(put("design.ll", input), kFamily, list.cells, found)) && any;
}

Strings window_seeds() { return {"0x1000 4K # table\r\n\n1M 512\n"}; }

bool run_windows(const std::string& input) {
  const auto windows = fpga::read_windows(put("windows", input), {{"bank0", 0x1000, 1 << 30}});
  std::uint64_t end = 0x1000;
  for (const fpga::Extent& window : windows.value_or(std::vector<fpga::Extent>())) {
    require(window.offset >= end && window.end() > window.offset, "windows lie apart, in order");
    end = window.end();
  }
  require(end <= 0x1000 + (1 << 30), "windows lie in the bank");
  return accepted(windows);
}

Strings profile_seeds() {
  const std::string start = "board = 'b'\ngeometry = 'geometry.json'\n";
  return {
      start + "part = 'xc7a35t'\njtag = 'pcie'\nflush_frames = 2" + kBetween +
          R"({"idcode": 5, "global_clock_regions": {"bottom": {"rows": {"0": {"configuration_buses":
{"BLOCK_RAM": {"configuration_columns": {"0": {"frame_count": 128}}}}}}}}})",
      start + "part = 'xcu200'\nslr_by = 'name'" + kBetween +
          R"({"slrs": {"SLR1": {"config_order_idx": 0, "slr_idx": 1, "idcode": "0x4b37093",
"rowMajors": {"0": {"num_minors_per_std_colMajor": [8, 76],
"num_minors_per_bram_content_colMajor": [256]}}}}})"};
}

bool run_profile(const std::string& input) {
  const auto [settings, geometry] = halves(confined(input));
  put("geometry.json", geometry);
  const auto profile = fpga::read_profile(put("profile.toml", settings));
  if (!accepted(profile)) return false;
  for (const fpga::Slr& slr : profile->slrs) {
    require(slr.geometry.position_of(slr.geometry.address_at(0).value()) == 0, "an SLR has frames");
  }
  return true;
}

Strings map_seeds() {
  const fpga::Bitstream& source = small_bitstream();
  fpga::Words mask(words_per_frame(kFamily));
  mask[0] = 0x1FFFF;
  fpga::StateMap map{.bitstream = must(source.file.digest(source.bit.data)),
                     .part = source.bit.part,
                     .frames = {{{}, mask, mask}},
                     .hold = {{}, fpga::kProbeBits}};
  for (std::uint32_t bit = 0; bit < fpga::kProbeBits; ++bit) map.probe.push_back({{}, bit});
  const std::string plain = state_map_text(map);
  map.windows = {{0, 64}, {4096, 1}};
  return {plain, state_map_text(map)};
}

Result<fpga::StatePlan> plan_with(const std::string& map, const Path& name) {
  remove_file(scratch_path(name));
  must(attach_state_map(small_bitstream(), map, scratch_path(name)));
  return fpga::StatePlan::make(scratch_path(name), small_profile());
}

bool run_map(const std::string& input) {
  const auto map = fpga::parse_state_map(input);
  if (!accepted(map)) return false;
  require(fpga::parse_state_map(state_map_text(*map)) == *map, "a map reads as written");
  if (const auto plan = plan_with(input, "mapped.bit"); accepted(plan)) {
    fpga::StateBits bits = plan->blank();
    plan->set_hold(bits);
    require(plan->hold(bits) && plan->patches(bits).size() == map->frames.size(),
            "a plan has a place for each bit");
  }
  return true;
}

bool run_patch(const std::string& input) {
  const auto source = fpga::open_bitstream(put("source.bit", input));
  if (!accepted(source)) return false;
  accepted(find_state_map(source->file));
  const fpga::Words ones(words_per_frame(kFamily), 1);
  const Path patched = scratch_path("patched.bit");
  remove_file(patched);
  if (!accepted(patch_bitstream(*source, small_profile(), {{{}, ones, ones}}, patched)))
    return false;
  require(fpga::read_image(patched).has_value(), "a patched image is sound");
  return true;
}

const fpga::StatePlan& small_plan() {
  static const fpga::StatePlan plan = must(plan_with(map_seeds()[0], "planned.bit"));
  return plan;
}

Strings snapshot_seeds() {
  const Path file = put("taken", "");
  const Fd out = must(open_file(file, O_WRONLY));
  fpga::SnapshotWriter writer = must(fpga::SnapshotWriter::start(small_plan(), out));
  must(writer.add(small_plan().blank()));
  must(writer.finish());
  return {must(read_file(file))};
}

bool run_snapshot(const std::string& input) {
  static const std::string taken = snapshot_seeds()[0];
  const Fd in = must(open_file(put("card-snapshot", input), O_RDONLY));
  auto reader = fpga::SnapshotReader::start(small_plan(), in);
  const bool whole = accepted(reader) && accepted(reader->finish());
  require(whole == (input == taken), "any change to a snapshot is seen");
  return whole;
}

}  // namespace

Targets state_targets() {
  return {{"cell_list", cell_seeds, run_cells},
          {"ll", location_seeds, run_locations},
          {"windows", window_seeds, run_windows},
          {"profile", profile_seeds, run_profile},
          {"state_map", map_seeds, run_map},
          {"bit_patch", bit_files, run_patch},
          {"card_snapshot", snapshot_seeds, run_snapshot}};
}

}  // namespace davit::fuzz
