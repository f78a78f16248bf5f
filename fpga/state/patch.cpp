#include "fpga/state/patch.h"

#include <fcntl.h>
#include <unistd.h>

#include <bit>
#include <map>

namespace davit::fpga {
namespace {

struct FrameSource {
  std::uint64_t data_at = 0;  // Zero until a write is seen.
  std::uint64_t written_at = 0;
  bool shared = false;
};

// Follows one SLR's writes. The device holds each frame back until the next pushes it out, or
// until a multiple-frame write copies it.
struct SlrSurvey {
  std::map<std::uint32_t, FrameSource> wanted;  // By position.
  std::optional<std::uint32_t> position;
  std::uint64_t held_at = 0;
  bool writing = false;  // A new address then starts afresh.
  bool in_frames = false;
  std::uint64_t after_frames = 0;
  // The header of the command that sets the flip-flops, and the end of the frames before it.
  std::uint64_t start_at = 0;
  std::uint64_t append_at = 0;
  bool has_grestore = false;

  void store(const Packet& packet) {
    const auto found = held_at != 0 && position ? wanted.find(*position) : wanted.end();
    if (found == wanted.end()) return;
    found->second = {held_at, packet.payload.offset, packet.target == Register::mfwr};
  }

  void follow(const Packet& packet, const SlrGeometry& geometry, std::uint64_t frame_size) {
    const std::uint64_t header_at = packet.payload.offset - 4;
    const bool frames = packet.target == Register::fdri || packet.target == Register::mfwr;
    if (std::exchange(in_frames, frames) && !frames) after_frames = header_at;
    if (packet.target == Register::cmd) writing = packet.is(Opcode::wcfg);
    if (packet.target == Register::far) position = geometry.position_of(packet.value);
    if (writing && (packet.target == Register::cmd || packet.target == Register::far)) held_at = 0;
    if (packet.target == Register::mfwr) store(packet);
    if (packet.is(Opcode::grestore) || (packet.is(Opcode::start) && start_at == 0)) {
      has_grestore = packet.is(Opcode::grestore);
      start_at = header_at;
      append_at = after_frames;
    }
    if (packet.target != Register::fdri) return;
    for (auto at = packet.payload.offset; at + frame_size <= packet.payload.end();
         at += frame_size) {
      store(packet);
      if (held_at != 0 && position) ++*position;
      held_at = at;
    }
  }
};

struct FrameScan {
  std::vector<SlrSurvey> slrs;
  std::vector<Extent> nested;  // The streams of further SLRs.
  std::vector<FrameSource> sources;
};

Result<FrameSource> source_of(const SlrSurvey& slr, std::uint32_t position,
                              const Profile& profile) {
  const FrameSource source = slr.wanted.at(position);
  if (source.data_at == 0) return fail("the bitstream does not write it");
  if (source.written_at > slr.start_at) return fail("the bitstream writes it after start-up");
  if (!slr.has_grestore && !profile.add_grestore) {
    return fail("the bitstream has no GRESTORE to set its flip-flops; see add_grestore");
  }
  return source;
}

Result<FrameScan> survey_frames(const Bitstream& source, const Profile& profile,
                                const std::vector<FrameId>& frames) {
  FrameScan survey{std::vector<SlrSurvey>(profile.slrs.size())};
  std::vector<std::uint32_t> positions;
  for (const FrameId& frame : frames) {
    const auto position = profile.slrs.at(frame.slr).geometry.position_of(frame.address);
    if (!position) {
      return fail(ErrorKind::invalid, "SLR {} of a {} has no frame {:#010x}", frame.slr,
                  profile.board, frame.address);
    }
    positions.push_back(*position);
    survey.slrs[frame.slr].wanted[*position] = {};
  }
  const std::uint64_t frame_size = 4 * words_per_frame(profile.family);
  TRY(walk_packets(source.file, source.bit.data, [&](const Packet& packet) -> Result<> {
    if (static_cast<std::size_t>(packet.slr) >= survey.slrs.size()) {
      return fail(ErrorKind::invalid, "the bitstream has more SLRs than a {}", profile.board);
    }
    if (packet.target == Register::next_slr) survey.nested.push_back(packet.payload);
    survey.slrs[packet.slr].follow(packet, profile.slrs[packet.slr].geometry, frame_size);
    return {};
  }));
  for (std::size_t i = 0; i < frames.size(); ++i) {
    const auto found = source_of(survey.slrs[frames[i].slr], positions[i], profile);
    if (!found) {
      return fail(ErrorKind::invalid, "frame {:#010x} of SLR {} cannot be restored: {}",
                  frames[i].address, frames[i].slr, found.error().message);
    }
    survey.sources.push_back(*found);
  }
  return survey;
}

struct Edit {
  std::string insert;
  std::string overwrite;
};
using Edits = std::map<std::uint64_t, Edit>;

// Returns whether the frame changed.
bool apply_patch(Family family, const FramePatch& patch, Words& frame) {
  const Words before = frame;
  for (std::size_t word = 0; word < frame.size(); ++word) {
    std::uint32_t wrong = (before[word] ^ patch.bits.at(word)) & patch.mask.at(word);
    const std::uint32_t unchecked = patch.lut_ram.empty() ? 0 : wrong & patch.lut_ram.at(word);
    frame[word] ^= unchecked;
    for (wrong ^= unchecked; wrong != 0; wrong &= wrong - 1) {
      flip_bit(family, frame, (32 * word) + std::countr_zero(wrong));
    }
  }
  return frame != before;
}

Result<Edits> frame_edits(const Bitstream& source, const Profile& profile, const FrameScan& survey,
                          const std::vector<FramePatch>& patches, Append append) {
  const std::size_t words = words_per_frame(profile.family);
  Edits edits;
  for (std::size_t i = 0; i < patches.size(); ++i) {
    const FrameSource& from = survey.sources[i];
    Words frame = words_of(TRY(source.file.read({from.data_at, 4 * words})));
    if (!apply_patch(profile.family, patches[i], frame)) continue;
    if (!from.shared && append == Append::if_shared) {
      edits[from.data_at].overwrite = big_endian(frame);
      continue;
    }
    frame.resize(words * (1 + profile.flush_frames));
    PacketWriter packets;
    packets.command(Opcode::null).write(Register::far, patches[i].frame.address);
    packets.command(Opcode::wcfg).write(Register::fdri, frame).idle(2);
    edits[survey.slrs[patches[i].frame.slr].append_at].insert += packets.bytes();
  }
  for (const SlrSurvey& slr : survey.slrs) {
    if (slr.has_grestore || slr.wanted.empty()) continue;
    edits[slr.start_at].insert += PacketWriter().command(Opcode::grestore).bytes();
  }
  return edits;
}

std::uint32_t growth_of(const Edits& edits, Extent extent) {
  std::size_t bytes = 0;
  for (auto it = edits.lower_bound(extent.offset); it != edits.lower_bound(extent.end()); ++it) {
    bytes += it->second.insert.size();
  }
  return static_cast<std::uint32_t>(bytes);
}

Result<> mend_lengths(const Bitstream& source, const FrameScan& survey, Edits& edits) {
  for (const Extent& stream : survey.nested) {
    const std::uint32_t header = words_of(TRY(source.file.read({stream.offset - 4, 4}))).at(0);
    const std::uint32_t longer = header + (growth_of(edits, stream) / 4);
    if ((header ^ longer) >> (header >> 29 == 1 ? 11 : 27) != 0) {
      return fail(ErrorKind::invalid, "the stream of an SLR has no room to grow");
    }
    edits[stream.offset - 4].overwrite = big_endian({longer});
  }
  const Extent data = source.bit.data;
  edits[data.offset - 4].overwrite =
      big_endian({static_cast<std::uint32_t>(data.size) + growth_of(edits, data)});
  return {};
}

Result<> copy_with_edits(const ImageFile& file, Extent extent, const Edits& edits, const Fd& out) {
  const auto put = [&](std::string_view bytes) { return write_all(out, bytes); };
  std::uint64_t at = extent.offset;
  for (const auto& [offset, edit] : edits) {
    TRY(file.stream({at, offset - at}, put));
    TRY(put(edit.insert + edit.overwrite));
    at = offset + edit.overwrite.size();
  }
  return file.stream({at, extent.end() - at}, put);
}

// An SLR's CRC covers those nested in it, so each pass can leave one level more to mend.
Result<> mend_crcs(const Path& target, const Fd& out, Extent data) {
  const ImageFile file = TRY(ImageFile::open(target));
  for (int pass = 0; pass <= kMostSlrs; ++pass) {
    bool mended = false;
    TRY(walk_packets(file, data, [&](const Packet& packet) -> Result<> {
      if (packet.target != Register::crc || packet.value == packet.crc) return {};
      mended = true;
      const std::string crc = big_endian({packet.crc});
      if (::pwrite(out.get(), crc.data(), 4, static_cast<off_t>(packet.payload.offset)) == 4)
        return {};
      return fail_errno("cannot write {}", target.native());
    }));
    if (!mended) return {};
  }
  return fail("the CRCs of the patched bitstream do not settle");
}

}  // namespace

Result<> check_patchable(const Bitstream& source, const Profile& profile,
                         const std::vector<FrameId>& frames) {
  TRY(survey_frames(source, profile, frames));
  return {};
}

Result<> patch_bitstream(const Bitstream& source, const Profile& profile,
                         const std::vector<FramePatch>& patches, const Path& target,
                         Append append) {
  std::vector<FrameId> frames;
  frames.reserve(patches.size());
  for (const FramePatch& patch : patches) frames.push_back(patch.frame);
  const FrameScan survey = TRY(survey_frames(source, profile, frames));
  Edits edits = TRY(frame_edits(source, profile, survey, patches, append));
  TRY(mend_lengths(source, survey, edits));
  const std::uint64_t growth = growth_of(edits, source.bit.data);

  const Fd out = TRY(open_file(target, O_WRONLY | O_CREAT | O_TRUNC, 0600));
  const std::uint64_t start = TRY(copy_container(source, source.place.size + growth, out));
  TRY(about(target.native(), copy_with_edits(source.file, source.place, edits, out)));
  return mend_crcs(
      target, out,
      {start + source.bit.data.offset - source.place.offset, source.bit.data.size + growth});
}

}  // namespace davit::fpga
