// The file of an ImageStreamIO stream, as versions 1.05 and 2.00 lay it out on 64-bit Linux.
#pragma once

#include <semaphore.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <ctime>

namespace davit::rtc {

enum class MilkType : std::uint8_t {
  uint8 = 1,
  int8,
  uint16,
  int16,
  uint32,
  int32,
  uint64,
  int64,
  float32,
  float64
};

// The library's IMAGE_METADATA. The values follow it.
struct MilkHeader {
  std::array<char, 32> version;
  std::array<char, 80> name;
  std::uint8_t axes;
  std::array<std::uint32_t, 3> size;  // The fastest axis is the first.
  std::uint64_t values;
  MilkType type;
  std::uint64_t kind;
  timespec created, accessed, acquired, written;
  std::int32_t creator, owner;
  std::uint8_t shared;
  std::uint64_t inode;
  std::int8_t gpu;  // -1 for the host's memory.
  std::uint8_t status;
  std::uint64_t flags;
  std::uint8_t logging;
  std::uint16_t semaphores, traces;
  std::uint64_t frames;  // cnt0
  std::uint64_t slice;   // cnt1: of a cube, the one that was written last.
  std::uint64_t events;
  std::uint8_t writing;
  std::uint16_t keywords;
  std::uint32_t history, history_index;  // The circular buffer of earlier frames.
  std::uint64_t history_cycles;
  std::uint64_t value_bytes;  // Of all values.
  std::array<char, 64> gpu_handle;
};
static_assert(offsetof(MilkHeader, type) == 136 && offsetof(MilkHeader, frames) == 264 &&
              offsetof(MilkHeader, writing) == 288 && sizeof(MilkHeader) == 384);

// Offsets of what follows the values, in version 2.00.
struct MilkLayout {
  static constexpr std::size_t kKeywordBytes = 128;
  static constexpr std::size_t kTraceBytes = 64;

  explicit MilkLayout(const MilkHeader& header) {
    const auto take = [this](std::size_t bytes) {
      const std::size_t start = end;
      end += (bytes + 7) / 8 * 8;
      return start;
    };
    take(sizeof header + header.value_bytes);
    take(kKeywordBytes * header.keywords);
    semaphores = take(sizeof(sem_t) * (header.semaphores + 1));  // The last is the logger's.
    readers = take(sizeof(std::int32_t) * header.semaphores);
    writers = take(sizeof(std::int32_t) * header.semaphores);
    for (int word = 0; word < 2; ++word) take(sizeof(std::uint32_t) * header.semaphores);
    take(kTraceBytes * header.traces);
    // A cube that is a circular buffer in time has two times and a count for each slice.
    if ((header.kind & 0xf000f) == 0x20001) take(std::size_t{40} * header.size[2]);
    take(std::size_t{48} * header.history);
    history = take(header.value_bytes * header.history);
  }

  std::size_t end = 0;
  std::size_t semaphores, readers, writers, history;
};

}  // namespace davit::rtc
