#include "fpga/state/card_state.h"

#include "fpga/state/on_chip.h"
#include "fpga/state/snapshot.h"

namespace davit::fpga {
namespace {

// Calls `move(address, size)` for each piece of each window, and keeps the clock stopped meanwhile.
Result<> for_each_piece(const StateJob& job, ClockGate& gate,
                        const std::function<Result<>(std::uint64_t, std::size_t)>& move) {
  constexpr std::uint64_t kPiece = 4 << 20;
  for (const Extent& window : job.plan.map().windows) {
    for (std::uint64_t done = 0; done < window.size; done += kPiece) {
      TRY(gate.keep_stopped());
      TRY(move(window.offset + done, std::min(kPiece, window.size - done)));
    }
  }
  return {};
}

Result<Duration> capture_once(const StateJob& job, ConfigPort& port, SnapshotWriter& writer) {
  ClockGate gate(port);
  // Early enough that the port is still there to say why.
  TRY(gate.stop(now() + (time_left(job.deadline) / 2)));
  const Instant stopped = now();
  TRY(writer.add(TRY(read_state_bits(job.plan, port, gate))));
  std::string piece;
  TRY(for_each_piece(job, gate, [&](std::uint64_t address, std::size_t size) -> Result<> {
    piece.resize(size);
    TRY(job.card.read_memory(address, piece));
    return writer.add(piece);
  }));
  TRY(gate.resume());
  return std::chrono::ceil<Duration>(now() - stopped);
}

}  // namespace

Result<Duration> capture_state(const StateJob& job, const Fd& out) {
  constexpr Duration kResumePatience = 3s;
  TRY(job.approval.check(job.plan.profile()));
  SnapshotWriter writer = TRY(SnapshotWriter::start(job.plan, out));
  auto port = TRY(open_checked_port(job));
  Result<Duration> stood = capture_once(job, *port, writer);
  port.reset();
  if (stood) {
    TRY(writer.finish());
  } else if (const auto fresh = job.card.open_port(now() + kResumePatience)) {
    // The old connection may be what failed. If this one does too, the gate's watchdog is left.
    std::ignore = ClockGate(**fresh).resume();
  }
  return stood;
}

Result<> restore_state(const StateJob& job, const Fd& in) {
  TRY(job.approval.check(job.plan.profile()));
  TRY(TRY(SnapshotReader::start(job.plan, in)).finish());
  TRY(open_checked_port(job));

  SnapshotReader reader = TRY(SnapshotReader::start(job.plan, in));
  const StateBits bits = TRY(reader.take(job.plan.blank().size()));
  const auto port = TRY(load_state_bits(job, bits, Append::if_shared));
  ClockGate gate(*port);
  Result<> written =
      for_each_piece(job, gate, [&](std::uint64_t address, std::size_t size) -> Result<> {
        return job.card.write_memory(address, TRY(reader.take(size)));
      });
  // The file is the user's, and may have changed since it was checked.
  if (written) written = reader.finish();
  if (!written) return fail("{}", written.error().message);
  return gate.resume();
}

}  // namespace davit::fpga
