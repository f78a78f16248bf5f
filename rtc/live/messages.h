// What a running loop is asked, and what it answers. Both travel as JSON on the loop's host.
#pragma once

#include "common/json.h"

namespace davit::rtc {

struct LoopRequest {
  enum class Verb { status, set, load, stop, dump };
  Verb verb = Verb::status;
  std::optional<double> gain;  // These two are for `set`,
  std::optional<bool> closed;
  std::optional<std::string> reconstructor;  // these three for `load`,
  std::optional<std::string> interaction;
  std::optional<bool> sensors;
  std::optional<std::string> file;  // and this is where `dump` writes recent frames.
};

// The answer to every request.
struct LoopStatus {
  struct Load {
    std::uint32_t id = 0;
    std::string state;  // none, loading, done or refused.
    std::string cause;
  };
  struct Packets {
    std::uint64_t late = 0;
    std::uint64_t doubled = 0;
    std::uint64_t malformed = 0;
  };
  struct TelemetryCounts {
    std::uint64_t written = 0;
    std::uint64_t dropped = 0;
  };

  std::string name;
  std::string state;  // open, closed or stopped.
  std::string reason;
  bool tripped = false;  // It has opened by itself.
  double gain = 0;
  std::string engine;
  std::string precision;
  std::uint64_t ranks = 0;
  double rate = 0;
  std::uint64_t frames = 0;
  std::uint64_t missed = 0;
  std::uint64_t late = 0;
  std::uint64_t unsent = 0;
  double mean_latency_us = 0;
  double worst_latency_us = 0;
  std::optional<double> residual;  // JSON has no number for one that is not finite.
  std::uint32_t matrices = 0;
  Load load;
  Packets packets;
  TelemetryCounts telemetry;
  std::string law;
  std::uint64_t dark = 0;  // Frames in which the closed loop held the mirror, for want of light.
};

inline void to_json(Json& json, const LoopRequest& request) {
  constexpr std::array kVerbs{"status", "set", "load", "stop", "dump"};
  json = {{"verb", kVerbs.at(static_cast<std::size_t>(request.verb))}};
  if (request.gain) json["gain"] = *request.gain;
  if (request.closed) json["closed"] = *request.closed;
  if (request.reconstructor) json["reconstructor"] = *request.reconstructor;
  if (request.interaction) json["interaction"] = *request.interaction;
  if (request.sensors) json["sensors"] = *request.sensors;
  if (request.file) json["file"] = *request.file;
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(LoopStatus::Load, id, state, cause)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(LoopStatus::Packets, late, doubled, malformed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(LoopStatus::TelemetryCounts, written, dropped)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(LoopStatus, name, state, reason, tripped, gain,
                                                engine, precision, ranks, rate, frames, missed,
                                                late, unsent, mean_latency_us, worst_latency_us,
                                                residual, matrices, load, packets, telemetry, law,
                                                dark)

}  // namespace davit::rtc
