#include "cli/slurm/config_reader.h"

#include "common/hostlist.h"

namespace davit::cli {

Result<SlurmFiles> SlurmFiles::read(Path slurm_conf) {
  if (slurm_conf.empty()) slurm_conf = find_slurm_conf();
  if (!path_exists(slurm_conf)) {
    return fail(ErrorKind::not_found, "there is no {}", slurm_conf.native());
  }
  const Path folder = slurm_conf.parent_path();
  SlurmFiles files{.job_submit = folder / "job_submit.lua"};
  files.slurm = TRY(SlurmFile::read(slurm_conf));
  files.gres = TRY(SlurmFile::read(folder / "gres.conf"));
  files.cgroup = TRY(SlurmFile::read(folder / "cgroup.conf"));
  files.plugstack = TRY(read_plugstack(files.slurm));
  return files;
}

Result<std::vector<NodeLine>> node_lines(const SlurmFile& slurm) {
  std::vector<NodeLine> found;
  std::string inherited;
  for (const SlurmLine& line : slurm.lines) {
    if (!line.words[0].is("NodeName")) continue;
    const std::string gres = line.find("Gres") != nullptr ? line.value("Gres") : inherited;
    if (lowercase(line.words[0].value) == "default") {
      inherited = gres;
      continue;
    }
    Strings names = TRY(about(line.file.native(), expand_hostlist(line.words[0].value)));
    found.push_back({&line, std::move(names), gres});
  }
  return found;
}

BoardCounts cards_in_gres_list(std::string_view gres) {
  BoardCounts cards;
  for (const std::string& entry : split(gres, ",")) {
    Strings fields = split(entry, ":");
    if (fields.empty() || lowercase(fields[0]) != "fpga") continue;
    const auto count = parse_integer<std::uint16_t>(fields.back());
    if (count) fields.pop_back();
    cards[fields.size() > 1 ? fields[1] : ""] += count.value_or(1);
  }
  return cards;
}

std::map<std::string, BoardCounts> cards_in_gres_conf(const SlurmFile& gres, const Strings& nodes) {
  std::map<std::string, BoardCounts> cards;
  for (const GresCardLine& line : card_lines(gres)) {
    const Strings named = line.nodes ? expand_hostlist(*line.nodes).value_or(Strings()) : nodes;
    for (const std::string& node : named) cards[node][line.board] += line.count;
  }
  return cards;
}

}  // namespace davit::cli
