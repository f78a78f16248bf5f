#include <map>

#include "cli/views.h"
#include "common/hostlist.h"

namespace davit::cli {
namespace {

using Tally = std::map<std::string, int>;

// "3 free, 1 leased"
std::string tally_text(const Tally& tally) {
  Strings parts;
  for (const auto& [state, count] : tally) {
    if (count > 0) parts.push_back(fmt::format("{} {}", count, state));
  }
  return parts.empty() ? "none" : join(parts, ", ");
}

Strings problems_of(const v1::GetClusterResponse& cluster) {
  Strings problems;
  if (!cluster.slurm_problem().empty()) problems.push_back(cluster.slurm_problem());
  std::map<std::string, Strings> nodes_by_reason;
  for (const v1::Node& node : cluster.nodes()) {
    if (const auto reason = node_reason(node); !reason.empty()) {
      nodes_by_reason[reason].push_back(node.name());
    }
    for (const v1::Card& card : node.cards()) {
      if (card.state() != "faulty" && card.state() != "drained") continue;
      problems.push_back(
          fmt::format("{}:{} is {}: {}", node.name(), card.index(), card.state(), card.reason()));
    }
  }
  for (const auto& [reason, nodes] : nodes_by_reason) {
    problems.push_back(fmt::format("{}: {}", compress_hostlist(nodes), reason));
  }
  return problems;
}

}  // namespace

Result<> show_status(const Arguments& arguments) {
  const v1::GetClusterResponse cluster = TRY(query_cluster(arguments, Detail::brief));
  Tally nodes{{"up", 0}, {"draining", 0}, {"drained", 0}, {"down", 0}};
  Tally cards{{"free", 0}, {"leased", 0}, {"programming", 0}, {"drained", 0}, {"faulty", 0}};
  for (const v1::Node& node : cluster.nodes()) {
    ++nodes[node_state(node)];
    for (const v1::Card& card : node.cards()) ++cards[card.state()];
  }
  Strings firmware;
  for (const v1::Firmware& listed : cluster.catalog()) {
    if (listed.current()) firmware.push_back(listed.id().name());
  }
  Json classes = Json::array();
  Strings class_texts;
  for (const v1::ServiceClass& listed : cluster.classes()) {
    classes.push_back({{"name", listed.name()}, {"sl", listed.service_level()}});
    class_texts.push_back(fmt::format("{} (SL {})", listed.name(), listed.service_level()));
  }
  const Strings problems = problems_of(cluster);
  if (arguments.json) {
    print_json({{"manager_version", cluster.manager_version()},
                {"nodes", nodes},
                {"cards", cards},
                {"firmware", firmware},
                {"classes", classes},
                {"problems", problems}});
    return {};
  }
  fmt::print("davitd {}\n", cluster.manager_version());
  print_field("nodes", tally_text(nodes));
  print_field("cards", tally_text(cards));
  print_field("firmware", firmware.empty() ? "none" : join(firmware, ", "));
  print_field("classes", join(class_texts, ", "));
  for (const std::string& problem : problems) print_field("attention", problem);
  return {};
}

}  // namespace davit::cli
