#include <CLI/CLI.hpp>

#include <csignal>

#include "sim/alveo/card.h"
#include "sim/alveo/packages.h"
#include "sim/fpga/counter_image.h"

namespace davit::sim::alveo {
namespace {

// The shells, and the stock firmware as packages that `davit fw sync` takes.
Result<> furnish_guest(const Board& board, const Path& root) {
  TRY(install_shells(board, root));
  std::vector<StockFirmware> stock(kStockFirmware.begin(), kStockFirmware.end());
  stock.push_back({"counter", kCounterDescription, true});
  for (const StockFirmware& firmware : stock) {
    const Path folder = root / "srv/firmware" / firmware.name;
    TRY(write_image(board, board.shells[firmware.on_starting_shell ? 0 : 1], firmware.name, "1",
                    folder / (board.name + ".xclbin")));
    Strings images;
    for (const Path& image : expand_glob(folder / "*.xclbin")) images.push_back(image.filename());
    TRY(replace_file(folder / "firmware.toml",
                     fmt::format("format = 1\nname = '{}'\ndescription = '{}'\nimages = ['{}']\n",
                                 firmware.name, firmware.description, join(images, "', '"))));
  }
  TRY(replace_file(root / "srv/firmware/sandbox-vadd.xclbin",
                   TRY(build_image({.design = "vadd"}))));
  TRY(write_profile(board.name, root / "etc/davit" / (board.name + "-profile.toml")));
  for (const BoardShell& shell : board.shells) {
    fmt::print("\n[[shell]]\nname = '{}'\n", shell.name);
    if (board.has_tree()) fmt::print("interface_uuids = ['{}']\n", interface_uuid(shell.name));
  }
  return {};
}

int run_command_line(int argc, char** argv) {
  CLI::App app("An emulated Alveo card, for AMD's real driver in QEMU", "davit-alveo");
  app.require_subcommand(1);
  std::string board_name;
  std::string path;
  const auto add = [&](const char* name, const char* help, const char* path_help) {
    CLI::App* command = app.add_subcommand(name, help);
    command->add_option("board", board_name, "u200, u55c, u250 or u50, with :MIB for a bank's size")
        ->required();
    command->add_option("path", path, path_help)->required();
    return command;
  };
  const CLI::App* card = add("card", "Run a card until QEMU has gone", "The card's folder");
  const CLI::App* install =
      add("install", "Write its shells and firmware, and print its lines for manager.toml",
          "The guest's root");
  CLI::App* image = add("image", "Write an xclbin for it", "Where to write it");
  std::string design = "vadd";
  std::string banks = "1";
  std::size_t shell = 0;
  image->add_option("--design", design, "vadd, matmul or fft; any other fails to load")
      ->capture_default_str();
  image->add_option("--banks", banks, "A 1 for each bank that it uses, with host memory last")
      ->check([](const std::string& text) { return contains(text, '1') ? "" : "it needs a 1"; })
      ->capture_default_str();
  image->add_option("--shell", shell, "0 for the one that the card starts with, or 1")
      ->check(CLI::Range(0, 1));
  CLI11_PARSE(app, argc, argv);

  const Result<> done = find_board(board_name).and_then([&](const Board& board) {
    if (card->parsed()) return run_card(board, path);
    if (install->parsed()) return furnish_guest(board, path);
    return write_image(board, board.shells[shell], design, banks, absolute(Path(path)));
  });
  if (!done) fmt::print(stderr, "davit-alveo: {}\n", done.error().message);
  return done ? 0 : 1;
}

}  // namespace
}  // namespace davit::sim::alveo

int main(int argc, char** argv) try {
  std::signal(SIGPIPE, SIG_IGN);
  return davit::sim::alveo::run_command_line(argc, argv);
} catch (const std::exception& error) {
  std::fprintf(stderr, "davit-alveo: %s\n", error.what());
  return 1;
}
