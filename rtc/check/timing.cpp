#include "rtc/check/timing.h"

#include <algorithm>
#include <cmath>
#include <future>

#include "rtc/core/frame_reader.h"

namespace davit::rtc {
namespace {
constexpr double kTimedGain = 0.5;
}

double Samples::percentile(double share) const {
  if (values_.empty()) return 0;
  std::vector<double> sorted = values_;
  std::ranges::sort(sorted);
  const auto rank = static_cast<std::size_t>(std::ceil(share * static_cast<double>(sorted.size())));
  return sorted[std::clamp<std::size_t>(rank, 1, sorted.size()) - 1];
}

TestBench::TestBench(const Dimensions& dimensions, Precision precision)
    : TestBench(synthetic_model(dimensions),
                synthetic_folded(Plan(synthetic_model(dimensions)), precision)) {}

TestBench::TestBench(Model model, Folded folded)
    : model_(std::move(model)),
      plan_(model_),
      rings_(model_, plan_),
      folded_(std::move(folded)),
      law_(model_),
      light_(model_, plan_) {
  for (int sensor = 0; sensor < plan_.sensors.size(); ++sensor) {
    for (int slot = 0; slot < Ring::kSlots; ++slot) {
      rings_.put(sensor, slot, synthetic_image(model_.sensors[sensor], slot));
    }
  }
}

Fault TestBench::start(const EngineMaker& make, Nanoseconds patience) {
  EngineOrFault made = make({plan_, rings_.rings(), folded_.reconstructor.precision, patience});
  engine_ = std::move(made.engine);
  return fault_ = made.fault ? made.fault : engine_->load(bank_, folded_);
}

void TestBench::step() {
  engine_->begin(bank_, law_.prepare(folded_.terms, kTimedGain));
  engine_->advance(0, plan_.block_count());
  if (!engine_->finish()) fault_ = engine_->fault();
  command();
}

double TestBench::matrix_bytes() const {
  if (folded_.compressed()) return static_cast<double>(folded_.bytes());
  const Packed& r = folded_.reconstructor;
  const Packed& e = folded_.feedback;
  const std::size_t values = std::size_t(plan_.actuators) * (r.columns + e.columns);
  return static_cast<double>(values * size_of(r.precision) + r.strip_scales.size_bytes() +
                             e.strip_scales.size_bytes());
}

void TestBench::command() {
  if (light_.dark_sensor(engine_->flux(), true)) fault_ = "the engine finds no light";
  law_.close(engine_->sums());
}

// As with a frame grabber that writes by DMA, the pixels cost this CPU nothing.
void TestBench::publish(std::int64_t tick, int bands, Nanoseconds due) {
  const FrameNumber frame = first_frame_ + tick / bands;
  for (int index = 0; index < plan_.sensors.size(); ++index) {
    const Sensor& sensor = model_.sensors[index];
    const int rows =
        sensor.first_y +
        Shard{static_cast<int>(tick % bands), bands}.of(sensor.grid_y).end * sensor.size;
    rings_.rings()[index].publish(frame, rows, due);
  }
}

PacedRun TestBench::run_paced(double rate, int frames, bool swap) {
  PacedRun run{Samples(frames), frames, 0};
  std::atomic<bool> load = false;
  std::atomic<bool> loaded = false;
  auto loader = std::async(swap ? std::launch::async : std::launch::deferred, [&, to = 1 - bank_] {
    while (!load) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    Fault fault = engine_->load(to, folded_);
    loaded = !fault;
    return fault;
  });

  const int bands = std::min(model_.sensors[0].blocks, model_.sensors[0].grid_y);
  const Nanoseconds period = period_of(rate);
  FrameReader frame_reader(plan_, rings_.rings(), *engine_, [&](bool held) {
    return law_.prepare(folded_.terms, kTimedGain, held);
  });
  frame_reader.expect(first_frame_ - 1, bank_);
  const Nanoseconds start = monotonic();
  const auto due = [&](std::int64_t tick) { return start + period * (tick + 1) / bands; };
  const std::int64_t ticks = std::int64_t{frames} * bands;
  // The last rows that hold a valid subaperture may not be the frame's last.
  const Sensor& last = model_.sensors[plan_.blocks.back().sensor];
  const int needed = (plan_.blocks.back().rows - last.first_y) / last.size;
  int last_band = 0;
  while (Shard{last_band, bands}.of(last.grid_y).end < needed) ++last_band;

  for (std::int64_t tick = 0; tick < ticks && !fault_;) {
    for (const auto time = monotonic(); tick < ticks && due(tick) <= time; ++tick) {
      publish(tick, bands, due(tick));
    }
    const FrameReader::Step step = frame_reader.poll();
    if (step == FrameReader::Step::failed) fault_ = engine_->fault();
    if (step != FrameReader::Step::whole) continue;
    command();
    const auto index = static_cast<std::int64_t>(frame_reader.frame() - first_frame_);
    const Nanoseconds latency = monotonic() - due(index * bands + last_band);
    run.latency.add(latency);
    if (latency <= period) --run.missed;
    if (index >= frames / 4) load = true;
    if (loaded.exchange(false)) {
      bank_ = 1 - bank_;
      ++run.swaps;
    }
    frame_reader.expect(frame_reader.frame(), bank_);
  }
  load = true;
  if (Fault fault = swap ? loader.get() : Fault()) fault_ = fault;
  first_frame_ += frames;
  return run;
}

}  // namespace davit::rtc
