#include <set>

#include "cli/commands/commands.h"
#include "cli/commands/shared_options.h"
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
    allocated += static_cast<int>(card.has_job() || card.state() == "leased");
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
Result<Request> request_for_nodes(const Strings& hostlists) {
  Request request;
  for (const std::string& node : TRY(parse_nodes(hostlists))) request.add_nodes(node);
  return request;
}

template <class Method, class Request>
Result<> change_nodes(const Arguments& arguments, Method method, const Request& request,
                      std::string_view done) {
  const v1::ChangeResponse response = TRY(call_as_admin(arguments, method, request));
  const Strings nodes = to_strings(request.nodes());
  print_change(arguments, fmt::format("{} {}", done, compress_hostlist(nodes)), {{"nodes", nodes}},
               to_strings(response.warnings()));
  return {};
}

struct ListNodes {
  Strings hostlists;
  bool node_a_line = false;

  void declare(const CommandSpec& command) {
    take_nodes(command, hostlists);
    command.flag("-N,--Node", node_a_line, "One line for each node");
  }

  Result<> run(const Arguments& arguments) const {
    const v1::GetClusterResponse cluster = TRY(query_cluster(arguments, hostlists));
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
      auto alike = node_a_line ? groups.end() : std::ranges::find(groups, cells, &Group::cells);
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
};

struct ShowNodes {
  Strings hostlists;

  void declare(const CommandSpec& command) { take_nodes(command, hostlists).required(); }

  Result<> run(const Arguments& arguments) const {
    const v1::GetClusterResponse cluster = TRY(query_cluster(arguments, hostlists));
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
};

struct DrainNodes {
  Strings hostlists;
  std::string reason;

  void declare(const CommandSpec& command) {
    take_reason(command, reason);
    take_nodes(command, hostlists).required();
  }

  Result<> run(const Arguments& arguments) const {
    auto request = TRY(request_for_nodes<v1::DrainNodesRequest>(hostlists));
    request.set_reason(printable(reason));
    return change_nodes(arguments, &AdminStub::DrainNodes, request, "drained");
  }
};

struct ResumeNodes {
  Strings hostlists;

  void declare(const CommandSpec& command) { take_nodes(command, hostlists).required(); }

  Result<> run(const Arguments& arguments) const {
    const auto request = TRY(request_for_nodes<v1::ResumeNodesRequest>(hostlists));
    return change_nodes(arguments, &AdminStub::ResumeNodes, request, "resumed");
  }
};

struct ForgetNodes {
  Strings hostlists;

  void declare(const CommandSpec& command) { take_nodes(command, hostlists).required(); }

  Result<> run(const Arguments& arguments) const {
    const auto request = TRY(request_for_nodes<v1::ForgetNodesRequest>(hostlists));
    return change_nodes(arguments, &AdminStub::ForgetNodes, request, "forgot");
  }
};

struct ReprogramNodes {
  Strings hostlists;
  std::string firmware;
  std::string timeout = kOperationTimeout;
  std::uint32_t at_once = 8;
  std::uint32_t max_failures = 0;

  void declare(const CommandSpec& command) {
    take_firmware(command, firmware, "--fw");
    take_timeout(command, timeout);
    take_nodes(command, hostlists).required();
    command.option("--at-once", at_once, "Nodes at a time; 0 for all").shows_default();
    command.option("--max-failures", max_failures, "Begin no node after more cards have failed")
        .shows_default();
  }

  Result<> run(const Arguments& arguments) const {
    auto request = TRY(request_for_nodes<v1::ReprogramNodesRequest>(hostlists));
    const FirmwareId id = TRY(FirmwareId::parse(firmware));
    *request.mutable_firmware() = rpc::to_wire(id);
    request.set_at_once(at_once);
    request.set_max_failures(max_failures);
    request.set_timeout_ms(TRY(parse_duration(timeout)).count());
    const Connection admin = TRY(Connection::open_as_admin(arguments));
    const v1::Operation started = TRY(admin.call(&AdminStub::ReprogramNodes, request));
    return watch_operations(arguments, admin, {started});
  }
};

struct FlashNodes {
  Strings hostlists;
  std::string shell;

  void declare(const CommandSpec& command) {
    take_nodes(command, hostlists).required();
    command.option("--shell", shell, "One of manager.toml's").required();
  }

  Result<> run(const Arguments& arguments) const {
    auto request = TRY(request_for_nodes<v1::FlashNodesRequest>(hostlists));
    request.set_shell(printable(shell));
    const Connection admin = TRY(Connection::open_as_admin(arguments));
    const v1::OperationList started = TRY(admin.call(&AdminStub::FlashNodes, request));
    return watch_operations(arguments, admin,
                            {started.operations().begin(), started.operations().end()});
  }
};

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

void add_node_commands(const CommandSpec& node) {
  add_command<ListNodes>(node, "list", "List nodes, with those that are alike on a line");
  add_command<ShowNodes>(node, "show", "Show all that is known of nodes");
  add_command<DrainNodes>(node, "drain", "Keep new jobs off nodes");
  add_command<ResumeNodes>(node, "resume", "Lift a drain that Davit made");
  add_command<ForgetNodes>(node, "forget", "Remove nodes that are gone for good");
  add_command<ReprogramNodes>(node, "reprogram", "Load a firmware on each card as its job ends");
  add_command<FlashNodes>(node, "flash", "Change the shell of nodes, with a reboot");
}

}  // namespace davit::cli
