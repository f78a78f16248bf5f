#include <memory>

#include "cli/commands/commands.h"
#include "cli/fpga/inspect.h"
#include "cli/fpga/state_commands.h"

namespace davit::cli {
namespace {

void add_image_commands(CommandSpec fw) {
  const auto file = std::make_shared<std::string>();
  fw.command(
        "inspect", "Check an image file and describe it; needs no cluster",
        [file](const Arguments& arguments) { return inspect_image_file(*file, arguments.json); })
      .option("file", *file, "An xclbin, bit, gbs or aocx file")
      .required();

  const auto map = std::make_shared<StateMapOptions>();
  const CommandSpec make =
      fw.command("state-map", "Copy an image, adding the places of its permanent state",
                 [map](const Arguments& arguments) { return make_state_map(arguments, *map); });
  make.option("image", map->image, "An xclbin or bit file").required();
  make.option("--cells", map->cells, "The list that davit_state.tcl wrote").required();
  make.option("--ll", map->locations, "Vivado's logic location file").required();
  make.option("--windows", map->windows, "Lines of ADDRESS SIZE in the card's memory");
  make.option("--out", map->out, "The image to write").required();
}

void add_card_state_commands(CommandSpec card) {
  const auto options = std::make_shared<CardStateOptions>();
  const auto add = [&](const char* name, const char* help, auto* action) {
    const CommandSpec command = card.command(
        name, help,
        [options, action](const Arguments& arguments) { return action(arguments, *options); });
    command.option("--job", options->job, "A job on this node; by default the one that runs this");
    command.option("--card", options->card, "Which of the job's cards, from 0");
    return command;
  };
  add("snapshot", "Save the state of a job's card", snapshot_card)
      .option("file", options->file, "The snapshot to write")
      .required();
  add("restore", "Load a snapshot into a job's card", restore_card)
      .option("file", options->file, "The snapshot to read")
      .required();
  add("selftest", "Check capture and restore on a job's cards, and enable them", self_test_cards);
}

}  // namespace

void add_fpga_commands(CommandSpec root) {
  add_image_commands(root.group("fw"));
  add_card_state_commands(root.group("card"));
}

}  // namespace davit::cli
