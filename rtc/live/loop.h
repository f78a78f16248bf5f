// What the loop's thread runs. Once made, neither class allocates, locks or logs.
#pragma once

#include "rtc/core/frame_reader.h"
#include "rtc/core/law.h"
#include "rtc/core/light_meter.h"
#include "rtc/live/ranks.h"
#include "rtc/live/shared_state.h"
#include "rtc/live/streams.h"
#include "rtc/live/telemetry.h"

namespace davit::rtc {

struct LoopParts {
  const Setup& setup;
  const Plan& plan;
  const Inputs& inputs;
  Engine& engine;
  Telemetry& telemetry;
  SharedState& shared;
  Monitors& monitors;
  std::vector<Channel*> peers;
  Output& output;  // A follower's is opened only for it to stand in for a lost leader.
};

enum class Turn { idle, busy, ended };

// Rank 0.
class Leader {
 public:
  explicit Leader(LoopParts parts);
  // Does what there is to do at `time`, without waiting. It ends only with the mirror safe.
  Turn turn(Nanoseconds time);

 private:
  std::span<const float> shape(bool held);
  void start_round();
  void take_controls();
  bool shares_are_in();
  void finish_frame(Nanoseconds time);
  void count_gap(Nanoseconds time);
  void apply_law();
  std::optional<int> dark_sensor();
  void watch_mirror(std::optional<int> dark);
  void watch_clock(Nanoseconds time);
  void lose_stream();
  void open(Opened reason);
  void send(Nanoseconds time);
  bool closed() const { return opened_ == Opened::no; }

  LoopParts parts_;
  Controls& controls_;
  Gauges& gauges_;
  Nanoseconds period_;
  Law law_;
  LightMeter light_;
  FrameReader frame_reader_;
  std::vector<float> sums_;

  Opened opened_ = Opened::at_start;
  double gain_;
  std::uint32_t matrices_ = 1;
  std::uint64_t round_ = 0;
  std::span<const float> shape_;
  bool held_ = false;
  bool whole_ = false;  // This rank's part of the frame is done.
  bool failed_ = false;
  int saturated_frames_ = 0;
  std::int64_t dark_frames_ = 0;
  std::optional<FrameNumber> last_;  // Forgotten when frames stop, since cameras count anew.
  FrameNumber newest_ = 0;
  Nanoseconds last_frame_time_{}, last_command_time_{}, last_delivery_time_{};
};

// Any other rank: it sums its own sensors' share with the leader's m.
class Follower {
 public:
  explicit Follower(LoopParts parts);
  Turn turn(Nanoseconds time);

 private:
  Turn stand_in(Nanoseconds time);

  LoopParts parts_;
  Channel& leader_;
  Law law_;
  LightMeter light_;
  FrameReader frame_reader_;
  std::optional<FrameNumber> recorded_;
  std::optional<Nanoseconds> last_command_time_;
  int repeats_ = 0;
};

}  // namespace davit::rtc
