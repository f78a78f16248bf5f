#include <memory>

#include "cli/command_spec.h"
#include "cli/fpga/inspect.h"

namespace davit::cli {

void add_fpga_commands(CommandSpec root) {
  const auto file = std::make_shared<std::string>();
  root.group("fw")
      .command("inspect", "Check an image file and describe it; needs no cluster",
               [file](const Arguments& arguments) {
                 return inspect_image_file(*file, arguments.json);
               })
      .option("file", *file, "An xclbin, bit, gbs or aocx file")
      .required();
}

}  // namespace davit::cli
