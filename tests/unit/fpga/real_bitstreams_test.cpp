// Vendors' bitstreams go through openFPGALoader into the simulator, and the product reads them
// back.

#include <bit>

#include "fpga/state/readback.h"
#include "tests/unit/fpga/support.h"

namespace davit::test {
namespace {

using fpga::FrameId;
using fpga::Words;

class RealBitstream : public testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT_OUTSIDE_DATA(); }

  void use(const sim::Silicon& silicon, const Path& geometry = {}) {
    board = Board::make(silicon);
    profile = must(fpga::read_profile(write_profile(scratch, silicon, "", geometry)));
    for (int slr = 0; slr < std::ssize(profile.slrs); ++slr) {
      const fpga::SlrGeometry& frames = profile.slrs[slr].geometry;
      for (std::uint32_t position = 0; position < frames.positions(); ++position) {
        if (const auto address = frames.address_at(position)) all.push_back({slr, *address});
      }
    }
  }

  // On a second cable, whose TAP claims to be a part that the tool knows.
  void load_with_tool(const Path& file) const {
    const auto cable = must(sim::XvcServer::start(*board->fabric, {0x0362c093, true}));
    shell(fmt::format("openFPGALoader -c xvc-client --ip 127.0.0.1 --port {} --file-type bit {}",
                      split(cable->address(), ":")[1], file.native()));
    must(fpga::check_started(*must(board->open_port(soon()))));
  }

  Words held(const FrameId& frame) const {
    const auto words = board->fabric->die(frame.slr).frame(frame.address);
    return {words.begin(), words.end()};
  }

  // From nothing but the frame's other bits.
  bool has_right_check_bits(const Words& frame) const {
    Words rebuilt(frame.size());
    for (std::size_t word = 0; word < frame.size(); ++word) {
      for (std::uint32_t left = frame[word]; left != 0; left &= left - 1) {
        const std::size_t bit = (32 * word) + std::countr_zero(left);
        if (!fpga::is_check_bit(profile.family, bit)) fpga::flip_bit(profile.family, rebuilt, bit);
      }
    }
    return rebuilt == frame;
  }

  // On UltraScale+, the LUTs are the first 12 of a column of 16 frames.
  bool may_hold_lut_ram(const FrameId& frame) const {
    const auto has_minor = [&](std::uint32_t minor) {
      return profile.slrs[frame.slr].geometry.position_of((frame.address & ~0xFFU) | minor);
    };
    return profile.family == fpga::Family::ultrascale_plus && frame.address % 256 < 12 &&
           has_minor(15) && !has_minor(16);
  }

  // Returns the frames that are not blank.
  std::map<FrameId, Words> read_back() const {
    const Words blank(fpga::words_per_frame(profile.family));
    std::map<FrameId, Words> used;
    std::size_t equal = 0;
    must(fpga::read_frames(*must(board->open_port(soon())), profile, all,
                           [&](std::size_t index, const Words& frame) {
                             equal += frame == held(all[index]) ? 1 : 0;
                             if (frame != blank) used[all[index]] = frame;
                             return Result<>();
                           }));
    EXPECT_EQ(equal, all.size());
    return used;
  }

  std::map<FrameId, Words> after_patching(const Path& file,
                                          const std::vector<fpga::FramePatch>& patches) const {
    const Path patched = scratch / "patched.bit";
    must(fpga::patch_bitstream(must(fpga::open_bitstream(file)), profile, patches, patched));
    must(fpga::open_bitstream(patched));
    load_with_tool(patched);
    return read_back();
  }

  // Inverts one bit in each of `frames`.
  void check_round_trip(const Path& file, const std::vector<FrameId>& frames) const {
    constexpr std::size_t kBit = 777;
    load_with_tool(file);
    std::map<FrameId, Words> expected = read_back();
    ASSERT_GT(expected.size(), 50);
    for (const auto& [frame, words] : expected) {
      EXPECT_TRUE(may_hold_lut_ram(frame) || has_right_check_bits(words)) << frame.address;
    }

    std::vector<fpga::FramePatch> patches;
    for (const FrameId& frame : frames) {
      patches.push_back({frame, Words(held(frame).size()), held(frame)});
      patches.back().mask[kBit / 32] = 1 << kBit % 32;
    }
    const Path unchanged = scratch / "unchanged.bit";
    must(fpga::patch_bitstream(must(fpga::open_bitstream(file)), profile, patches, unchanged));
    EXPECT_TRUE(must(read_file(unchanged)) == must(read_file(file)));

    for (fpga::FramePatch& patch : patches) {
      fpga::flip_bit(profile.family, expected[patch.frame] = patch.bits, kBit);
      // All but the masked bit must be ignored.
      for (std::uint32_t& word : patch.bits) word = ~word;
    }
    EXPECT_TRUE(after_patching(file, patches) == expected);
  }

