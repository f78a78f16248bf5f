#include "daemon/api/domain_context.h"

#include "daemon/api/administration.h"
#include "daemon/store/event_log.h"

namespace davit::manager {
namespace {

std::map<std::string, NodeStatus> statuses_of(const NodeRegistry& registry,
                                              const std::string& domain) {
  std::map<std::string, NodeStatus> statuses;
  std::map<std::string, Strings> nodes_by_text;
  registry.visit([&](const Node& node) {
    statuses[node.name].agent_up = node.agent_up;
    if (node.statuses.contains(domain))
      nodes_by_text[node.statuses.at(domain)].push_back(node.name);
  });
  for (const auto& [text, nodes] : nodes_by_text) {
    const Json status = parse_json_object(text).value_or(Json());
    for (const std::string& node : nodes) statuses[node].status = status;
  }
  return statuses;
}

Result<Json> load_document(Database& database, const std::string& domain, const std::string& key) {
  return database.transact([&](Sql& sql) -> Result<Json> {
    auto row = sql.query("SELECT content FROM documents WHERE part = ? AND key = ?", domain, key);
    return row.executeStep() ? parse_json_object(row.getColumn(0).getString()) : Json();
  });
}

Result<> store_document(Database& database, const std::string& domain, const std::string& key,
                        const Json& document) {
  return database.transact([&](Sql& sql) {
    if (document.is_null()) {
      sql.run("DELETE FROM documents WHERE part = ? AND key = ?", domain, key);
    } else {
      sql.run("REPLACE INTO documents VALUES (?, ?, ?)", domain, key, to_text(document));
    }
    return Result<>();
  });
}

DomainContext context_for(const Manager& manager, const std::string& domain) {
  return {.batch = manager.batch,
          .statuses = [=] { return statuses_of(manager.registry, domain); },
          .call_agent = std::bind_front(&NodeRegistry::run_errand, &manager.registry),
          .note = [=](const Event& event) { record_event(manager.database, event); },
          .drain =
              [=](const Strings& nodes, const std::string& reason, const std::string& actor) {
                return set_node_drains(manager, nodes, {reason, actor});
              },
          .load = std::bind_front(load_document, std::ref(manager.database), domain),
          .store = std::bind_front(store_document, std::ref(manager.database), domain)};
}

}  // namespace

Result<> start_domains(const Manager& manager, const Domains& domains, CallTable& calls) {
  for (const auto& domain : domains) {
    TRY(about(domain->name(), domain->start(context_for(manager, domain->name()), calls)));
  }
  return {};
}

}  // namespace davit::manager
