#include "rtc/live/loader.h"

namespace davit::rtc {

Result<> Loader::start() {
  const Setup& setup = parts_.setup;
  TRY(load(1, {setup.matrices, setup.model.sensors}));
  TRY(check_gain(setup.model, parts_.shared.controls.terms[1], setup.gain));
  thread_.start([this] {
    const LoadOrder order = order_.get();
    if (order.id == outcome_.get().id) return Duration(1h);
    // A follower may not have let go of that bank yet.
    if (parts_.shared.gauges.matrices + 1 != order.matrices) return Duration(10ms);
    const Result<> loaded = carry_out(order);
    outcome_.set({order.id, loaded ? "" : loaded.error().message});
    return Duration(0);
  });
  return {};
}

void Loader::order(LoadOrder order) {
  order_.set(std::move(order));
  thread_.wake();
}

Result<> Loader::carry_out(const LoadOrder& order) {
  Sources sources = sources_[(order.matrices - 1) % 2];
  if (!order.files.reconstructor.empty()) sources.files.reconstructor = order.files.reconstructor;
  if (!order.files.interaction.empty()) sources.files.interaction = order.files.interaction;
  for (std::size_t i = 0; order.sensors && i < sources.sensors.size(); ++i) {
    sources.sensors[i] = TRY(read_sensor(parts_.setup.places[i].files));
  }
  TRY(load(order.matrices, std::move(sources)));
  cores_.lock_memory();
  return {};
}

Result<> Loader::load(std::uint32_t generation, Sources sources) {
  const auto bank = static_cast<int>(generation % 2);
  Terms terms =
      TRY(load_matrices(parts_.setup, rank_, sources, cores_.spare_count(), parts_.engine, bank));
  parts_.telemetry.announce(
      generation,
      {Registration(TRY(model_with(parts_.setup, sources.sensors))), sources.files, terms.law});
  parts_.shared.controls.terms[bank] = std::move(terms);
  sources_[bank] = std::move(sources);
  return {};
}

}  // namespace davit::rtc
