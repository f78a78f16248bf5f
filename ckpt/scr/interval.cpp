#include "ckpt/scr/interval.h"

#include <cmath>

namespace davit::ckpt {

Seconds daly_interval(Seconds cost, Seconds mtbf) {
  const double ratio = cost / (2 * mtbf);
  if (ratio >= 1) return mtbf;
  const Seconds young(std::sqrt(2 * cost.count() * mtbf.count()));
  return young * (1 + std::sqrt(ratio) / 3 + ratio / 9) - cost;
}

bool CheckpointInterval::is_due(Instant time) {
  ++calls_;
  const Seconds since = time - last_end_;
  if (settings_.interval > 0 && calls_ % settings_.interval == 0) return true;
  if (settings_.seconds > 0 && since.count() >= settings_.seconds) return true;
  if (settings_.overhead_percent == 0 && settings_.mtbf_seconds == 0) return false;
  // These two need to know what a checkpoint costs.
  if (checkpoints_ == 0) return true;
  const Seconds cost = total_cost_ / checkpoints_;
  return 100 * cost < settings_.overhead_percent * (since + cost) ||
         (settings_.mtbf_seconds > 0 &&
          since >= daly_interval(cost, Seconds(settings_.mtbf_seconds)));
}

void CheckpointInterval::note_checkpoint(Instant begin, Instant end) {
  ++checkpoints_;
  total_cost_ += end - begin;
  longest_cost_ = std::max<Seconds>(longest_cost_, end - begin);
  last_end_ = end;
}

bool CheckpointInterval::is_out_of_time(Instant time, Seconds left) {
  constexpr Seconds kReserve = 10s;
  longest_gap_ = std::max<Seconds>(longest_gap_, time - std::exchange(last_look_, time));
  return left <= (settings_.halt_seconds > 0 ? Seconds(settings_.halt_seconds)
                                             : 2 * longest_cost_ + 1.25 * longest_gap_ + kReserve);
}

}  // namespace davit::ckpt
