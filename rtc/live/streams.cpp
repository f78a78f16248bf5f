#include "rtc/live/streams.h"

#include <algorithm>

namespace davit::rtc {
namespace {

// Keeps the first failure. All streams must be followed, whatever the ones before have said.
void keep_first(Result<>& first, Result<> next) {
  if (first) first = std::move(next);
}

}  // namespace

Result<Inputs> Inputs::open(const Setup& setup, const Plan& plan, PacketCounts& counts,
                            Reader reader) {
  Inputs inputs;
  for (int i = plan.sensors.first; i < plan.sensors.end; ++i) {
    for (int earlier = plan.sensors.first; earlier < i; ++earlier) {
      if (setup.places[earlier].input != setup.places[i].input) continue;
      return fail(ErrorKind::invalid, "sensors {} and {} both read {}", earlier, i,
                  setup.places[i].input->text());
    }
    const FrameShape shape = shape_of(setup.model.sensors[i], plan.pixel_type);
    inputs.receivers_.push_back(TRY(Receiver::open(*setup.places[i].input, shape, counts, reader)));
  }
  return inputs;
}

std::vector<Ring> Inputs::rings() const {
  std::vector<Ring> rings;
  rings.reserve(receivers_.size());
  for (const auto& receiver : receivers_) rings.push_back(receiver->ring());
  return rings;
}

bool Inputs::intact() const { return std::ranges::all_of(receivers_, &Receiver::intact); }

Result<> Inputs::follow() const {
  Result<> all;
  for (const auto& receiver : receivers_) keep_first(all, receiver->follow());
  return all;
}

Result<MaskedSender> MaskedSender::open(const Endpoint& endpoint, const FitsArray& mask, int count,
                                        int packet_bytes) {
  MaskedSender masked;
  masked.places_ = places_in(mask);
  masked.image_.resize(mask.values.size());
  const auto width = static_cast<std::uint32_t>(mask.values.empty() ? count : mask.extents.back());
  if (!mask.values.empty()) masked.rows_ = static_cast<int>(mask.values.size() / width);
  masked.sender_ = TRY(
      Sender::open(endpoint, {width, std::uint32_t(masked.rows_), sizeof(float)}, packet_bytes));
  return masked;
}

bool MaskedSender::send(FrameNumber frame, std::span<const float> values, Origin origin) {
  for (std::size_t i = 0; i < places_.size(); ++i) image_[places_[i]] = values[i];
  return sender_->send(frame, places_.empty() ? values.data() : image_.data(), {0, rows_}, origin);
}

Result<Output> Output::open(const Setup& setup) {
  const int actuators = setup.model.mirror.actuators();
  // A lab's stream for a mirror is often a square, of which the corners are no actuators.
  const FitsArray& map = setup.actuator_map;
  const auto found = Receiver::shape_at(*setup.output);
  const bool as_map = !setup.output->milk.empty() && found && map.extents.size() == 2 &&
                      found->values() == map.values.size() &&
                      std::ssize(places_in(map)) == actuators;
  Output output;
  output.sender_ = TRY(
      MaskedSender::open(*setup.output, as_map ? map : FitsArray(), actuators, setup.packet_bytes));
  // So numbers go on rising when another process takes over: at up to 100 kHz, and until 2109.
  constexpr std::int64_t kYear2020 = 1'577'836'800'000;
  output.number_ = std::max<std::int64_t>(unix_ms(wall_now()) - kYear2020, 0) * 100;
  return output;
}

bool Output::send(std::span<const float> command, Origin origin) {
  number_ = (number_ + 1) & kLastFrameNumber;
  return sender_.send(number_, command, origin);
}

Result<Monitors> Monitors::open(const Setup& setup, const Plan& plan) {
  Monitors monitors;
  bool any = false;
  for (int i = plan.sensors.first; i < plan.sensors.end; ++i) {
    const SensorPlace& place = setup.places[i];
    Pair& pair = monitors.pairs_.emplace_back();
    pair.slopes = {setup.model.first_slope(i) - plan.slopes.first,
                   setup.model.first_slope(i + 1) - plan.slopes.first};
    for (const auto& output : {place.slopes_output, place.flux_output}) {
      if (!output) continue;
      const auto reads_it = [&](const SensorPlace& other) { return other.input == output; };
      if (output == setup.output || std::ranges::any_of(setup.places, reads_it)) {
        return fail(ErrorKind::invalid,
                    "sensor {} cannot write to {}, which is a camera's or the mirror's", i,
                    output->text());
      }
      any = true;
    }
    if (place.slopes_output)
      pair.slopes_sender =
          TRY(MaskedSender::open(*place.slopes_output, {}, pair.slopes.size(), setup.packet_bytes));
    if (place.flux_output)
      pair.flux_sender = TRY(MaskedSender::open(*place.flux_output, mask_of(setup.model.sensors[i]),
                                                0, setup.packet_bytes));
  }
  if (!any) return Monitors();
  monitors.plan_ = &plan;
  monitors.slopes_.resize(plan.columns());
  monitors.flux_.resize(plan.subapertures);
  return monitors;
}

void Monitors::send(FrameNumber frame, const Engine& engine) {
  if (pairs_.empty()) return;
  const std::span<const float> measured = engine.slopes();
  for (std::size_t i = 0; i < measured.size(); ++i)
    slopes_[plan_->slope_of[i] - plan_->slopes.first] = measured[i];
  for (int sensor = 0; sensor < std::ssize(pairs_); ++sensor) {
    auto& [own, slopes_sender, flux_sender] = pairs_[sensor];
    if (slopes_sender.is_open())
      slopes_sender.send(frame, std::span(slopes_).subspan(own.first, own.size()), {frame});
    if (!flux_sender.is_open()) continue;
    plan_->copy_flux(sensor, engine.flux(), flux_.data());
    flux_sender.send(frame, flux_, {frame});
  }
}

Result<> Monitors::follow() const {
  Result<> all;
  for (const Pair& pair : pairs_) {
    keep_first(all, pair.slopes_sender.follow());
    keep_first(all, pair.flux_sender.follow());
  }
  return all;
}

}  // namespace davit::rtc
