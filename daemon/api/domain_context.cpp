#include "daemon/api/domain_context.h"

#include "daemon/api/administration.h"
#include "daemon/store/event_log.h"

namespace davit::manager {
namespace {

std::map<std::string, PartStatus> statuses_of(const Registry& registry, const std::string& part) {
  std::map<std::string, PartStatus> statuses;
  std::map<std::string, Strings> nodes_by_text;
  registry.visit([&](const Node& node) {
    statuses[node.name].agent_up = node.agent_up;
    if (node.statuses.contains(part)) nodes_by_text[node.statuses.at(part)].push_back(node.name);
  });
  for (const auto& [text, nodes] : nodes_by_text) {
    const Json status = parse_json_object(text).value_or(Json());
    for (const std::string& node : nodes) statuses[node].status = status;
  }
  return statuses;
}

Result<Json> load_document(Database& database, const std::string& part, const std::string& key) {
  return database.transact([&](Sql& sql) -> Result<Json> {
    auto row = sql.query("SELECT content FROM documents WHERE part = ? AND key = ?", part, key);
    return row.executeStep() ? parse_json_object(row.getColumn(0).getString()) : Json();
  });
}

Result<> store_document(Database& database, const std::string& part, const std::string& key,
                        const Json& document) {
  return database.transact([&](Sql& sql) {
    if (document.is_null()) {
      sql.run("DELETE FROM documents WHERE part = ? AND key = ?", part, key);
    } else {
      sql.run("REPLACE INTO documents VALUES (?, ?, ?)", part, key, to_text(document));
    }
    return Result<>();
  });
}

Site site_for(const Manager& manager, const std::string& part) {
  return {.batch = manager.batch,
          .statuses = [=] { return statuses_of(manager.registry, part); },
          .call_agent = std::bind_front(&Registry::run_errand, &manager.registry),
          .note = [=](const Event& event) { record_event(manager.database, event); },
          .drain =
              [=](const Strings& nodes, const std::string& reason, const std::string& actor) {
                return set_node_drains(manager, nodes, {reason, actor});
              },
          .load = std::bind_front(load_document, std::ref(manager.database), part),
          .store = std::bind_front(store_document, std::ref(manager.database), part)};
}

}  // namespace

Result<> start_parts(const Manager& manager, const Parts& parts, CallTable& calls) {
  for (const auto& part : parts) {
    TRY(about(part->name(), part->start(site_for(manager, part->name()), calls)));
  }
  return {};
}

}  // namespace davit::manager
