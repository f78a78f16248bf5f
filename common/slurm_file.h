// Slurm's configuration files, read by the rules of its src/common/parse_config.c, and so that they
// can be edited in place.
#pragma once

#include <optional>

#include "common/os/files.h"
#include "common/text.h"

namespace davit {

// Where Slurm's own commands look.
Path find_slurm_conf();

// KEY=VALUE, or a word by itself, which is then the key.
struct SlurmWord {
  std::string key;
  std::string value;
  std::size_t begin = 0;  // In the file's text.
  std::size_t end = 0;
  bool is(std::string_view name) const { return lowercase(key) == lowercase(name); }
};

// Without its comment, and with the lines that continue it. It has at least one word.
struct SlurmLine {
  Path file;
  std::vector<SlurmWord> words;
  // The last, as in Slurm, if the key is repeated.
  const SlurmWord* find(std::string_view key) const;
  std::string value(std::string_view key) const;
};

std::vector<SlurmLine> parse_slurm_lines(std::string_view text, const Path& file = {},
                                         std::size_t start = 0);

// A file with all that it includes.
struct SlurmFile {
  // A file that does not exist is empty.
  static Result<SlurmFile> read(const Path& path);

  Path path;
  std::vector<SlurmLine> lines;
  std::vector<Path> missing;  // Included by name, but not there.

  // The last line that sets the key for the whole cluster, or null.
  const SlurmLine* setter(std::string_view key) const;
  std::string value(std::string_view key) const;
};

// A line of gres.conf with Name=fpga.
struct GresCardLine {
  Path file;
  std::optional<std::string> nodes;  // A hostlist. Without one the line is for every node.
  std::string board;                 // Empty without a Type=, with a File=, or with a bad Count=.
  int count = 1;
};
std::vector<GresCardLine> card_lines(const SlurmFile& gres_conf);

}  // namespace davit
