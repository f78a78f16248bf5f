#include "rtc/live/loop.h"

namespace davit::rtc {
namespace {

// An open loop repeats the safe command this often, and a few times as it ends: UDP may lose one.
constexpr Nanoseconds kRepeatSafe = std::chrono::milliseconds(100);
constexpr int kLastRepeats = 3;

}  // namespace

Leader::Leader(LoopParts parts)
    : parts_(std::move(parts)),
      controls_(parts_.shared.controls),
      gauges_(parts_.shared.gauges),
      period_(period_of(parts_.setup.rate)),
      law_(parts_.setup.model),
      light_(parts_.setup.model, parts_.plan),
      frame_reader_(parts_.plan, parts_.inputs.rings(), parts_.engine,
                    [this](bool held) { return shape(held); }),
      sums_(parts_.plan.actuators),
      gain_(controls_.gain) {
  start_round();
}

std::span<const float> Leader::shape(bool held) {
  if (shape_.empty() || held != held_) {
    shape_ = law_.prepare(controls_.terms[matrices_ % 2], gain_, held);
  }
  held_ = held;
  return shape_;
}

// A frame boundary: the one place where new settings come into force.
void Leader::start_round() {
  const std::uint64_t revision = controls_.revision;
  take_controls();
  shape_ = {};
  whole_ = false;
  ++round_;
  shape(false);
  for (Channel* peer : parts_.peers) {
    peer->post({round_, last_, matrices_, closed(), static_cast<float>(gain_)}, law_.shapes(),
               law_.command());
  }
  frame_reader_.expect(last_, static_cast<int>(matrices_ % 2));
  gauges_.matrices = matrices_;
  gauges_.revision = revision;
}

void Leader::take_controls() {
  gain_ = controls_.gain;
  matrices_ = controls_.matrices;
  if (controls_.close.exchange(false) && gauges_.flowing && gauges_.dark_sensor < 0 &&
      !controls_.end && !failed_) {
    gauges_.opened = opened_ = Opened::no;
    dark_frames_ = saturated_frames_ = 0;
  }
  if (controls_.open.exchange(false)) open(Opened::on_request);
}

// The first cause stands.
void Leader::open(Opened reason) {
  if (closed()) gauges_.opened = opened_ = reason;
}

void Leader::send(Nanoseconds time) {
  gauges_.delivered = parts_.output.send(law_.command(), {newest_, closed()});
  if (gauges_.delivered) {
    last_delivery_time_ = time;
  } else {
    ++gauges_.unsent;
    if (time - last_delivery_time_ > parts_.setup.frame_timeout) open(Opened::unsent);
  }
  last_command_time_ = time;
}

bool Leader::shares_are_in() {
  int behind = 0;
  for (std::size_t i = 0; i < parts_.peers.size(); ++i) {
    parts_.peers[i]->poll();
    const Note& note = parts_.peers[i]->note();
    if (whole_ && behind == 0 && (note.round != round_ || note.frame != frame_reader_.frame())) {
      behind = static_cast<int>(i) + 1;
    }
  }
  if (whole_ && gauges_.rank_behind != behind) gauges_.rank_behind = behind;
  return whole_ && behind == 0;
}

void Leader::count_gap(Nanoseconds time) {
  const FrameNumber frame = frame_reader_.frame();
  if (gauges_.frames > 0 && frame > newest_ + 1) {
    const std::uint64_t gap = frame - newest_ - 1;
    // A camera that jumps in its numbers has not lost more frames than it had time for.
    gauges_.missed +=
        std::min<std::uint64_t>(gap, (time - last_frame_time_) / period_ + Ring::kSlots);
    if (gap >= static_cast<std::uint64_t>(parts_.setup.frame_timeout / period_)) {
      open(Opened::no_frames);
    }
  }
  last_ = newest_ = frame;
  last_frame_time_ = time;
}

void Leader::apply_law() {
  std::span<const float> sums = parts_.engine.sums();
  // In the order of the ranks, not of their answers, so that the bits repeat.
  for (const Channel* peer : parts_.peers) {
    const float* own = sums.data();
    const float* share = peer->values().data();
    float* total = sums_.data();
    for (std::size_t i = 0; i < sums.size(); ++i) total[i] = own[i] + share[i];
    sums = sums_;
  }
  if (!law_.close(sums)) open(Opened::not_finite);
}

std::optional<int> Leader::dark_sensor() {
  std::optional<int> dark = light_.dark_sensor(parts_.engine.flux(), closed());
  for (const Channel* peer : parts_.peers) dark = dark ? dark : peer->note().dark_sensor;
  return dark;
}

void Leader::watch_mirror(std::optional<int> dark) {
  gauges_.dark_sensor = dark.value_or(-1);
  if (!closed()) return;
  saturated_frames_ = law_.saturation() > parts_.setup.saturation_share ? saturated_frames_ + 1 : 0;
  if (saturated_frames_ >= parts_.setup.saturation_frames) open(Opened::saturated);
  dark_frames_ = dark ? dark_frames_ + 1 : 0;
  if (!dark) return;
  ++gauges_.dark;
  gauges_.lost_sensor = *dark;
  if (dark_frames_ * period_ >= parts_.setup.dark_timeout) open(Opened::no_light);
}

void Leader::finish_frame(Nanoseconds time) {
  count_gap(time);
  const std::optional<int> dark = dark_sensor();
  // A mirror that has not had the last command would leave its error to be counted twice.
  if (closed()) dark || !gauges_.delivered ? law_.hold() : apply_law();
  if (!closed()) law_.relax();
  send(time);

  const Nanoseconds latency = monotonic() - frame_reader_.arrival();
  parts_.telemetry.record(
      {newest_, frame_reader_.arrival(), latency, closed(), matrices_, static_cast<float>(gain_)},
      parts_.engine, law_.command());
  parts_.monitors.send(newest_, parts_.engine);
  gauges_.flowing = true;
  if (latency > period_) ++gauges_.late;
  gauges_.total_latency += latency.count();
  if (latency.count() > gauges_.worst_latency) gauges_.worst_latency = latency.count();
  ++gauges_.frames;

  watch_mirror(dark);
  start_round();
}

void Leader::watch_clock(Nanoseconds time) {
  if (gauges_.flowing && time - last_frame_time_ > parts_.setup.frame_timeout) {
    open(whole_ ? Opened::rank_behind : Opened::no_frames);
    gauges_.flowing = false;
    last_.reset();
    start_round();
  }
  // While frames come, they pace the way to the safe command.
  const Nanoseconds pause = law_.safe() ? std::max(kRepeatSafe, 2 * period_) : period_ * 3 / 2;
  if (!closed() && time - last_command_time_ >= pause) {
    const bool moves = !law_.safe();
    law_.relax();
    send(time);
    // The rank that would stand in must know where the mirror is.
    if (moves && !parts_.peers.empty()) start_round();
  }
}

// It is the better cause for whatever else has just gone missing. A new camera may count anew.
void Leader::lose_stream() {
  const bool explained =
      opened_ == Opened::no_frames || opened_ == Opened::rank_behind || opened_ == Opened::unsent;
  if (closed() || explained) gauges_.opened = opened_ = Opened::stream_lost;
  last_.reset();
  start_round();
}

Turn Leader::turn(Nanoseconds time) {
  const bool ending = controls_.end || failed_;
  if (ending) open(Opened::ending);
  if (ending && law_.safe()) {
    for (int i = 0; i < kLastRepeats; ++i) send(time);
    return Turn::ended;
  }
  if (controls_.open) open(Opened::on_request);
  if (controls_.stream_lost && controls_.stream_lost.exchange(false)) lose_stream();
  watch_clock(time);
  if (failed_) return Turn::idle;
  // To start again in the middle of a frame could make it late.
  const bool between_frames =
      !frame_reader_.busy() || time - last_frame_time_ > kRepeatSafe + 2 * period_;
  if (between_frames && controls_.revision != gauges_.revision) start_round();

  parts_.inputs.receive(last_);
  const FrameReader::Step step = frame_reader_.poll();
  if (step != FrameReader::Step::idle)
    whole_ = step == FrameReader::Step::whole && parts_.inputs.intact();
  if (step == FrameReader::Step::failed) {
    gauges_.opened = opened_ = Opened::engine_failed;
    failed_ = true;
  }
  if (shares_are_in()) finish_frame(time);
  return step == FrameReader::Step::idle ? Turn::idle : Turn::busy;
}

Follower::Follower(LoopParts parts)
    : parts_(std::move(parts)),
      leader_(*parts_.peers.front()),
      law_(parts_.setup.model),
      light_(parts_.setup.model, parts_.plan),
      frame_reader_(parts_.plan, parts_.inputs.rings(), parts_.engine, [this](bool held) {
        return leader_.values().subspan(held ? parts_.plan.actuators : 0, parts_.plan.actuators);
      }) {}

Turn Follower::turn(Nanoseconds time) {
  Gauges& gauges = parts_.shared.gauges;
  if (parts_.shared.controls.end) {
    return parts_.shared.controls.leader_lost ? stand_in(time) : Turn::ended;
  }
  const bool ordered = leader_.poll();
  const Note& order = leader_.note();
  if (ordered) {
    frame_reader_.expect(order.frame, static_cast<int>(order.matrices % 2));
    gauges.matrices = order.matrices;
  }
  if (order.round == 0) return Turn::idle;

  parts_.inputs.receive(order.frame);
  const FrameReader::Step step = frame_reader_.poll();
  if (step == FrameReader::Step::failed) {
    gauges.opened = Opened::engine_failed;
    return Turn::ended;
  }
  if (step == FrameReader::Step::whole && parts_.inputs.intact()) {
    const std::optional<int> dark = light_.dark_sensor(parts_.engine.flux(), order.closed);
    leader_.post({.round = order.round,
                  .frame = frame_reader_.frame(),
                  .matrices = order.matrices,
                  .dark_sensor = dark},
                 parts_.engine.sums(), {});
    if (std::exchange(recorded_, frame_reader_.frame()) != frame_reader_.frame()) {
      const Nanoseconds latency = monotonic() - frame_reader_.arrival();
      parts_.telemetry.record({frame_reader_.frame(), frame_reader_.arrival(), latency,
                               order.closed, order.matrices, order.gain},
                              parts_.engine, {});
      parts_.monitors.send(frame_reader_.frame(), parts_.engine);
    }
  }
  return ordered || step != FrameReader::Step::idle ? Turn::busy : Turn::idle;
}

// Brings the mirror from the leader's last command to the safe one.
Turn Follower::stand_in(Nanoseconds time) {
  if (!parts_.output.is_open() || repeats_ == kLastRepeats) return Turn::ended;
  const Note& order = leader_.note();
  if (!last_command_time_) {
    if (order.round > 0) law_.assume(leader_.values().subspan(2 * parts_.plan.actuators));
  } else if (time - *last_command_time_ < period_of(parts_.setup.rate)) {
    return Turn::idle;
  }
  law_.relax();
  parts_.output.send(law_.command(), {order.frame.value_or(0), false});
  last_command_time_ = time;
  if (law_.safe()) ++repeats_;
  return Turn::busy;
}

}  // namespace davit::rtc
