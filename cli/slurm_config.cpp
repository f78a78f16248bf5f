#include <map>

#include "cli/views.h"
#include "common/hostlist.h"
#include "common/layout.h"

namespace davit::cli {
namespace {

using BoardCounts = std::map<std::string, int>;

// Nodes with the same cards share a line.
std::map<BoardCounts, Strings> nodes_by_cards(const v1::GetClusterResponse& cluster) {
  std::map<BoardCounts, Strings> groups;
  for (const v1::Node& node : cluster.nodes()) {
    BoardCounts counts;
    for (const v1::Card& card : node.cards()) {
      if (!card.board().empty()) ++counts[card.board()];
    }
    if (!counts.empty()) groups[counts].push_back(node.name());
  }
  return groups;
}

struct ConfigFile {
  std::string name;
  std::string advice;
  Strings lines;
};

std::vector<ConfigFile> config_files(const v1::GetClusterResponse& cluster) {
  const Layout layout = Layout::of_this_program();
  ConfigFile slurm{"slurm.conf",
                   "where a key is set already, add these values to its list",
                   {"GresTypes=fpga", "JobSubmitPlugins=lua", "PrologFlags=Alloc,DeferBatch",
                    "SchedulerParameters=ignore_prefer_validation,nohold_on_prolog_fail",
                    "ProctrackType=proctrack/cgroup", "TaskPlugin=task/cgroup"}};
  ConfigFile gres{"gres.conf", "add these lines"};
  for (const auto& [counts, nodes] : nodes_by_cards(cluster)) {
    const std::string hostlist = compress_hostlist(nodes);
    Strings entries;
    for (const auto& [board, count] : counts) {
      entries.push_back(fmt::format("fpga:{}:{}", board, count));
      gres.lines.push_back(fmt::format("NodeName={} Name=fpga Type={} Count={} Flags=CountOnly",
                                       hostlist, board, count));
    }
    slurm.lines.push_back(fmt::format("NodeName={} Gres={}", hostlist, join(entries, ",")));
  }
  return {slurm,
          gres,
          {"cgroup.conf", "add this line", {"ConstrainDevices=yes"}},
          {"plugstack.conf",
           "add this line",
           {"required " + layout.private_file("spank_davit.so").native()}},
          {"job_submit.lua",
           "if you have these functions, end them with these calls",
           {fmt::format(R"(local davit = dofile("{}"))", layout.data_file("davit.lua").native()),
            "function slurm_job_submit(job_desc, part_list, submit_uid)",
            "  return davit.submit(job_desc)", "end",
            "function slurm_job_modify(job_desc, job_rec, part_list, modify_uid)",
            "  return davit.modify(job_desc, job_rec)", "end"}}};
}

}  // namespace

Result<> print_slurm_config(const Arguments& arguments) {
  const v1::GetClusterResponse cluster = TRY(query_cluster(arguments));
  if (nodes_by_cards(cluster).empty()) {
    fmt::print(stderr, "davit: warning: no agent has reported a card yet\n");
  }
  Json json;
  Strings sections;
  for (const auto& [name, advice, lines] : config_files(cluster)) {
    json[name] = lines;
    sections.push_back(fmt::format("{} {}: {}\n{}\n", name.ends_with(".lua") ? "--" : "#", name,
                                   advice, join(lines, "\n")));
  }
  arguments.json ? print_json(json) : fmt::print("{}", join(sections, "\n"));
  return {};
}

}  // namespace davit::cli
