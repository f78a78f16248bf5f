#include "sim/fpga/counter_image.h"

#include "fpga/state/map_maker.h"
#include "sim/fpga/counter.h"
#include "sim/fpga/sandbox_device.h"

namespace davit::sim {

Result<> write_counter_image(ImageRecipe card, const Path& inputs, const Path& image) {
  const fpga::MapInputs paths{inputs / "counter.xclbin", inputs / "counter.cells",
                              inputs / "counter.ll", inputs / "counter.windows"};
  const CounterFiles files = counter_files(sandbox_silicon());
  card.design = "counter";
  card.bitstream = files.bit;
  TRY(make_folder(inputs));
  TRY(replace_file(paths.image, TRY(build_image(card))));
  TRY(replace_file(paths.cells, files.cells));
  TRY(replace_file(paths.locations, files.locations));
  TRY(replace_file(
      paths.windows,
      fmt::format("{} 4K  # The first buffer that a program allocates.\n", card.banks[0].address)));
  TRY(add_state_map(paths, image));
  return {};
}

Result<> write_profile(std::string_view board, const Path& file) {
  const Silicon silicon = sandbox_silicon();
  TRY(replace_file(file.parent_path() / "sim-geometry.json", geometry_json(silicon)));
  return replace_file(
      file, fmt::format("board = \"{}\"\npart = \"{}\"\ngeometry = \"sim-geometry.json\"\n", board,
                        silicon.part));
}

}  // namespace davit::sim
