// The program's processes that have cards open.
//
// CRIU cannot save a card's file or its mappings. For a checkpoint each process hands its files to
// this one, which keeps the buffers alive, so nothing has to be rebuilt unless the program moves.
//
//   hold ─► (the program is stopped) ─► park ─► (CRIU dumps) ─► save ─► unpark ─► release
//                                               (CRIU restores) ─► rebuild ─► release
#pragma once

#include "ckpt/program/card_memory.h"
#include "ckpt/program/job_cards.h"
#include "ckpt/program/processes.h"

namespace davit::ckpt::program {

inline constexpr const char* kBuffersName = "buffers";

enum class Kernels {
  idle,
  running,
  running_and_awaited,  // The hold keeps the program from something.
};

class CardHolders {
 public:
  CardHolders(TrackerLinks links, const JobCards& cards)
      : links_(std::move(links)), cards_(cards) {}

  // Keeps the backlog of connections short.
  void tend() { links_.all(); }
  std::uint64_t buffer_bytes();
  // As of the last hold.
  const std::vector<Holder>& holders() const { return holders_; }

  // Lets no new call through until `release`, and waits a moment for the kernels in flight.
  Result<Kernels> hold();
  void release();

  // These are for a stopped program, and leave it so.
  Result<> park();
  Result<> save(Spool& buffers);
  // If this fails, the program cannot go on.
  Result<> unpark();
  Result<> rebuild(std::vector<Holder> holders, const Path& checkpoint);

 private:
  Result<> park(Holder& holder, TrackerLink& link);
  // Runs the trackers' threads alone, for as long as `work` takes.
  Result<> with_trackers(const std::function<Result<>()>& work);
  Result<> rebuild_files(const Path& checkpoint);

  TrackerLinks links_;
  const JobCards& cards_;
  std::vector<Holder> holders_;
  std::vector<std::pair<pid_t, SharedFile>> parked_;
};

}  // namespace davit::ckpt::program
