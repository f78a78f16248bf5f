// The cluster's configuration files, and the cards that they give each node.
#pragma once

#include <map>
#include <optional>

#include "common/plugstack.h"

namespace davit::cli {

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
// So do the others that Davit cannot use.
std::map<std::string, BoardCounts> cards_in_gres_conf(const SlurmFile& gres, const Strings& nodes);

}  // namespace davit::cli
