#include "daemon/usage/usage_service.h"

#include "common/model/usage_sums.h"
#include "rpc/transport.h"
#include "rpc/usage_wire.h"

namespace davit::manager {
namespace {

// A node's usage counts for the zone that it is in now.
std::vector<UsageRow> with_places(std::vector<UsageRow> rows, const v1::ListUsageRequest& request,
                                  const Zones& zones) {
  for (UsageRow& row : rows) {
    if (request.by_zone() && !row.node.empty()) row.zone = zones.of(row.node).name;
    if (!request.by_node()) row.node.clear();
  }
  return sum_alike(std::move(rows));
}

}  // namespace

grpc::Status UsageService::AddUsage(grpc::ServerContext* context, const v1::UsageBatch* batch,
                                    v1::AddUsageResponse* /*response*/) {
  return rpc::answer(context, [&](const rpc::Caller& caller) {
    return history_.add_usage(caller.node, rpc::from_wire<UsageBatch>(*batch));
  });
}

grpc::Status UsageService::ListUsage(grpc::ServerContext* context,
                                     const v1::ListUsageRequest* request,
                                     v1::ListUsageResponse* response) {
  const auto time_of = [](std::uint64_t ms) {
    constexpr std::uint64_t kLatest = std::uint64_t{1} << 50;
    return from_unix_ms(static_cast<std::int64_t>(std::min(ms, kLatest)));
  };
  return rpc::answer(context, [&](const rpc::Caller& caller) -> Result<> {
    UsageFilter filter{.since = time_of(request->since()),
                       .user = caller.user,
                       .by_node = request->by_node() || request->by_zone()};
    if (request->has_until()) filter.until = time_of(request->until());
    rpc::write_field(
        with_places(TRY(sum_usage(database_, filter)), *request, settings_.get().zones),
        *response->mutable_rows());
    return {};
  });
}

}  // namespace davit::manager
