#pragma once

#include <functional>
#include <memory>

#include "rtc/core/fold.h"
#include "rtc/core/ring.h"

namespace davit::rtc {

// Turns one rank's pixels into its part of R M - E m. It reads pixels where they lie, in the rings
// that it was made with. The same input gives the same bits, however the blocks were timed.
//
// One thread calls all but `load`, and those calls neither allocate nor lock nor log.
class Engine {
 public:
  virtual ~Engine() = default;

  // Copies matrices into bank 0 or 1, from any thread. The last `begin` must have named the other.
  virtual Fault load(int bank, const Folded& folded) = 0;

  // Starts a frame with the term E m. It may cut an unfinished frame short.
  virtual void begin(int bank, std::span<const float> shape) = 0;
  // The frame lies in `slot` of each ring, and the plan's first `blocks` blocks have arrived.
  virtual void advance(int slot, int blocks) = 0;
  // Once all blocks have. After a failure the engine is of no more use, and `fault` says why.
  virtual bool finish() = 0;
  virtual std::string fault() const { return {}; }

  // The sums stand from `finish` until the next `begin`, and the slopes until the next `advance`.
  virtual std::span<const float> sums() const = 0;
  virtual std::span<const float> slopes() const = 0;  // By the plan's columns, unregistered.
};

// The plan and the rings' memory must outlive the engine.
struct EngineSetup {
  const Plan& plan;
  std::vector<Ring> rings;  // One for each of the plan's sensors.
  Precision precision = Precision::fp16;
  Nanoseconds patience = kSharedPatience;
};

struct EngineOrFault {
  std::unique_ptr<Engine> engine;
  Fault fault;
};
using EngineMaker = std::function<EngineOrFault(const EngineSetup&)>;

// Rings in this process's own memory, for frames that come from no camera.
class LocalRings {
 public:
  LocalRings(const Model& model, const Plan& plan) {
    for (int index = plan.sensors.first; index < plan.sensors.end; ++index) {
      const FrameShape shape = shape_of(model.sensors[index], model.pixel_type);
      rings_.emplace_back(memory_.emplace_back(Ring::bytes_for(shape)).data(), shape);
    }
  }
  const std::vector<Ring>& rings() const { return rings_; }

  // Fills a slot. For a ring of uint16, the values must be such, or NaN.
  void put(int sensor, int slot, std::span<const float> pixels) const {
    const Ring& ring = rings_[sensor];
    if (ring.shape().value_bytes == sizeof(float)) {
      std::memcpy(ring.values(slot), pixels.data(), pixels.size_bytes());
      return;
    }
    auto* out = reinterpret_cast<std::uint16_t*>(ring.values(slot));
    for (const float pixel : pixels) *out++ = static_cast<std::uint16_t>(pixel > 0 ? pixel : 0);
  }

 private:
  std::vector<Buffer> memory_;
  std::vector<Ring> rings_;
};

}  // namespace davit::rtc
