// Numbered frames in memory that two processes may share, with one writer and no lock. The layout
// is public: see docs/rtc-formats.md.
#pragma once

#include <atomic>

#include "rtc/core/model.h"
#include "rtc/core/waiting.h"

namespace davit::rtc {

using FrameNumber = std::uint64_t;
inline constexpr FrameNumber kLastFrameNumber = (FrameNumber{1} << 48) - 1;

struct FrameShape {
  std::uint32_t width = 0;
  std::uint32_t height = 0;
  std::uint32_t value_bytes = 0;

  std::size_t values() const { return std::size_t{width} * height; }
  std::size_t bytes() const { return values() * value_bytes; }
  bool operator==(const FrameShape&) const = default;
};

inline FrameShape shape_of(const Sensor& sensor, PixelType type = PixelType::uint16) {
  return {std::uint32_t(sensor.width), std::uint32_t(sensor.height), std::uint32_t(size_of(type))};
}
inline FrameShape shape_of(const Mirror& mirror) {
  return {std::uint32_t(mirror.actuators()), 1, sizeof(float)};
}

// What a command says about itself. Cameras leave it zero.
struct Origin {
  FrameNumber frame = 0;  // The newest camera frame that the loop had finished.
  bool closed = false;
};

// A view: it owns no memory.
class Ring {
 public:
  static constexpr int kSlots = 8;
  static constexpr std::uint32_t kMagic = 0x47525644;  // "DVRG"
  static constexpr std::uint32_t kVersion = 1;
  struct Header {
    std::uint32_t magic;
    std::uint32_t version;
    FrameShape shape;
    std::uint32_t slots;
    std::uint64_t stride;

    bool operator==(const Header&) const = default;
  };
  struct Progress {
    FrameNumber frame;
    int rows;
  };

  static std::size_t stride_for(FrameShape shape) { return (shape.bytes() + 4095) / 4096 * 4096; }
  static std::size_t bytes_for(FrameShape shape) { return kHead + kSlots * stride_for(shape); }
  static Header header_for(FrameShape shape) {
    return {kMagic, kVersion, shape, kSlots, stride_for(shape)};
  }
  static int slot_of(FrameNumber frame) { return static_cast<int>(frame % kSlots); }

  Ring(std::byte* memory, FrameShape shape) : memory_(memory), shape_(shape) {}

  FrameShape shape() const { return shape_; }
  std::byte* values(int slot) const { return memory_ + kHead + slot * stride_for(shape_); }

  // The writer claims a frame's slot before it changes a value there, then publishes rows.
  std::byte* claim(FrameNumber frame, Origin origin = {}) const {
    const int slot = slot_of(frame);
    word(slot, kStamp).exchange(frame << 16);
    word(slot, kOrigin).store(origin.frame, std::memory_order_relaxed);
    word(slot, kFlags).store(origin.closed ? 1 : 0, std::memory_order_relaxed);
    return values(slot);
  }
  void publish(FrameNumber frame, int rows, Nanoseconds time) const {
    word(slot_of(frame), kTime).store(time.count(), std::memory_order_relaxed);
    word(slot_of(frame), kStamp).store(frame << 16 | rows, std::memory_order_release);
  }

  Progress progress(int slot) const {
    const std::uint64_t stamp = word(slot, kStamp).load(std::memory_order_acquire);
    return {stamp >> 16, static_cast<int>(stamp & 0xffff)};
  }
  // Asked after reading values: whether the writer has left them alone meanwhile.
  bool still_holds(FrameNumber frame) const {
    std::atomic_thread_fence(std::memory_order_acquire);
    const Progress found = progress(slot_of(frame));
    return found.frame == frame && found.rows > 0;
  }
  Nanoseconds time(int slot) const { return Nanoseconds(word(slot, kTime).load()); }
  Origin origin(int slot) const {
    return {word(slot, kOrigin).load(), (word(slot, kFlags).load() & 1) != 0};
  }

 private:
  static constexpr std::size_t kHead = 4096;
  enum Field { kStamp, kTime, kOrigin, kFlags };
  std::atomic_ref<std::uint64_t> word(int slot, Field field) const {
    return std::atomic_ref(reinterpret_cast<std::uint64_t*>(memory_ + 64 * (slot + 1))[field]);
  }

  std::byte* memory_;
  FrameShape shape_;
};

}  // namespace davit::rtc
