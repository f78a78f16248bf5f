#pragma once

#include "fpga/state/map_maker.h"
#include "sim/image_builder.h"
#include "tests/unit/fpga/support.h"

namespace davit::test {

// The inputs of a state map for the example design, in an xclbin.
inline fpga::MapInputs counter_inputs(const Scratch& scratch, const sim::Silicon& silicon,
                                      sim::CounterOptions options = {}) {
  const sim::CounterFiles files = sim::counter_files(silicon, options);
  return {scratch.write("plain.xclbin",
                        must(sim::build_image({.design = "counter", .bitstream = files.bit}))),
          scratch.write("counter.cells", files.cells), scratch.write("counter.ll", files.locations),
          scratch.write("counter.windows", "0 64\n0x1000 4K\n")};
}

}  // namespace davit::test
