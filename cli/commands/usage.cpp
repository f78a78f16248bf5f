#include "cli/commands/commands.h"
#include "cli/framework/client.h"
#include "cli/framework/output.h"
#include "cli/framework/time_argument.h"
#include "common/model/usage_sums.h"
#include "common/os/layout.h"
#include "davit/v1/usage.grpc.pb.h"
#include "rpc/usage_wire.h"

namespace davit::cli {
namespace {

Result<Strings> parse_groups(const std::string& text) {
  const Strings known{"user", "firmware", "account", "node", "zone"};
  Strings groups = split(text, ",");
  for (const std::string& group : groups.empty() ? Strings{text} : groups) {
    if (!contains(known, group)) {
      return fail(ErrorKind::invalid, R"("{}" is not one of {})", printable(group),
                  join(known, ", "));
    }
    if (std::ranges::count(groups, group) > 1)
      return fail(ErrorKind::invalid, "{} is there twice", group);
  }
  return groups;
}

Result<std::vector<UsageRow>> ask_for_usage(const Arguments& arguments, const Strings& groups,
                                            const std::string& from, const std::string& to) {
  v1::ListUsageRequest request;
  request.set_by_node(contains(groups, "node"));
  request.set_by_zone(contains(groups, "zone"));
  const WallTime since = from.empty() ? WallTime() : TRY(parse_moment(from));
  request.set_since(unix_ms(since));
  if (!to.empty()) {
    const WallTime until = TRY(parse_moment(to));
    if (hour_of(until) <= hour_of(since)) {
      return fail(ErrorKind::invalid,
                  "usage is kept by the hour, so --until must be in a later hour than --since");
    }
    request.set_until(unix_ms(until));
  }
  return rpc::from_wire<std::vector<UsageRow>>(
      TRY(call_manager(arguments, &v1::UsageService::Stub::ListUsage, request)).rows());
}

// The most card time first.
std::vector<UsageRow> grouped(std::vector<UsageRow> rows, const Strings& groups) {
  for (UsageRow& row : rows) {
    if (!contains(groups, "user")) row.user.reset();
    if (!contains(groups, "firmware")) row.firmware.clear();
    if (!contains(groups, "account")) row.account.clear();
  }
  rows = sum_alike(std::move(rows));
  std::ranges::sort(rows, {}, [](const UsageRow& row) {
    return std::tuple(-row.usage.card_ms, row.user, row.firmware, row.account, row.node, row.zone);
  });
  return rows;
}

std::string mean_wait(std::int64_t total_ms, std::int64_t jobs) {
  if (jobs == 0) return "-";
  const double seconds = static_cast<double>(total_ms) / 1000 / static_cast<double>(jobs);
  if (seconds < 120) return fmt::format("{:.1f}s", seconds);
  return seconds < 7200 ? fmt::format("{:.1f}m", seconds / 60)
                        : fmt::format("{:.1f}h", seconds / 3600);
}

struct ShowUsage {
  std::string by = "user,firmware";
  std::string since;
  std::string until;

  void declare(const CommandSpec& command) {
    command.option("--by", by, "Sum up by any of user, firmware, account, node and zone")
        .parses_as(parse_groups)
        .shows_default();
    command.option("--since", since, "From 7d ago, 2026-01-01, 2026-01-01T08:00, ...")
        .parses_as(parse_moment);
    command.option("--until", until, "Up to such a time").parses_as(parse_moment);
  }

  Result<> run(const Arguments& arguments) const {
    const Strings groups = TRY(parse_groups(by));
    Strings heads = groups;
    for (std::string& head : heads) std::ranges::transform(head, head.begin(), ::toupper);
    heads.insert(heads.end(), {"JOBS", "CARD_HOURS", "LOADS", "MEAN_QUEUE", "MEAN_SETUP"});
    Table table(heads);
    Json json = Json::array();
    for (const UsageRow& row :
         grouped(TRY(ask_for_usage(arguments, groups, since, until)), groups)) {
      const Usage& usage = row.usage;
      const double card_hours = static_cast<double>(usage.card_ms) / 3.6e6;
      Json item{{"user", null_if_empty(row.user ? user_name(*row.user) : "")},
                {"uid", row.user},
                {"firmware", null_if_empty(row.firmware)},
                {"account", null_if_empty(row.account)},
                {"node", null_if_empty(row.node)},
                {"zone", null_if_empty(row.zone)},
                {"jobs", usage.jobs},
                {"card_hours", card_hours},
                {"loads", usage.loads},
                {"queue_seconds", static_cast<double>(usage.queue_ms) / 1000},
                {"setup_seconds", static_cast<double>(usage.setup_ms) / 1000}};
      Strings cells;
      for (const std::string& group : groups)
        cells.push_back(item[group].is_null() ? "" : item[group].get<std::string>());
      cells.insert(cells.end(), {std::to_string(usage.jobs), fmt::format("{:.2f}", card_hours),
                                 std::to_string(usage.loads), mean_wait(usage.queue_ms, usage.jobs),
                                 mean_wait(usage.setup_ms, usage.jobs)});
      table.add(cells);
      json.push_back(std::move(item));
    }
    arguments.json ? print_json(json) : table.print(arguments);
    return {};
  }
};

}  // namespace

void add_usage_command(const CommandSpec& root) {
  add_command<ShowUsage>(root, "usage",
                         "Show card hours, loads and waits, by user, account and more");
}

}  // namespace davit::cli
