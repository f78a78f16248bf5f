#pragma once

#include <functional>
#include <memory>

#include "rtc/core/buffer.h"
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

  // Puts matrices and calibration into bank 0 or 1, from any thread. The last `begin` must have
  // named the other. It may go on sharing the matrices' memory, until that bank's next load.
  virtual Fault load(int bank, const Folded& folded) = 0;

  // Starts a frame with the term E m, from a bank that is loaded. It may cut an unfinished frame
  // short.
  virtual void begin(int bank, std::span<const float> shape) = 0;
  // The frame lies in `slot` of each ring, and the plan's first `blocks` blocks have arrived.
  virtual void advance(int slot, int blocks) = 0;
  // Once all blocks have. After a failure the engine is of no more use, and `fault` says why.
  virtual bool finish() = 0;
  virtual std::string fault() const { return {}; }
  // Tells GPUs apart, on any host. Empty for a CPU.
  virtual std::string device_id() const { return {}; }

  // The sums stand from `finish` until the next `begin`, and the rest until the next `advance`.
  virtual std::span<const float> sums() const = 0;
  virtual std::span<const float> slopes() const = 0;  // By the plan's columns, unregistered.
  virtual std::span<const float> flux() const = 0;  // By the plan's subapertures; 0 in a dark one.
};

// The plan and the rings' memory must outlive the engine.
struct EngineSetup {
  const Plan& plan;
  std::vector<Ring> rings;  // One for each of the plan's sensors.
  Precision precision = Precision::fp16;
  Nanoseconds patience = kSharedPatience;
  Nanoseconds timeout = std::chrono::seconds(10);  // After which a GPU counts as hung.
};

struct EngineOrFault {
  std::unique_ptr<Engine> engine;
  Fault fault;
};
using EngineMaker = std::function<EngineOrFault(const EngineSetup&)>;

// Rings for frames that come from no camera. They lie in shared memory, as those in /dev/shm do.
class LocalRings {
 public:
  LocalRings(const Model& model, const Plan& plan) {
    for (int index = plan.sensors.first; index < plan.sensors.end; ++index) {
      const FrameShape shape = shape_of(model.sensors[index], model.pixel_type);
      const std::size_t bytes = Ring::bytes_for(shape);
      void* memory = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
      if (memory == MAP_FAILED) throw std::bad_alloc();
      memory_.emplace_back(memory, [bytes](void* mapped) { ::munmap(mapped, bytes); });
      rings_.emplace_back(static_cast<std::byte*>(memory), shape);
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
  std::vector<std::shared_ptr<void>> memory_;
  std::vector<Ring> rings_;
};

}  // namespace davit::rtc