  Scratch scratch;
  Path data = outside_data() / "fpga";
  std::unique_ptr<Board> board;
  fpga::Profile profile;
  std::vector<FrameId> all;
};

TEST_F(RealBitstream, Plain7Series) {
  use(artix_silicon(0x0362c093));
  const Path file = data / "configuration_test.bit";
  check_round_trip(file, {{0, 0x00400A1F}});
  const std::string before = must(read_file(file));
  const std::string after = must(read_file(scratch / "patched.bit"));
  ASSERT_EQ(before.size(), after.size());
  std::set<std::size_t> changed_words;
  for (std::size_t at = 0; at < before.size(); ++at) {
    if (before[at] != after[at]) changed_words.insert((before.size() - 1 - at) / 4);
  }
  EXPECT_EQ(changed_words.size(), 3) << "the bit's word, the frame's check word, and one CRC";

  // The file's one long write is every frame in order, which owes nothing to the simulator.
  const fpga::SlrGeometry& geometry = profile.slrs[0].geometry;
  const std::size_t start = after.find("\x50\x08\x5a\x5c") + 4;
  ASSERT_EQ(geometry.positions() * 101, 0x85a5c);
  for (const auto& [frame, words] : read_back()) {
    const std::size_t at = start + (404 * std::size_t{geometry.position_of(frame.address).value()});
    ASSERT_EQ(words, fpga::words_of(after.substr(at, 404)));
  }
}

TEST_F(RealBitstream, Compressed7Series) {
  use(artix_silicon(0x0362d093));
  check_round_trip(debian_bitstream(scratch, "xc7a35tcpg236"), {{0, 0}, {0, 0x00C0017F}});
}

TEST_F(RealBitstream, CompressedUltraScalePlus) {
  const Path geometry = data / "geometry-xck26.json";
  use(ultrascale_plus_silicon(geometry), geometry);
  // A shared frame, and one in the middle of a run.
  check_round_trip(data / "kr260-gps-1588-ptp.bit", {{0, 0x204}, {0, 0x40105}});
}

TEST_F(RealBitstream, PartialUltraScalePlus) {
  const Path geometry = data / "geometry-xck26.json";
  use(ultrascale_plus_silicon(geometry), geometry);
  const Path file = data / "k26-fir-slot1-partial.bit";
  check_round_trip(file, {{0, 0x8360C}, {0, 0x10C0110}});
  const auto refusal = [&](std::uint32_t address) {
    return error_of(
        fpga::check_patchable(must(fpga::open_bitstream(file)), profile, {{0, address}}));
  };
  EXPECT_THAT(refusal(0x20C), HasSubstr("does not write it"));
  EXPECT_THAT(refusal(0x8250D), HasSubstr("after start-up"));
  EXPECT_THAT(refusal(0x2FF), HasSubstr("has no frame"));
}

TEST_F(RealBitstream, ABitOfLutRamLeavesTheCheckBitsAlone) {
  const Path geometry = data / "geometry-xck26.json";
  use(ultrascale_plus_silicon(geometry), geometry);
  Words one(93);
  one[3] = 0x10;
  const auto frames =
      after_patching(data / "kr260-gps-1588-ptp.bit", {{{0, 0x301}, one, one, one}});
  EXPECT_EQ(frames.at({0, 0x301}), one);
}

TEST_F(RealBitstream, ThreeSlrs) {
  // A U200 is a VU9P with another IDCODE.
  std::string text = must(read_file(data / "geometry-xcu200.json"));
  const Path geometry =
      scratch.write("vu9p.json", text.replace(text.find("04b37093"), 8, "04b31093"));
  use(ultrascale_plus_silicon(geometry), geometry);
  check_round_trip(debian_bitstream(scratch, "xcvu9p-flga2104"),
                   {{0, 0x30C}, {1, 0x670C}, {2, 0x1000105}});
}

}  // namespace
}  // namespace davit::test
