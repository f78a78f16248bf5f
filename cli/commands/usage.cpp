#include <map>

#include "cli/commands/commands.h"
#include "cli/framework/client.h"
#include "cli/framework/output.h"
#include "cli/framework/time_argument.h"
#include "common/os/layout.h"
#include "davit/v1/usage.grpc.pb.h"
#include "rpc/usage_wire.h"

namespace davit::cli {
namespace {

Result<std::vector<UsageRow>> ask_for_usage(const Arguments& arguments, const std::string& from,
                                            const std::string& to) {
  v1::ListUsageRequest request;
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
std::vector<UsageRow> grouped(const std::vector<UsageRow>& rows, bool by_user, bool by_firmware) {
  std::map<std::pair<std::optional<uid_t>, std::string>, Usage> sums;
  for (const UsageRow& row : rows) {
    sums[{by_user ? row.user : std::nullopt, by_firmware ? row.firmware : ""}] += row.usage;
  }
  std::vector<UsageRow> groups;
  groups.reserve(sums.size());
  for (const auto& [key, usage] : sums) groups.push_back({0, key.first, key.second, usage});
  std::ranges::sort(groups, {}, [](const UsageRow& row) {
    return std::tuple(-row.usage.card_ms, row.user, row.firmware);
  });
  return groups;
}

std::string mean_wait(std::int64_t total_ms, std::int64_t jobs) {
  if (jobs == 0) return "-";
  const double seconds = static_cast<double>(total_ms) / 1000 / static_cast<double>(jobs);
  if (seconds < 120) return fmt::format("{:.1f}s", seconds);
  return seconds < 7200 ? fmt::format("{:.1f}m", seconds / 60)
                        : fmt::format("{:.1f}h", seconds / 3600);
}

struct ShowUsage {
  std::string by;
  std::string since;
  std::string until;

  void declare(const CommandSpec& command) {
    command.option("--by", by, "Sum up by only one of them").one_of({"user", "firmware"});
    command.option("--since", since, "From 7d ago, 2026-01-01, 2026-01-01T08:00, ...")
        .parses_as(parse_moment);
    command.option("--until", until, "Up to such a time").parses_as(parse_moment);
  }

  Result<> run(const Arguments& arguments) const {
    const bool by_user = by != "firmware";
    const bool by_firmware = by != "user";
    const auto line = [&](const std::string& user, const std::string& firmware, Strings cells) {
      if (by_firmware) cells.insert(cells.begin(), firmware);
      if (by_user) cells.insert(cells.begin(), user);
      return cells;
    };
    Table table(
        line("USER", "FIRMWARE", {"JOBS", "CARD_HOURS", "LOADS", "MEAN_QUEUE", "MEAN_SETUP"}));
    Json json = Json::array();
    for (const UsageRow& row :
         grouped(TRY(ask_for_usage(arguments, since, until)), by_user, by_firmware)) {
      const Usage& usage = row.usage;
      const std::string user = row.user ? user_name(*row.user) : "";
      const double card_hours = static_cast<double>(usage.card_ms) / 3.6e6;
      table.add(line(user, row.firmware,
                     {std::to_string(usage.jobs), fmt::format("{:.2f}", card_hours),
                      std::to_string(usage.loads), mean_wait(usage.queue_ms, usage.jobs),
                      mean_wait(usage.setup_ms, usage.jobs)}));
      json.push_back({{"user", null_if_empty(user)},
                      {"uid", row.user},
                      {"firmware", null_if_empty(row.firmware)},
                      {"jobs", usage.jobs},
                      {"card_hours", card_hours},
                      {"loads", usage.loads},
                      {"queue_seconds", static_cast<double>(usage.queue_ms) / 1000},
                      {"setup_seconds", static_cast<double>(usage.setup_ms) / 1000}});
    }
    arguments.json ? print_json(json) : table.print(arguments);
    return {};
  }
};

}  // namespace

void add_usage_command(const CommandSpec& root) {
  add_command<ShowUsage>(root, "usage", "Show card hours, loads and wait by user and firmware");
}

}  // namespace davit::cli
