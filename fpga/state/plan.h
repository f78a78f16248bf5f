#pragma once

#include "fpga/state/patch.h"
#include "fpga/state/state_map.h"

namespace davit::fpga {

// The values of a map's bits, one after the other and packed, as the design sees them.
using StateBits = std::string;

// An image, the map in it and a board's profile, found to belong together. Each bit and address
// that a capture or a restore touches comes from here, and none from a snapshot.
class StatePlan {
 public:
  static Result<StatePlan> make(const Path& image, Profile profile);

  const Path& image() const { return image_; }
  const Bitstream& bitstream() const { return bitstream_; }
  const StateMap& map() const { return map_; }
  const Profile& profile() const { return profile_; }
  // Sorted, which the map's frames need not be once their SLRs are known.
  const std::vector<FrameId>& frames() const { return frames_; }

  StateBits blank() const;
  // Copies the state out of `content`, which is that of frames()[index].
  void extract(std::size_t index, const Words& content, StateBits& bits) const;
  std::vector<FramePatch> patches(const StateBits& bits) const;

  bool hold(const StateBits& bits) const;
  void set_hold(StateBits& bits) const;
  std::uint16_t probe(const StateBits& bits) const;

 private:
  StatePlan(Path image, Bitstream bitstream, StateMap map, Profile profile)
      : image_(std::move(image)),
        bitstream_(std::move(bitstream)),
        map_(std::move(map)),
        profile_(std::move(profile)) {}
  Result<> check_fit() const;
  Result<> order_frames();
  std::uint64_t number_of(const BitPlace& place) const;

  Path image_;
  Bitstream bitstream_;
  StateMap map_;
  Profile profile_;
  std::vector<FrameId> frames_;
  std::vector<std::size_t> map_index_;     // For each of frames_.
  std::vector<std::uint64_t> first_bits_;  // For each of the map's frames.
};

}  // namespace davit::fpga
