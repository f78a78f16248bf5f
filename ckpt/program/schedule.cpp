#include "ckpt/program/schedule.h"

namespace davit::ckpt::program {
namespace {

constexpr Duration kEndMargin = 30s;
constexpr Duration kRetryPause = 5s;
constexpr Duration kLeastPatience = 10s;
// What a busy parallel file system gives one client.
constexpr std::uint64_t kBytesAMillisecond = 100'000;

}  // namespace

std::optional<Occasion> Schedule::due(WallTime time, const local::ProgramNews& news,
                                      std::uint64_t memory_bytes) const {
  if (news.ending) return Occasion::termination;
  if (unix_ms(time) < news.move_until_ms) return Occasion::drain;
  if (news.ends_at_ms != 0 && news.ends_at_ms != served_end_ms_ && time >= next_try_) {
    if (news.preempted) return Occasion::preemption;
    const WallTime end = from_unix_ms(news.ends_at_ms);
    const Duration expected = std::max(longest_, Duration(memory_bytes / kBytesAMillisecond));
    // At most half of the run, or a short one would be requeued for ever without doing anything.
    if (time >= end - std::min(kEndMargin + 3 * expected, (end - start_) / 2)) {
      return Occasion::time_limit;
    }
  }
  return time >= next_interval() ? std::optional(Occasion::interval) : std::nullopt;
}

bool Schedule::may_wait(Occasion occasion, WallTime time, const local::ProgramNews& news,
                        Duration waited, Duration stalled) const {
  switch (occasion) {
    case Occasion::interval:
      return waited < std::max(interval_, kLeastPatience) &&
             stalled < std::max(interval_ / 10, kLeastPatience);
    case Occasion::drain:
      // Early enough for the administrator to hear the cause.
      return time + std::min(kLeastPatience, waited) < from_unix_ms(news.move_until_ms);
    case Occasion::termination:
      return waited < kLeastPatience;
    default:
      return stalled < kEndMargin && time + kLeastPatience < from_unix_ms(news.ends_at_ms);
  }
}

void Schedule::taken(Occasion occasion, WallTime time, const local::ProgramNews& news,
                     Duration took) {
  longest_ = std::max(longest_, took);
  next_interval_ = time + interval_;
  if (occasion == Occasion::time_limit || occasion == Occasion::preemption) {
    served_end_ms_ = news.ends_at_ms;
  }
}

void Schedule::failed(WallTime time) {
  next_try_ = time + kRetryPause;
  next_interval_ = time + interval_;
}

}  // namespace davit::ckpt::program
