// The calls of AMD's xocl driver, as they are numbered from XRT 2.16 on. Current packages of XRT do
// not install its header.
#pragma once

#include <sys/ioctl.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace davit::ckpt::xocl {

struct Version {
  std::array<int, 3> numbers;
  std::size_t name_length;
  char* name;
  std::array<std::uint64_t, 4> other_texts;
};
struct CloseBuffer {
  std::uint32_t handle;
  std::uint32_t unused;
};
struct CreateBuffer {
  std::uint64_t size;
  std::uint32_t handle;
  std::uint32_t flags;
  std::uint32_t unused;
};
struct WrapMemory {
  std::uint64_t address;
  CreateBuffer buffer;
};
struct MapBuffer {
  std::uint32_t handle;
  std::uint64_t offset;
};
struct DescribeBuffer {
  std::uint32_t handle;
  std::uint32_t flags;
  std::uint64_t size;
  std::uint64_t card_address;
};
struct Transfer {
  std::uint64_t unused;
  std::uint64_t card_address;
  std::uint64_t size;
  const void* memory;
};
struct Load {
  const void* image;
  std::array<std::uint64_t, 4> settings;
};
struct CreateContext {
  const Load* load;
  std::uint32_t quality;
  std::uint32_t context;
};
// A compute unit, in a hardware context.
struct OpenUnit {
  std::uint32_t context;
  std::array<char, 64> name;
  std::uint32_t flags;
  std::uint32_t unit;
};
struct CloseUnit {
  std::uint32_t context;
  std::uint32_t unit;
};
// The same without a hardware context, as older programs do it.
struct PlainUnit {
  enum : std::uint32_t { open, close } action;
  std::array<char, 16> uuid;
  std::uint32_t unit;
  std::uint32_t flags;
  std::uint32_t unused;
};

constexpr unsigned long request(unsigned number, std::size_t size) {
  return _IOC(_IOC_READ | _IOC_WRITE, 'd', 0x40 + number, size);
}

inline constexpr unsigned long kVersion = _IOWR('d', 0, Version);
inline constexpr unsigned long kCloseBuffer = _IOW('d', 9, CloseBuffer);
inline constexpr unsigned long kCreateBuffer = request(0, sizeof(CreateBuffer));
inline constexpr unsigned long kWrapMemory = request(1, sizeof(WrapMemory));
inline constexpr unsigned long kMapBuffer = request(2, sizeof(MapBuffer));
inline constexpr unsigned long kSyncBuffer = request(3, 32);
inline constexpr unsigned long kDescribeBuffer = request(4, sizeof(DescribeBuffer));
inline constexpr unsigned long kWriteBuffer = request(5, 32);
inline constexpr unsigned long kReadBuffer = request(6, 32);
inline constexpr unsigned long kPlainUnit = request(8, sizeof(PlainUnit));
inline constexpr unsigned long kCreateContext = request(9, sizeof(CreateContext));
inline constexpr unsigned long kDestroyContext = request(10, sizeof(std::uint32_t));
inline constexpr unsigned long kOpenUnit = request(11, sizeof(OpenUnit));
inline constexpr unsigned long kCloseUnit = request(12, sizeof(CloseUnit));
inline constexpr unsigned long kDescribeCard = request(13, 84);
inline constexpr unsigned long kReadCard = request(14, sizeof(Transfer));
inline constexpr unsigned long kWriteCard = request(15, sizeof(Transfer));
inline constexpr unsigned long kRun = request(17, 40);
inline constexpr unsigned long kRunInContext = request(18, 40);  // It starts with the context.
inline constexpr unsigned long kLoad = request(20, sizeof(Load));
inline constexpr unsigned long kCopyBuffer = request(25, 32);

// A buffer's flags have its bank and its context below its kind.
inline constexpr std::uint32_t kPlaceMask = 0xffffff;
inline constexpr std::uint32_t kCardOnly = 1U << 28;
inline constexpr std::uint32_t kHostOnly = 1U << 29;
inline constexpr std::uint32_t kPeerToPeer = 1U << 30;
inline constexpr std::uint32_t kCommand = 1U << 31;

inline constexpr std::uint64_t kPage = 4096;
inline constexpr std::uint64_t kNoAddress = ~std::uint64_t{0};

}  // namespace davit::ckpt::xocl
