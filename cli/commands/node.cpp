#include <set>

#include "cli/commands/views.h"
#include "cli/framework/selection.h"
#include "common/hostlist.h"
#include "rpc/wire.h"

namespace davit::cli {
namespace {

Json node_json(const v1::Node& node) {
  Json cards = Json::array();
  for (const v1::Card& card : node.cards()) cards.push_back(card_json(node, card));
  return {{"name", node.name()},
          {"state", node_state(node)},
          {"reason", null_if_empty(node_reason(node))},
          {"slurm_state", null_if_empty(node.slurm_state())},
          {"zone", null_if_empty(node.zone())},
          {"agent_up", node.agent_up()},
          {"agent_version", node.agent_version()},
          {"last_seen", node.last_seen() / 1000},
          {"features", to_strings(node.features())},
          {"cards", cards}};
}

void print_nodes_json(const v1::GetClusterResponse& cluster) {
  Json json = Json::array();
  for (const v1::Node& node : cluster.nodes()) json.push_back(node_json(node));
  print_json(json);
}

// Everything on a node's line after its name.
Strings node_cells(const v1::Node& node) {
  int allocated = 0;
  int idle = 0;
  std::set<std::string> boards;
  std::set<std::string> firmware;
  for (const v1::Card& card : node.cards()) {
    allocated += static_cast<int>(card.has_job());
    idle += static_cast<int>(card.state() == "free");
    boards.insert(card.board());
    if (card.has_firmware()) firmware.insert(card.firmware().name());
  }
  const int total = node.cards_size();
  return {node_state(node),
          fmt::format("{}/{}/{}/{}", allocated, idle, total - allocated - idle, total),
          join(to_strings(boards), ","), join(to_strings(firmware), ","), node_reason(node)};
}

template <class Request>
Result<Request> request_for_nodes(const Arguments& arguments) {
  Request request;
  for (const std::string& node : TRY(parse_nodes(arguments.nodes))) request.add_nodes(node);
  return request;
}

template <class Request>
Result<> change_nodes(const Arguments& arguments, const Request& request, std::string_view done) {
  const v1::ChangeResponse response = TRY(send_as_admin(arguments, request));
  const Strings nodes = to_strings(request.nodes());
  print_change(arguments, fmt::format("{} {}", done, compress_hostlist(nodes)), {{"nodes", nodes}},
               to_strings(response.warnings()));
  return {};
}

}  // namespace

std::string node_state(const v1::Node& node) {
  const std::string& slurm = node.slurm_state();
  if (!node.agent_up() || slurm == "down") return "down";
  if (slurm == "draining" || slurm == "drained") return slurm;
  return node.has_drain_reason() ? "draining" : "up";
}

std::string node_reason(const v1::Node& node) {
  Strings reasons{node.agent_up() ? node.problem() : "the agent is down",
                  node.has_drain_reason() ? node.drain_reason() : node.slurm_reason()};
  std::erase(reasons, "");
  return join(reasons, "; ");
}

Result<> list_nodes(const Arguments& arguments) {
  const v1::GetClusterResponse cluster = TRY(query_cluster(arguments));
  if (arguments.json) {
    print_nodes_json(cluster);
    return {};
  }
  struct Group {
    Strings cells;
    Strings nodes;
  };
  std::vector<Group> groups;
  for (const v1::Node& node : cluster.nodes()) {
    Strings cells = node_cells(node);
    auto alike =
        arguments.node_a_line ? groups.end() : std::ranges::find(groups, cells, &Group::cells);
    if (alike == groups.end()) alike = groups.insert(alike, {std::move(cells)});
    alike->nodes.push_back(node.name());
  }
  Table table({"NODELIST", "NODES", "STATE", "CARDS(A/I/O/T)", "BOARD", "FIRMWARE", "REASON"});
  for (auto& [cells, nodes] : groups) {
    cells.insert(cells.begin(), {compress_hostlist(nodes), std::to_string(nodes.size())});
    table.add(cells);
  }
  table.print(arguments);
  return {};
}

Result<> show_nodes(const Arguments& arguments) {
  const v1::GetClusterResponse cluster = TRY(query_cluster(arguments));
  if (arguments.json) {
    print_nodes_json(cluster);
    return {};
  }
  for (const v1::Node& node : cluster.nodes()) {
    fmt::print("{}\n", node.name());
    print_field("state", node_state(node));
    print_field("reason", node_reason(node));
    print_field("in Slurm", node.slurm_state());
    print_field("zone", node.zone());
    print_field("agent", fmt::format("{}, last seen {}", node.agent_version(),
                                     format_time(from_unix_ms(node.last_seen()))));
    print_field("features", join(to_strings(node.features()), ","));
    for (const v1::Card& card : node.cards()) {
      print_field(fmt::format("card {}", card.index()),
                  fmt::format("{}, {}, {}", card.shell(),
                              card.uuid().empty() ? "no image" : "image " + card.uuid(),
                              counted(card.scrubs(), "scrub")));
      for (const auto& [slot, module] : std::map(card.slots().begin(), card.slots().end()))
        print_field("  " + slot, module);
    }
  }
  fmt::print("\n");
  card_table(cluster.nodes()).print(arguments);
  return {};
}

Result<> drain_nodes(const Arguments& arguments) {
  auto request = TRY(request_for_nodes<v1::DrainNodesRequest>(arguments));
  request.set_reason(printable(arguments.reason));
  return change_nodes(arguments, request, "drained");
}

Result<> resume_nodes(const Arguments& arguments) {
  const auto request = TRY(request_for_nodes<v1::ResumeNodesRequest>(arguments));
  return change_nodes(arguments, request, "resumed");
}

Result<> forget_nodes(const Arguments& arguments) {
  const auto request = TRY(request_for_nodes<v1::ForgetNodesRequest>(arguments));
  return change_nodes(arguments, request, "forgot");
}

Result<> reprogram_nodes(const Arguments& arguments) {
  auto request = TRY(request_for_nodes<v1::ReprogramNodesRequest>(arguments));
  const FirmwareId firmware = TRY(FirmwareId::parse(arguments.firmware));
  *request.mutable_firmware() = rpc::to_wire(firmware);
  request.set_at_once(arguments.at_once);
  request.set_max_failures(arguments.max_failures);
  request.set_timeout_ms(TRY(parse_duration(arguments.timeout)).count());
  const Admin admin = TRY(Admin::connect(arguments));
  const v1::Operation started = TRY(admin.send(request));
  return watch_operations(arguments, admin, {started});
}

Result<> flash_nodes(const Arguments& arguments) {
  auto request = TRY(request_for_nodes<v1::FlashNodesRequest>(arguments));
  request.set_shell(printable(arguments.shell));
  const Admin admin = TRY(Admin::connect(arguments));
  const v1::OperationList started = TRY(admin.send(request));
  return watch_operations(arguments, admin,
                          {started.operations().begin(), started.operations().end()});
}

}  // namespace davit::cli
