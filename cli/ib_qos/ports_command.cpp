#include "cli/framework/client.h"
#include "cli/ib_qos/commands.h"
#include "cli/ib_qos/printing.h"
#include "common/hostlist.h"
#include "davit/v1/qos.grpc.pb.h"
#include "rpc/qos_wire.h"

namespace davit::cli {
namespace {

void add_lanes(Table& table, const std::string& node, const ib::OwnPort& port) {
  if (!port.active || !port.error.empty() || port.unmanaged || port.roce) {
    const char* state = !port.error.empty() ? "unread"
                        : !port.active      ? "down"
                        : port.roce         ? "roce"
                                            : "unmanaged";
    return table.add({node, port.name, state, "-", "-", "-", "-", "-", "-"});
  }
  const ib::Tables& tables = port.content.tables;
  const auto count = [](std::optional<std::uint32_t> value) {
    return value ? fmt::format("{}{}", *value, value == ib::kCounterTop ? "+" : "") : "-";
  };
  for (std::size_t lane = 0; lane < port.lanes.size(); ++lane) {
    std::vector<int> levels;
    for (int sl = 0; sl < ib::kServiceLevels; ++sl) {
      if (tables.sl2vl.at(sl) == lane) levels.push_back(sl);
    }
    const auto weight = [&](const ib::Arbitration& entries) {
      int sum = 0;
      for (const ib::ArbitrationEntry& entry : entries)
        sum += entry.lane == lane ? entry.weight : 0;
      return std::to_string(sum);
    };
    if (levels.empty()) continue;
    table.add({node, port.name, "active", std::to_string(lane), ib::ranges_text(levels),
               weight(tables.high), weight(tables.low), count(port.lanes[lane].data),
               count(port.lanes[lane].wait)});
  }
}

}  // namespace

Result<> list_ports(const Arguments& arguments, const QosArguments& qos) {
  const Strings names = qos.names.empty() ? Strings() : TRY(expand_hostlist(join(qos.names, ",")));
  v1::ListPortsRequest request;
  rpc::write_field(names, *request.mutable_nodes());
  const auto answer =
      TRY(call_as_admin(arguments, &v1::QosService::Stub::ListPorts, request, 125s));
  const auto nodes = rpc::from_wire<std::vector<ib::NodePorts>>(answer.nodes());
  Table table({"NODE", "PORT", "STATE", "VL", "SL", "HIGH", "LOW", "DATA", "WAIT"});
  Strings errors;
  for (const ib::NodePorts& node : nodes) {
    for (const ib::OwnPort& port : node.ports) add_lanes(table, node.node, port);
    if (!node.error.empty()) errors.push_back(node.node + ": " + node.error);
  }
  arguments.json ? print_json(nodes) : table.print(arguments);
  for (const ib::NodePorts& node : nodes) {
    if (arguments.json || !node.error.empty()) continue;
    for (const auto& [name, cause] : node.not_carried) {
      fmt::print(stderr, "davit: warning: {} does not carry {}: {}\n", node.node, name, cause);
    }
  }
  return errors.empty() ? Result<>() : fail("{}", join(errors, "\n"));
}

}  // namespace davit::cli
