#pragma once

#include "rtc/live/loader.h"

namespace davit::rtc {

// What a rank tells the leader about itself.
struct RankReport {
  std::uint32_t load = 0;
  std::string refusal;
  std::string failure;
  bool leaving = false;
  bool ended = false;
  std::uint64_t late_packets = 0, doubled_packets = 0, malformed_packets = 0;
  std::uint64_t written = 0, dropped = 0;
  double squared_slopes = 0;
  std::uint32_t stream_faults = 0;  // Counts changes, so that a short one is not missed.
  std::string stream_fault;         // The last.
  bool stream_broken = false;       // It lasts.
};

// Follows a rank's streams, and says how the rank is.
class RankWatch {
 public:
  RankWatch(const LoopParts& parts, const Loader& loader) : parts_(parts), loader_(loader) {}

  RankReport report(bool signalled);

 private:
  const LoopParts& parts_;
  const Loader& loader_;
  RankReport report_;
  log::Outage monitors_{"the streams of slopes and flux"};
};

}  // namespace davit::rtc
