// Slurm's configuration files, read so that they can be judged and edited in place.
#pragma once

#include <map>
#include <optional>

#include "common/os/files.h"
#include "common/text.h"

namespace davit::cli {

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

  // The last line that sets the key for the whole cluster, or null.
  const SlurmLine* setter(std::string_view key) const;
  std::string value(std::string_view key) const;
};

// The cluster's files that Davit has a part in.
struct SlurmFiles {
  // An empty path stands for the one that Slurm would find.
  static Result<SlurmFiles> read(Path slurm_conf);

  SlurmFile slurm;
  SlurmFile gres;
  SlurmFile cgroup;
  SlurmFile plugstack;
  Path job_submit;
};

// Cards by board.
using BoardCounts = std::map<std::string, int>;

// A line of slurm.conf that defines nodes, with the GRES that it gives them or that they inherit.
struct NodeLine {
  const SlurmLine* line;
  Strings names;
  std::string gres;
};
Result<std::vector<NodeLine>> node_lines(const SlurmFile& slurm);
// Cards without a type count under an empty board.
BoardCounts cards_in_gres_list(std::string_view gres);
// So do those with a File=, which Davit cannot use either.
std::map<std::string, BoardCounts> cards_in_gres_conf(const SlurmFile& gres, const Strings& nodes);

}  // namespace davit::cli
