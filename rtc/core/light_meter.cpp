#include "rtc/core/light_meter.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace davit::rtc {
namespace {

// In lanes, so that it vectorises: this runs between the last pixel and the command.
float total_of(std::span<const float> values) {
  constexpr std::size_t kLanes = 16;
  std::array<float, kLanes> lanes{};
  const float* next = values.data();
  for (std::size_t turn = 0; turn < values.size() / kLanes; ++turn) {
    for (float& lane : lanes) lane += *next++;
  }
  const float rest = std::accumulate(next, values.data() + values.size(), 0.0F);
  return std::accumulate(lanes.begin(), lanes.end(), rest);
}

}  // namespace

LightMeter::LightMeter(const Model& model, const Plan& plan) : plan_(plan) {
  for (int i = plan.sensors.first; i < plan.sensors.end; ++i) {
    readings_.push_back({model.sensors[i].min_light});
  }
  for (const Block& block : plan.blocks)
    readings_[block.sensor].subapertures += block.subapertures.size();
}

std::optional<int> LightMeter::dark_sensor(std::span<const float> flux, bool closed) {
  for (Reading& reading : readings_) reading.flux = reading.lit = 0;
  for (const Block& block : plan_.blocks) {
    const auto own = flux.subspan(block.subapertures.first, block.subapertures.size());
    readings_[block.sensor].flux += total_of(own);
    readings_[block.sensor].lit +=
        static_cast<int>(std::ranges::count_if(own, [](float one) { return one > 0; }));
  }
  std::optional<int> dark;
  int sensor = plan_.sensors.first;
  for (Reading& reading : readings_) {
    if (!closed || reading.usual == 0) reading.usual = reading.flux;
    // It never falls, or a slow fade would pass. It rises slowly, so that a flash does not count.
    reading.usual += std::clamp(reading.flux - reading.usual, 0.0, reading.usual) / 64;
    const bool lost =
        4 * reading.lit < reading.subapertures || reading.flux < reading.min_light * reading.usual;
    if (lost && !dark) dark = sensor;
    ++sensor;
  }
  return dark;
}

}  // namespace davit::rtc
