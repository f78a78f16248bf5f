#include "rtc/tools/slope_reader.h"

#include "rtc/cpu/cpu_engine.h"

namespace davit::rtc {
namespace {

// Slopes need no matrices, so the engine is given a mirror of one actuator.
Model sensors_alone(Model model) {
  model.mirror = {{0}, {0}};
  return model;
}

}  // namespace

SlopeReader::SlopeReader(const Setup& setup, const std::atomic<bool>& signalled)
    : signalled_(signalled),
      patience_(kCameraPatience + (setup.rate > 0 ? period_of(setup.rate) : Nanoseconds())),
      plan_(sensors_alone(setup.model)),
      registration_(setup.model),
      light_(setup.model, plan_),
      slopes_(plan_.columns()) {}

Result<std::unique_ptr<SlopeReader>> SlopeReader::open(const Setup& setup,
                                                       const std::atomic<bool>& signalled) {
  std::unique_ptr<SlopeReader> reader(new SlopeReader(setup, signalled));
  reader->inputs_ = TRY(Inputs::open(setup, reader->plan_, reader->counts_));
  const std::vector<Ring> rings = reader->inputs_.rings();
  reader->engine_ = make_cpu_engine({reader->plan_, rings}, {setup.threads});
  reader->engine_->load(0, Folded(reader->plan_, Precision::fp16));
  reader->frame_reader_.emplace(reader->plan_, rings, *reader->engine_,
                                [flat = &reader->flat_](bool) { return std::span(flat, 1); });
  return reader;
}

Result<> SlopeReader::await_frame() {
  frame_reader_->expect(last_, 0);
  for (Backoff backoff(kSharedPatience); !signalled_; backoff.pause()) {
    inputs_.receive(last_);
    const bool whole = frame_reader_->poll() == FrameReader::Step::whole;
    const bool overdue = backoff.waited() > patience_;
    if (whole || overdue) TRY(inputs_.follow());
    if (whole) return {};
    if (overdue)
      return fail(ErrorKind::timeout, "no whole frames arrive; is every camera running?");
  }
  return fail("interrupted");
}

Result<std::span<const float>> SlopeReader::next() {
  TRY(await_frame());
  last_ = frame_reader_->frame();
  if (const std::optional<int> dark = light_.dark_sensor(engine_->flux(), true))
    return fail("sensor {} has no light", *dark);
  registration_.slopes(plan_, engine_->slopes(), slopes_);
  return slopes_;
}

}  // namespace davit::rtc
