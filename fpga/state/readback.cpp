#include "fpga/state/readback.h"

namespace davit::fpga {
namespace {

constexpr std::uint32_t kShowLutRam = 1 << 8;    // In CTL0. Without it, LUT RAM reads as constant.
constexpr std::uint32_t kCaptureMode = 1 << 23;  // In CTL1.

// Each read costs a pad frame, so neighbours are read together, though only as many as leave time
// to keep the clock stopped over a slow cable.
std::size_t run_length(const Profile& profile, std::span<const FrameId> frames) {
  constexpr std::size_t kLongestRun = 256;
  const SlrGeometry& geometry = profile.slrs.at(frames[0].slr).geometry;
  const std::uint32_t first = geometry.position_of(frames[0].address).value();
  std::uint32_t count = 1;
  while (count < std::min(frames.size(), kLongestRun) && frames[count].slr == frames[0].slr &&
         geometry.address_at(first + count) == frames[count].address) {
    ++count;
  }
  return count;
}

Result<> begin_capture(ConfigPort& port, const Profile& profile, int slr) {
  PacketWriter packets;
  packets.sync().write(Register::mask, kShowLutRam).write(Register::ctl0, kShowLutRam);
  if (profile.capture_by_ctl1) {
    packets.write(Register::mask, kCaptureMode).write(Register::ctl1, kCaptureMode);
  } else {
    packets.command(Opcode::gcapture);
  }
  return port.send(slr, packets.idle(6));
}

Result<> end_capture(ConfigPort& port, const Profile& profile, int slr, std::uint32_t ctl0) {
  PacketWriter packets;
  packets.write(Register::mask, kShowLutRam).write(Register::ctl0, ctl0 & kShowLutRam);
  if (profile.capture_by_ctl1) packets.write(Register::mask, kCaptureMode).write(Register::ctl1, 0);
  return port.send(slr, packets.command(Opcode::desync).idle(1));
}

// Returns the frames of one run, without what comes before them.
Result<Words> read_run(ConfigPort& port, const Profile& profile, FrameId first, std::size_t count) {
  const std::size_t words = words_per_frame(profile.family);
  const std::size_t pad = profile.read_pad_words + words;
  PacketWriter packets;
  packets.write(Register::far, first.address).command(Opcode::rcfg);
  packets.read(Register::fdro, static_cast<std::uint32_t>(pad + (count * words))).idle(32);
  TRY(port.send(first.slr, packets));
  Words run = TRY(port.receive(first.slr, pad + (count * words)));
  run.erase(run.begin(), run.begin() + static_cast<std::ptrdiff_t>(pad));
  return run;
}

}  // namespace

Result<> read_frames(ConfigPort& port, const Profile& profile, const std::vector<FrameId>& frames,
                     const std::function<Result<>(std::size_t, const Words&)>& take) {
  const std::size_t words = words_per_frame(profile.family);
  std::size_t next = 0;
  const auto read_slr = [&](int slr) -> Result<> {
    TRY(begin_capture(port, profile, slr));
    while (next < frames.size() && frames[next].slr == slr) {
      const std::size_t count = run_length(profile, std::span(frames).subspan(next));
      const Words run = TRY(read_run(port, profile, frames[next], count));
      for (const std::uint32_t* at = run.data(); at != run.data() + run.size(); at += words) {
        TRY(take(next++, Words(at, at + words)));
      }
    }
    return {};
  };
  while (next < frames.size()) {
    const int slr = frames[next].slr;
    const std::uint32_t ctl0 = TRY(read_register(port, slr, Register::ctl0));
    const Result<> read = read_slr(slr);
    const Result<> ended = end_capture(port, profile, slr, ctl0);
    TRY(read);
    TRY(ended);
  }
  return {};
}

}  // namespace davit::fpga
