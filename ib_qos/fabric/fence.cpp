#include "ib_qos/fabric/fence.h"

#include <infiniband/mad.h>

#include <cstring>

namespace davit::ib {
namespace {

// One map of the fence.
struct FenceMap {
  std::uint32_t output = 0;
  LaneMap lanes{};
  LevelMask to_open = 0;
  LevelMask to_close = 0;
};

class Leaf {
 public:
  Leaf(MadPort& mads, int own_port) : mads_(mads), route_{static_cast<std::uint8_t>(own_port)} {}

  // Returns whether the far end of the link is a switch.
  Result<bool> identify() {
    std::array<Request, 2> requests{{{&route_, IB_ATTR_NODE_INFO}, {&route_, IB_ATTR_NODE_DESC}}};
    TRY(mads_.exchange(requests));
    if (!requests[0].answered()) return silent(requests[0]);
    std::uint8_t* info = requests[0].data.data();
    const auto* name = reinterpret_cast<const char*>(requests[1].data.data());
    input_ = {mad_get_field64(info, 0, IB_NODE_GUID_F),
              static_cast<int>(mad_get_field(info, 0, IB_NODE_LOCAL_PORT_F)),
              printable({name, ::strnlen(name, requests[1].data.size())})};
    outputs_ = mad_get_field(info, 0, IB_NODE_NPORTS_F);
    return mad_get_field(info, 0, IB_NODE_TYPE_F) == IB_NODE_SWITCH;
  }

  // Also for outputs that are down, since opensm need not write their maps when they come up.
  Result<std::vector<FenceMap>> wrong_maps(LevelMask open, LevelMask closed) {
    std::vector<Request> reads;
    for (std::uint32_t output = 1; output <= outputs_; ++output)
      reads.push_back(map_request(input_.number, output));
    TRY(exchange(reads));
    std::vector<FenceMap> maps;
    for (const Request& read : reads) {
      FenceMap map{output_of(read), lane_map_in(read.data)};
      for (const int sl : levels_in(open | closed))
        (map.lanes.at(sl) == kDropLane ? map.to_open : map.to_close) |= level_bit(sl);
      map.to_open &= open;
      map.to_close &= closed;
      if (read.answered() && (map.to_open | map.to_close) != 0) maps.push_back(map);
    }
    return maps;
  }

  // A level that opens gets the lane that opensm gave it for input 0, where there is no fence.
  Result<> choose_lanes(std::vector<FenceMap>& maps) {
    std::vector<Request> reads;
    for (const FenceMap& map : maps) {
      if (map.to_open != 0) reads.push_back(map_request(0, map.output));
    }
    TRY(exchange(reads));
    auto read = reads.begin();
    for (FenceMap& map : maps) {
      for (const int sl : levels_in(map.to_close)) map.lanes.at(sl) = kDropLane;
      if (map.to_open == 0) continue;
      const LaneMap usual = read->answered() ? lane_map_in(read->data) : map.lanes;
      ++read;
      for (const int sl : levels_in(map.to_open)) {
        map.lanes.at(sl) = usual.at(sl);
        if (usual.at(sl) == kDropLane) map.to_open &= ~level_bit(sl);
      }
    }
    std::erase_if(maps, [](const FenceMap& map) { return (map.to_open | map.to_close) == 0; });
    return {};
  }

  Result<FenceChange> write(const std::vector<FenceMap>& maps) {
    std::vector<Request> writes;
    for (const FenceMap& map : maps) {
      Request& one = writes.emplace_back(map_request(input_.number, map.output));
      one.set = true;
      one.data = attribute_of(map.lanes);
    }
    TRY(exchange(writes));
    FenceChange change{input_};
    for (std::size_t i = 0; i < maps.size(); ++i) {
      if (!writes[i].answered()) continue;
      // The answer to a write is what the switch holds now.
      if (lane_map_in(writes[i].data) != maps[i].lanes) {
        return fail(ErrorKind::unavailable, "{} did not take its SL2VL table for port {}",
                    input_.text(), maps[i].output);
      }
      change.opened |= maps[i].to_open;
      change.closed |= maps[i].to_close;
    }
    return change;
  }

 private:
  Request map_request(std::uint32_t input, std::uint32_t output) const {
    return {&route_, IB_ATTR_SLVL_TABLE, input << 8 | output};
  }
  static std::uint32_t output_of(const Request& request) { return request.modifier & 0xff; }

  static Failure silent(const Request& request) {
    return fail(ErrorKind::unavailable, "from its switch, {}; is the M_Key right?",
                request.trouble());
  }

  // A switch may refuse the map of an output that is down. Any other gap is a failure.
  Result<> exchange(std::span<Request> requests) {
    TRY(mads_.exchange(requests));
    for (const Request& request : requests) {
      if (request.answered()) continue;
      if (request.outcome == Request::Outcome::unanswered) return silent(request);
      Request info{&route_, IB_ATTR_PORT_INFO, output_of(request)};
      TRY(mads_.exchange({&info, 1}));
      if (!info.answered() || !FabricPort{.info = info.data}.is_down())
        return fail(ErrorKind::unavailable, "{} {}", input_.text(), request.trouble());
    }
    return {};
  }

  MadPort& mads_;
  Route route_;
  PortId input_;
  std::uint32_t outputs_ = 0;
};

}  // namespace

Result<std::optional<FenceChange>> set_fence(MadPort& mads, LevelMask enforced, LevelMask open) {
  enforced &= ~level_bit(0);
  const FabricPort own = TRY(discover_own_port(mads));
  Leaf leaf(mads, own.id.number);
  if (own.is_down() || !TRY(leaf.identify())) return std::nullopt;
  std::vector<FenceMap> maps = TRY(leaf.wrong_maps(enforced & open, enforced & ~open));
  TRY(leaf.choose_lanes(maps));
  const FenceChange change = TRY(leaf.write(maps));
  return (change.opened | change.closed) == 0 ? std::nullopt : std::optional(change);
}

LaneMap FenceReader::without_fence(const PortId& input, LaneMap map, const LaneMap& usual) {
  const auto adapter = levels_.empty() ? adapters_.end() : adapters_.find(input);
  if (adapter == adapters_.end()) return map;
  for (const int sl : levels_) {
    if (map.at(sl) == kDropLane) {
      map.at(sl) = usual.at(sl);
    } else {
      open_.at(sl).insert(adapter->second);
    }
  }
  return map;
}

std::vector<OpenLevel> FenceReader::open_levels() const {
  std::vector<OpenLevel> open;
  open.reserve(levels_.size());
  for (const int sl : levels_) open.push_back({sl, {open_.at(sl).begin(), open_.at(sl).end()}});
  return open;
}

}  // namespace davit::ib
