#include "ib_qos/fabric/path_queries.h"

#include <infiniband/mad.h>

#include "ib_qos/fabric/discovery.h"

namespace davit::ib {
namespace {

// A field of a PathRecord: its bytes, and its bits in the query's component mask.
struct PathField {
  std::size_t offset;
  std::size_t size;
  std::uint64_t components;
};
constexpr PathField kServiceIdField{0, 8, 0x3};
constexpr PathField kDestinationField{40, 2, 1U << 4};
constexpr PathField kSourceField{42, 2, 1U << 5};
constexpr PathField kPkeyField{50, 2, 1U << 13};
constexpr PathField kQosClassField{52, 2, 1U << 14};  // Its last four bits are the SL.
constexpr std::size_t kSlByte = 53;

Request path_request(const PathQuery& query, std::uint16_t master) {
  Request request{.attribute = IB_SA_ATTR_PATHRECORD, .lid = master};
  const auto set = [&](const PathField& field, std::uint64_t value) {
    for (std::size_t i = field.size; i-- > 0; value >>= 8) {
      request.data.at(field.offset + i) = static_cast<std::uint8_t>(value);
    }
    request.components |= field.components;
  };
  set(kSourceField, query.source.lid);
  set(kDestinationField, query.destination.lid);
  if (query.service_id) set(kServiceIdField, *query.service_id);
  if (query.pkey) set(kPkeyField, *query.pkey | 0x8000U);
  if (query.qos_class) set(kQosClassField, *query.qos_class << 4);
  return request;
}

}  // namespace

Result<PathVerdict> prove_paths(MadPort& mads, const SiteFiles& files, const Subnet& subnet) {
  const PathRules rules = files.rules(subnet);
  const std::vector<PathQuery> queries = rules.sample_queries();
  if (queries.empty()) return PathVerdict();
  const std::uint16_t master = TRY(discover_own_port(mads)).master_lid();
  std::vector<Request> requests;
  requests.reserve(queries.size());
  for (const PathQuery& query : queries) requests.push_back(path_request(query, master));
  TRY(about("cannot ask opensm for paths", mads.exchange(requests)));

  PathVerdict verdict{queries.size()};
  for (std::size_t i = 0; i < queries.size(); ++i) {
    if (requests[i].outcome == Request::Outcome::unanswered) {
      return PathVerdict{queries.size(), {"opensm does not answer path queries"}};
    }
    const int expected = rules.sl_of(queries[i]).value();
    const int found = requests[i].data.at(kSlByte) & 0xf;
    if (requests[i].answered() && found == expected) continue;
    const std::string wrong =
        fmt::format("opensm gives {} {}, where its files say SL {}",
                    requests[i].answered() ? fmt::format("SL {}", found) : "no path",
                    queries[i].text(), expected);
    if (!contains(verdict.wrong, wrong)) verdict.wrong.push_back(wrong);
  }
  return verdict;
}

}  // namespace davit::ib
