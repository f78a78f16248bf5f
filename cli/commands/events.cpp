#include "cli/commands/commands.h"
#include "cli/commands/shared_options.h"
#include "cli/commands/views.h"
#include "cli/framework/selection.h"
#include "cli/framework/time_argument.h"
#include "rpc/wire.h"

namespace davit::cli {
namespace {

struct ListEvents {
  Strings hostlists;
  std::string job;
  std::string since;
  bool changes = false;
  std::string by;
  std::uint32_t limit = 100;

  void declare(const CommandSpec& command) {
    take_nodes(command, hostlists, "-w,--nodes");
    command.option("-j,--job", job, "Only this job's").parses_as(parse_job);
    command.option("--since", since, "Only those of the last 30m, 2h, 7d, ..., or since 2026-01-01")
        .parses_as(parse_moment);
    command.flag("--changes", changes, "Only what administrators did");
    command.option("--by", by, "Only what this administrator did");
    command.option("-n,--limit", limit, "At most this many").within(1, 50000).shows_default();
  }

  Result<> run(const Arguments& arguments) const {
    v1::ListEventsRequest request;
    for (const std::string& node : TRY(parse_nodes(hostlists))) request.add_nodes(node);
    if (!job.empty()) {
      const JobName named = TRY(parse_job(job));
      request.set_job(named.job);
      if (named.array_task) request.set_array_task(*named.array_task);
    }
    if (!since.empty()) request.set_since(unix_ms(TRY(parse_moment(since))));
    request.set_changes(changes);
    request.set_actor(printable(by));
    request.set_limit(limit);
    const v1::ListEventsResponse response =
        TRY(call_manager(arguments, &AdminStub::ListEvents, request));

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
};

}  // namespace

void add_event_command(const CommandSpec& root) {
  add_command<ListEvents>(root, "events", "Show the newest events");
}

}  // namespace davit::cli
