#include "fpga/state/design_lists.h"
#include "tests/unit/fpga/support.h"

namespace davit::test {
namespace {

const Path kLibrary = source_dir() / "fpga/hdl";
const Path kBenches = source_dir() / "tests/unit/fpga/hdl";
const Path kCounterSource = source_dir() / "sim/fpga/counter.v";

// Under Icarus, against Yosys's models of the Xilinx cells.
std::string simulate(const std::string& bench, int distributed) {
  const Scratch scratch;
  return shell(fmt::format(
      "cd {0}; sed '/^module RAMB36E1/,/^endmodule/s|^endmodule|`include \"ramb36e1.v\"\\n&|' "
      "/usr/share/yosys/xilinx/cells_sim.v >cells.v\n"
      "iverilog -g2012 -I{1} -s {2} -P{2}.DISTRIBUTED={3} {1}/{2}.v {4}/*.v {5} cells.v\n"
      "vvp -n a.out >out || {{ tail -3 out >&2; exit 1; }}; grep -v finish out",
      scratch.path().native(), kBenches.native(), bench, distributed, kLibrary.native(),
      kCounterSource.native()));
}

TEST(Hdl, BothKindsOfMemoryBehaveAsAnArray) {
  EXPECT_EQ(simulate("ram_bench", 0), "agrees\n");
  EXPECT_EQ(simulate("ram_bench", 1), "agrees\n");
}

TEST(Hdl, TheSimulatedCounterAgreesWithItsRtlCycleByCycle) {
  Strings expected;
  sim::Counter counter;
  std::array<std::uint32_t, sim::kCounterWords> memory{};
  for (int cycle = 0; cycle < 2000; ++cycle) {
    if (cycle == 1000) counter.steps = counter.sum = 0;
    const sim::Counter before = counter;
    counter.step(memory);
    expected.push_back(
        fmt::format("{} {} {}", before.steps, before.sum, counter.sum ^ before.steps));
  }
  EXPECT_EQ(split(simulate("counter_bench", 0), "\n"), expected);
  EXPECT_EQ(split(simulate("counter_bench", 1), "\n"), expected);
}

TEST(Hdl, TheNamesSurviveSynthesis) {
  const Scratch scratch;
  shell(
      fmt::format("cd {}; yosys -q -p 'synth_xilinx -flatten -noiopad -noclkbuf -top counter; "
                  "tee -q -o names select -list t:FDRE t:RAMB36E1' {}/*.v {}",
                  scratch.path().native(), kLibrary.native(), kCounterSource.native()));
  Strings found = split(must(read_file(scratch / "names")), "\n");
  std::erase_if(found, [](auto& name) { return name.find("davit_state_") == std::string::npos; });

  // They are those of the simulated card, but for Yosys's separator.
  Strings expected;
  const Path list = scratch.write(
      "cells", sim::counter_files(sim::small_silicon(sim::Generation::seven, 1)).cells);
  fpga::CellList simulated = must(fpga::read_cell_list(list));
  for (fpga::StateCell& cell : simulated.cells) {
    std::ranges::replace(cell.name, '/', '.');
    expected.push_back("counter/" + cell.name);
  }
  EXPECT_THAT(found, testing::UnorderedElementsAreArray(expected));
}

TEST(Hdl, TheTclScriptListsTheLibrarysCellsAndWhatCannotBeCaptured) {
  const Scratch scratch;
  const Path script = scratch.write(
      "run.tcl",
      fmt::format("source {}/vivado.tcl; source {}/davit_state.tcl; davit_write_cells {} top",
                  kBenches.native(), kLibrary.native(), (scratch / "cells").native()));
  shell("tclsh " + script.native());
  const fpga::CellList list = must(fpga::read_cell_list(scratch / "cells"));
  Strings places;
  for (const fpga::StateCell& cell : list.cells) places.push_back(cell.site + " " + cell.element);
  EXPECT_THAT(places, ElementsAre("SLICE_X1Y2 AQ2", "SLICE_X2Y2 G", "RAMB36_X0Y1 B"));
  EXPECT_THAT(list.warnings, ElementsAre(HasSubstr("1 DSP cell "), HasSubstr("1 URAM cell ")));
}

}  // namespace
}  // namespace davit::test
