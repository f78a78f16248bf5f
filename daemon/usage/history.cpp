#include "daemon/usage/history.h"

#include "common/model/usage_json.h"
#include "daemon/store/event_log.h"

namespace davit::manager {
namespace {

constexpr Duration kTrimInterval = 1min;
constexpr std::size_t kMostMeasuredFirmwares = 256;

}  // namespace

void History::start(CallTable& calls) {
  calls[usage_call::kAdd] = std::bind_front(&History::add_usage, this);
  calls[usage_call::kList] = std::bind_front(&History::list_usage, this);
  trimmer_.start([this] {
    outage_.observe(trim());
    return kTrimInterval;
  });
}

std::map<std::string, Usage> History::recent_usage() const {
  const std::scoped_lock lock(mutex_);
  return recent_;
}

Result<Json> History::add_usage(const Call& call) {
  if (call.caller.node.empty() || call.caller.user) {
    return fail(ErrorKind::denied, "only an agent may report usage");
  }
  const auto batch = TRY(decode<UsageBatch>(call.body));
  if (!TRY(store_usage(database_, call.caller.node, batch))) return Json::object();
  const std::scoped_lock lock(mutex_);
  for (const UsageRow& row : batch.rows) {
    const bool fits = recent_.size() < kMostMeasuredFirmwares || recent_.contains(row.firmware);
    recent_[fits ? row.firmware : "(other)"] += row.usage;
  }
  return Json::object();
}

Result<Json> History::list_usage(const Call& call) const {
  if (!call.caller.user) TRY(call.require_administrator());
  UsageFilter filter{.user = call.caller.user};
  const auto moment = [&](const char* key) {
    return call.member<std::optional<std::uint64_t>>(key).map([](auto ms) {
      constexpr std::uint64_t kLatest = std::uint64_t{1} << 50;
      return ms ? std::optional(from_unix_ms(static_cast<std::int64_t>(std::min(*ms, kLatest))))
                : std::nullopt;
    });
  };
  filter.since = TRY(moment("since_ms")).value_or(filter.since);
  filter.until = TRY(moment("until_ms")).value_or(filter.until);
  const std::vector<UsageRow> rows = TRY(sum_usage(database_, filter));
  return Json{{"rows", rows}};
}

Result<> History::trim() const {
  const HistorySettings bounds = settings_.get().history;
  TRY(trim_events(database_, bounds.events));
  return roll_up_usage(database_, wall_now(), bounds.usage);
}

}  // namespace davit::manager
