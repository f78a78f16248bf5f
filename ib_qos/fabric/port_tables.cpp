#include "ib_qos/fabric/port_tables.h"

#include <infiniband/mad.h>

#include <map>

namespace davit::ib {
namespace {

constexpr std::size_t kEntriesABlock = 32;
// The blocks of the arbitration attribute are low, more low, high and more high.
constexpr std::uint32_t kFirstLowBlock = 1;
constexpr std::uint32_t kFirstHighBlock = 3;

// One request for each part of the port's tables.
std::vector<Request> table_requests(const FabricPort& port, std::size_t group) {
  const std::uint32_t output = is_switch_port(port.kind) ? port.id.number : 0;
  std::vector<Request> requests;
  for (const auto& [first, entries] : {std::pair(kFirstLowBlock, port.shape.low_entries),
                                       std::pair(kFirstHighBlock, port.shape.high_entries)}) {
    for (std::uint32_t block = 0;
         port.has_arbiter() && block * kEntriesABlock < std::size_t(entries); ++block) {
      requests.push_back(
          {&port.route, IB_ATTR_VL_ARBITRATION, (first + block) << 16 | output, group});
    }
  }
  if (!port.has_map) return requests;
  for (const std::uint32_t input : port.inputs) {
    requests.push_back({&port.route, IB_ATTR_SLVL_TABLE, input << 8 | output, group});
  }
  return requests;
}

// Takes one request from each port in turn, so that those in flight go to different nodes.
std::vector<Request> interleaved(std::span<const FabricPort> ports,
                                 const std::vector<std::vector<Request>>& by_port) {
  std::vector<std::size_t> order(ports.size());
  std::size_t total = 0;
  for (std::size_t i = 0; i < ports.size(); ++i) {
    order[i] = i;
    total += by_port[i].size();
  }
  std::ranges::sort(order, {}, [&](std::size_t i) { return std::pair(ports[i].id.number, i); });
  std::vector<Request> requests;
  requests.reserve(total);
  for (std::size_t round = 0; requests.size() < total; ++round) {
    for (const std::size_t i : order) {
      if (round < by_port[i].size()) requests.push_back(by_port[i][round]);
    }
  }
  return requests;
}

struct Block {
  bool high = false;
  std::size_t first = 0;  // Its first entry's place in the table.
  std::size_t entries = 0;
};

Block block_of(const Request& request, const PortShape& shape) {
  const std::uint32_t block = request.modifier >> 16;
  const bool high = block >= kFirstHighBlock;
  const std::size_t first = (block - 1) % 2 * kEntriesABlock;
  const std::size_t capacity = high ? shape.high_entries : shape.low_entries;
  return {high, first, std::min(capacity - first, kEntriesABlock)};
}

void take_answer(const Request& answer, const FabricPort& port, FenceReader* fences,
                 PortContent& content) {
  if (answer.attribute == IB_ATTR_VL_ARBITRATION) {
    const Block block = block_of(answer, content.shape);
    for (std::size_t i = 0; i < block.entries; ++i) {
      const ArbitrationEntry entry{static_cast<std::uint8_t>(answer.data.at(2 * i) & 0xf),
                                   answer.data.at(2 * i + 1)};
      if (entry.weight > 0)
        (block.high ? content.tables.high : content.tables.low).push_back(entry);
    }
    return;
  }
  LaneMap map = lane_map_in(answer.data);
  const auto input = static_cast<int>(answer.modifier >> 8);
  if (input == 0) content.tables.sl2vl = map;
  if (input != 0 && fences != nullptr)
    map = fences->without_fence({port.id.guid, input}, map, content.tables.sl2vl);
  if (map != content.tables.sl2vl && !contains(content.other_maps, map))
    content.other_maps.push_back(map);
}

void fill_in(Request& write, const Tables& tables, const PortShape& shape) {
  write.set = true;
  if (write.attribute == IB_ATTR_SLVL_TABLE) {
    write.data = attribute_of(tables.sl2vl);
    return;
  }
  const Block block = block_of(write, shape);
  const Arbitration& table = block.high ? tables.high : tables.low;
  for (std::size_t i = 0; i < block.entries && block.first + i < table.size(); ++i) {
    write.data.at(2 * i) = table[block.first + i].lane;
    write.data.at(2 * i + 1) = table[block.first + i].weight;
  }
}

// The limit is a field of PortInfo, which is written whole. So that is read again at the last
// moment, and the fields that would command the link are set to "no change".
Result<> write_high_limit(MadPort& mads, const FabricPort& port, int limit) {
  std::array<Request, 1> one{
      {{&port.route, IB_ATTR_PORT_INFO, static_cast<std::uint32_t>(port.id.number)}}};
  TRY(mads.exchange(one));
  if (!one[0].answered()) return {};
  for (const MAD_FIELDS field : {IB_PORT_STATE_F, IB_PORT_PHYS_STATE_F, IB_PORT_LINK_DOWN_DEF_F,
                                 IB_PORT_CLIENT_REREG_F, IB_PORT_LINK_WIDTH_ENABLED_F,
                                 IB_PORT_LINK_SPEED_ENABLED_F, IB_PORT_LINK_SPEED_EXT_ENABLED_F}) {
    mad_set_field(one[0].data.data(), 0, field, 0);
  }
  mad_set_field(one[0].data.data(), 0, IB_PORT_VL_HIGH_LIMIT_F, limit);
  one[0].set = true;
  return mads.exchange(one);
}

}  // namespace

Result<std::vector<Result<PortContent>>> read_tables(MadPort& mads,
                                                     std::span<const FabricPort> ports,
                                                     FenceReader* fences) {
  std::vector<std::vector<Request>> by_port;
  std::vector<Result<PortContent>> contents;
  for (const FabricPort& port : ports) {
    by_port.push_back(table_requests(port, by_port.size()));
    contents.emplace_back(PortContent{port.kind, port.shape, {.high_limit = port.high_limit()}});
  }
  std::vector<Request> requests = interleaved(ports, by_port);
  TRY(mads.exchange(requests));
  for (const Request& request : requests) {
    Result<PortContent>& content = contents[request.group];
    if (content && !request.answered()) content = fail("{}", request.trouble());
    if (content) take_answer(request, ports[request.group], fences, *content);
  }
  return contents;
}

Result<Survey> survey_fabric(MadPort& mads, LevelMask enforced) {
  return survey_fabric(mads, TRY(discover(mads)), enforced);
}

Result<Survey> survey_fabric(MadPort& mads, const Topology& topology, LevelMask enforced) {
  FenceReader fences(topology, enforced);
  const auto contents = TRY(read_tables(mads, topology.ports, &fences));
  Survey survey{.unread = topology.unread, .open = fences.open_levels()};
  std::map<PortContent, PortIds> alike;
  for (std::size_t i = 0; i < contents.size(); ++i) {
    if (contents[i]) {
      alike[*contents[i]].push_back(topology.ports[i].id);
    } else {
      survey.unread.push_back({topology.ports[i].id, contents[i].error().message});
    }
  }
  for (auto& [content, ports] : alike) {
    std::ranges::sort(ports);
    survey.groups.push_back({content, std::move(ports)});
  }
  std::ranges::sort(survey.unread, {}, &UnreadPort::port);
  return survey;
}

Result<PortIds> repair_fabric(MadPort& mads, const Expectation& expected,
                              const Strings& unverifiable, LevelMask enforced) {
  const Topology topology = TRY(discover(mads));
  const std::vector<FabricPort>& ports = topology.ports;
  FenceReader fences(topology, enforced);
  const auto contents = TRY(read_tables(mads, ports, &fences));
  std::vector<std::vector<Request>> writes(ports.size());
  PortIds repaired;
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const auto tables = contents[i] ? expected(ports[i].id, *contents[i]) : std::nullopt;
    const auto differences = tables ? compare(*contents[i], *tables, unverifiable) : Differences();
    if (differences.empty()) continue;
    repaired.push_back(ports[i].id);
    writes[i] = table_requests(ports[i], i);
    for (Request& write : writes[i]) fill_in(write, *tables, ports[i].shape);
    if (differences.back().field == "high_limit") {
      TRY(write_high_limit(mads, ports[i], tables->high_limit));
    }
  }
  std::vector<Request> requests = interleaved(ports, writes);
  TRY(mads.exchange(requests));
  std::ranges::sort(repaired);
  return repaired;
}

}  // namespace davit::ib
