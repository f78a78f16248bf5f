#include "cli/commands/views.h"
#include "cli/framework/selection.h"
#include "cli/framework/time_argument.h"
#include "rpc/wire.h"

namespace davit::cli {

Result<> list_events(const Arguments& arguments) {
  v1::ListEventsRequest request;
  for (const std::string& node : TRY(parse_nodes(arguments.nodes))) request.add_nodes(node);
  if (arguments.job) request.set_job(*arguments.job);
  if (!arguments.since.empty()) request.set_since(unix_ms(TRY(parse_moment(arguments.since))));
  request.set_changes(arguments.changes);
  request.set_actor(printable(arguments.by));
  request.set_limit(arguments.limit);
  const v1::ListEventsResponse response = TRY(send_as_admin(arguments, request));

  Json json = Json::array();
  Table table({"TIME", "LEVEL", "WHERE", "JOB", "BY", "EVENT"});
  for (const v1::Event& wire : response.events()) {
    const Event event = rpc::from_wire(wire);
    table.add({format_time(event.time), wire.level(),
               event.card ? fmt::format("{}:{}", event.node, *event.card) : event.node,
               event.job ? std::to_string(number(*event.job)) : "", event.actor, event.message});
    json.push_back({{"id", event.id},
                    {"time", wire.time() / 1000},
                    {"level", wire.level()},
                    {"kind", event.kind},
                    {"node", null_if_empty(event.node)},
                    {"card", event.card},
                    {"job", event.job},
                    {"actor", null_if_empty(event.actor)},
                    {"message", event.message}});
  }
  arguments.json ? print_json(json) : table.print(arguments);
  return {};
}

}  // namespace davit::cli
