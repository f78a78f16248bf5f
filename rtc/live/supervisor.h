// All of a running loop that may wait, allocate or log: requests, loads, and the watch that the
// ranks keep on each other.
#pragma once

#include <deque>
#include <mutex>

#include "common/json.h"
#include "rtc/live/loader.h"
#include "rtc/live/loop.h"

namespace davit::rtc {

// How often `tick` is to be called.
inline constexpr Duration kBeat = 20ms;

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
};

// On rank 0.
class Supervisor {
 public:
  Supervisor(const LoopParts& parts, Ranks& ranks, Loader& loader);

  // Returns the run's outcome once all ranks have ended or are lost.
  std::optional<Result<>> tick(bool signalled);
  // From any thread. `request` has a "verb": status, set, load or stop. The answer is the status.
  Result<Json> handle(const Json& request);

 private:
  struct Peer {
    RankReport report;
    Instant heard = now();
    bool lost = false;
  };
  struct Sample {
    Instant time;
    std::uint64_t frames;
    std::int64_t latency;
  };
  enum class Load { none, loading, swapping, done, refused };

  void watch_ranks();
  void fail_with(const std::string& cause);
  void advance_load();
  void tell_of_changes();
  std::string reason() const;
  Json status() const;
  Result<> set(const Json& request);
  Result<> load(const Json& request);

  const LoopParts& parts_;
  Controls& controls_;
  const Gauges& gauges_;
  Ranks& ranks_;
  Loader& loader_;

  std::mutex setting_;  // Held through a whole `set`, which waits for the loop.
  mutable std::mutex mutex_;
  std::vector<Peer> peers_;  // By rank, with this one first.
  std::string failure_;
  Path interaction_;  // The D in use before `order_`.
  LoadOrder order_;
  Load load_ = Load::none;
  std::string refusal_;
  Opened told_ = Opened::at_start;
  std::deque<Sample> samples_;
};

// On every other rank.
class FollowerSupervisor {
 public:
  FollowerSupervisor(const LoopParts& parts, Ranks& ranks, Loader& loader)
      : parts_(parts), ranks_(ranks), loader_(loader) {}
  std::optional<Result<>> tick(bool signalled);

 private:
  void stand_in();

  const LoopParts& parts_;
  Ranks& ranks_;
  Loader& loader_;
  Instant heard_ = now();
  std::string failure_;
};

}  // namespace davit::rtc
