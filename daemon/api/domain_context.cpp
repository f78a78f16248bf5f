#include "daemon/api/domain_context.h"

#include "daemon/api/administration.h"
#include "daemon/store/event_log.h"

namespace davit::manager {

DomainContext domain_context(const Manager& manager) {
  const auto statuses = [manager] {
    std::map<std::string, v1::DomainStatuses> by_node;
    manager.registry.visit(
        [&](const Node& node) { by_node[node.name].ParseFromString(node.domain_statuses); });
    return by_node;
  };
  return {.batch = manager.batch,
          .agents = manager.agent_calls,
          .statuses = statuses,
          .note = [manager](const Event& event) { record_event(manager.database, event); },
          .drain =
              [manager](const Strings& nodes, const std::string& reason, const std::string& actor) {
                return set_node_drains(manager, nodes, {reason, actor});
              }};
}

}  // namespace davit::manager
