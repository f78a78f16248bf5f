#include "fpga/state/plan.h"

#include <bit>
#include <map>

namespace davit::fpga {
namespace {

bool state_bit(const StateBits& bits, std::uint64_t number) {
  return (bits[number / 8] >> number % 8 & 1) != 0;
}

void set_state_bit(StateBits& bits, std::uint64_t number) {
  bits[number / 8] = static_cast<char>(bits[number / 8] | 1 << number % 8);
}

// Calls `visit(word, bit)` for each bit in `mask`, with `bit` as a mask too.
template <class Visit>
void for_each_bit(const Words& mask, Visit visit) {
  for (std::size_t word = 0; word < mask.size(); ++word) {
    for (std::uint32_t left = mask[word]; left != 0; left &= left - 1) visit(word, left & -left);
  }
}

void invert(Words& frame, const Words& mask) {
  for (std::size_t word = 0; word < frame.size(); ++word) frame[word] ^= mask[word];
}

}  // namespace

Result<StatePlan> StatePlan::make(const Path& image, Profile profile) {
  constexpr std::uint64_t kLargestMap = 256 << 20;
  Bitstream bitstream = TRY(open_bitstream(image));
  const std::optional<Extent> place = TRY(find_state_map(bitstream.file));
  if (!place || place->size > kLargestMap) {
    return fail(ErrorKind::invalid, "the image has no state map; see: davit fw state-map");
  }
  StateMap map = TRY(parse_state_map(TRY(bitstream.file.read(*place))));
  StatePlan plan(image, std::move(bitstream), std::move(map), std::move(profile));
  TRY(plan.check_fit());
  TRY(plan.order_frames());
  // Now, since a checkpoint that cannot be restored is worse than none.
  TRY(check_patchable(plan.bitstream_, plan.profile_, plan.frames_));
  return plan;
}

Result<> StatePlan::check_fit() const {
  const BitFile& bit = bitstream_.bit;
  if (TRY(bitstream_.file.digest(bit.data)) != map_.bitstream || map_.part != bit.part) {
    return fail(ErrorKind::invalid, "the state map was made for another image");
  }
  if (map_.family() != profile_.family || !same_device(bit.idcodes[0], profile_.slrs[0].idcode)) {
    return fail(ErrorKind::invalid, "the image is for a {}, which is not the part of a {}",
                bit.part, profile_.board);
  }
  if (profile_.partial_only && !bit.partial) {
    return fail(ErrorKind::invalid,
                "the bitstream is a full one, and loading it would drop a {} from the PCIe bus",
                profile_.board);
  }
  for (const Extent& window : map_.windows) {
    const auto holds = [&](const MemoryBank& bank) {
      return window.offset >= bank.address && window.end() <= bank.address + bank.size;
    };
    if (std::ranges::any_of(bitstream_.banks, holds)) continue;
    return fail(ErrorKind::invalid, "the window at {:#x} is outside the image's memory",
                window.offset);
  }
  return {};
}

Result<> StatePlan::order_frames() {
  std::map<FrameId, std::size_t> sorted;
  std::uint64_t bits = 0;
  for (const MappedFrame& frame : map_.frames) {
    const auto named = std::ranges::find(profile_.slrs, frame.place.slr_name, &Slr::name);
    const auto slr = profile_.slr_by_name ? named - profile_.slrs.begin() : frame.place.slr_number;
    if (slr < 0 || slr >= std::ssize(profile_.slrs) ||
        !sorted.try_emplace({static_cast<int>(slr), frame.place.address}, first_bits_.size())
             .second) {
      return fail(ErrorKind::invalid, "the state map's SLRs are not those of a {}", profile_.board);
    }
    if (!profile_.block_ram && is_block_ram_frame(profile_.family, frame.place.address)) {
      return fail(ErrorKind::invalid,
                  "the design keeps state in block RAM, which the profile of a {} rules out",
                  profile_.board);
    }
    first_bits_.push_back(bits);
    for (const std::uint32_t word : frame.state) bits += std::popcount(word);
  }
  for (const auto& [frame, index] : sorted) {
    frames_.push_back(frame);
    map_index_.push_back(index);
  }
  return {};
}

StateBits StatePlan::blank() const {
  StateBits bits;
  bits.resize((map_.bit_count() + 7) / 8);
  return bits;
}

void StatePlan::extract(std::size_t index, const Words& content, StateBits& bits) const {
  const MappedFrame& frame = map_.frames[map_index_[index]];
  Words values = content;
  if (profile_.invert_flip_flops) invert(values, frame.flip_flops);
  std::uint64_t number = first_bits_[map_index_[index]];
  for_each_bit(frame.state, [&](std::size_t word, std::uint32_t bit) {
    if ((values[word] & bit) != 0) set_state_bit(bits, number);
    ++number;
  });
}

std::vector<FramePatch> StatePlan::patches(const StateBits& bits) const {
  std::vector<FramePatch> patches;
  for (std::size_t index = 0; index < frames_.size(); ++index) {
    const MappedFrame& frame = map_.frames[map_index_[index]];
    Words values(frame.state.size());
    std::uint64_t number = first_bits_[map_index_[index]];
    for_each_bit(frame.state, [&](std::size_t word, std::uint32_t bit) {
      if (state_bit(bits, number++)) values[word] |= bit;
    });
    if (profile_.invert_flip_flops) invert(values, frame.flip_flops);
    patches.push_back({frames_[index], frame.state, std::move(values)});
    if (is_block_ram_frame(profile_.family, frame.place.address)) continue;
    invert(patches.back().lut_ram = frame.state, frame.flip_flops);
  }
  return patches;
}

std::uint64_t StatePlan::number_of(const BitPlace& place) const {
  const auto frame = std::ranges::lower_bound(map_.frames, place.frame, {}, &MappedFrame::place);
  std::uint64_t number = first_bits_.at(frame - map_.frames.begin());
  for (std::size_t bit = 0; bit < place.bit; ++bit) number += bit_of(frame->state, bit) ? 1 : 0;
  return number;
}

bool StatePlan::hold(const StateBits& bits) const { return state_bit(bits, number_of(map_.hold)); }

void StatePlan::set_hold(StateBits& bits) const { set_state_bit(bits, number_of(map_.hold)); }

std::uint16_t StatePlan::probe(const StateBits& bits) const {
  unsigned value = 0;
  for (std::size_t i = 0; i < kProbeBits; ++i) {
    if (state_bit(bits, number_of(map_.probe.at(i)))) value |= 1U << i;
  }
  return static_cast<std::uint16_t>(value);
}

}  // namespace davit::fpga
