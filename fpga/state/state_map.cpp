#include "fpga/state/state_map.h"

#include <bit>

#include "common/json.h"
#include "common/model/names.h"
#include "common/sha256.h"
#include "common/text.h"

namespace davit::fpga {
namespace {

constexpr int kStateMapVersion = 1;

// Eight hex digits a word, without the zero words at the end.
std::string mask_text(Words mask) {
  while (!mask.empty() && mask.back() == 0) mask.pop_back();
  return to_hex(big_endian(mask));
}

Result<Words> mask_from(const std::string& text, std::size_t words) {
  Words mask(words);
  if (text.size() % 8 != 0 || text.size() > 8 * words) return fail("a mask has the wrong length");
  for (std::size_t i = 0; i < text.size() / 8; ++i) {
    const auto word = parse_integer<std::uint32_t>(std::string_view(text).substr(8 * i, 8), 16);
    if (!word) return fail("a mask is not hexadecimal");
    mask[i] = *word;
  }
  return mask;
}

Json place_json(const FramePlace& place) {
  return {
      {"slr_number", place.slr_number}, {"slr_name", place.slr_name}, {"address", place.address}};
}

FramePlace place_from(const Json& json) {
  return {json.at("slr_number"), json.at("slr_name"), json.at("address")};
}

Json bit_json(const BitPlace& place) {
  Json json = place_json(place.frame);
  json["bit"] = place.bit;
  return json;
}

Json map_json(const StateMap& map) {
  Json json{{"version", kStateMapVersion}, {"bitstream", map.bitstream}, {"part", map.part},
            {"hold", bit_json(map.hold)},  {"probe", Json::array()},     {"frames", Json::array()},
            {"windows", Json::array()}};
  for (const BitPlace& bit : map.probe) json["probe"].push_back(bit_json(bit));
  for (const MappedFrame& frame : map.frames) {
    Json& entry = json["frames"].emplace_back(place_json(frame.place));
    entry["state"] = mask_text(frame.state);
    entry["flip_flops"] = mask_text(frame.flip_flops);
  }
  for (const Extent& window : map.windows) {
    json["windows"].push_back({{"address", window.offset}, {"size", window.size}});
  }
  return json;
}

Result<> check_masks(Family family, const MappedFrame& frame) {
  for (std::size_t word = 0; word < frame.state.size(); ++word) {
    if ((frame.flip_flops[word] & ~frame.state[word]) != 0) return fail("a mask exceeds the state");
    if (!is_check_bit(family, 32 * word)) continue;
    for (std::size_t bit = 32 * word; is_check_bit(family, bit); ++bit) {
      if (bit_of(frame.state, bit)) return fail("a frame's check bits are marked as state");
    }
  }
  return {};
}

Result<BitPlace> gate_bit_from(const Json& json, const std::vector<MappedFrame>& frames) {
  const BitPlace place{place_from(json), json.at("bit")};
  const auto frame = std::ranges::find(frames, place.frame, &MappedFrame::place);
  if (frame != frames.end() && place.bit / 32 < frame->state.size() &&
      bit_of(frame->flip_flops, place.bit)) {
    return place;
  }
  return fail("a bit of the clock gate is not among the flip-flops");
}

Result<StateMap> map_from(const Json& json) try {
  if (json.at("version") != kStateMapVersion) return fail("a later release of Davit made it");
  StateMap map{.bitstream = json.at("bitstream"),
               .part = printable(json.at("part").get<std::string>())};
  TRY(check_digest(map.bitstream));
  if (!family_of(map.part)) return fail("{} is no 7-series or UltraScale part", map.part);
  const Family family = map.family();
  for (const Json& entry : json.at("frames")) {
    MappedFrame frame{place_from(entry), TRY(mask_from(entry.at("state"), words_per_frame(family))),
                      TRY(mask_from(entry.at("flip_flops"), words_per_frame(family)))};
    TRY(check_masks(family, frame));
    if (!map.frames.empty() && map.frames.back().place >= frame.place) {
      return fail("its frames are out of order");
    }
    map.frames.push_back(std::move(frame));
  }
  for (const Json& entry : json.at("windows")) {
    const Extent window{entry.at("address"), entry.at("size")};
    if (window.end() <= window.offset ||
        (!map.windows.empty() && map.windows.back().end() > window.offset)) {
      return fail("its windows are empty, overlap or are out of order");
    }
    map.windows.push_back(window);
  }
  map.hold = TRY(gate_bit_from(json.at("hold"), map.frames));
  for (const Json& bit : json.at("probe")) map.probe.push_back(TRY(gate_bit_from(bit, map.frames)));
  if (map.probe.size() != kProbeBits) return fail("its probe does not have {} bits", kProbeBits);
  return map;
} catch (const Json::exception& error) {
  return fail("{}", error.what());
}

}  // namespace

std::uint64_t StateMap::bit_count() const {
  std::uint64_t count = 0;
  for (const MappedFrame& frame : frames) {
    for (const std::uint32_t word : frame.state) count += std::popcount(word);
  }
  return count;
}

std::uint64_t StateMap::window_bytes() const {
  std::uint64_t bytes = 0;
  for (const Extent& window : windows) bytes += window.size;
  return bytes;
}

std::string StateMap::digest() const {
  Sha256 hash;
  hash.add(state_map_text(*this));
  return hash.finish();
}

std::string state_map_text(const StateMap& map) { return to_text(map_json(map)); }

Result<StateMap> parse_state_map(std::string_view text) {
  auto map = parse_json_object(text).and_then(map_from);
  if (map) return map;
  return fail(ErrorKind::invalid, "unusable state map: {}; make it again with: davit fw state-map",
              map.error().message);
}

}  // namespace davit::fpga
