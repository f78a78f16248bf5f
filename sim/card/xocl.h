#pragma once

#include <sys/types.h>

#include <atomic>
#include <map>
#include <mutex>

#include "sim/card/hardware.h"

namespace davit::sim {

// One open file of Xilinx's xocl kernel driver: the ioctls of xocl_ioctl.h that XRT needs to load
// an image, move buffers and run kernels. A kernel has finished when its ioctl returns.
// Thread-safe.
class XoclFile {
 public:
  explicit XoclFile(std::unique_ptr<Hardware> card) : card_(std::move(card)) {}
  ~XoclFile();

  // Returns 0 or an errno value.
  int ioctl(unsigned long request, void* argument);
  // The descriptor to map for an offset that MAP_BO gave, or -1.
  int mappable(off_t offset);
  // Whether the last command will never end.
  bool hung() const { return hung_; }

 private:
  struct Buffer {
    std::span<char> host;
    int fd = -1;  // Behind `host`, unless that is the caller's own memory.
    std::uint32_t flags = 0;
    std::optional<std::uint64_t> address;  // Commands have none.
  };

  int add_buffer(Buffer buffer, std::uint32_t& handle);
  int create_buffer(std::uint64_t size, std::uint32_t flags, std::uint32_t& handle);
  std::optional<std::uint64_t> place_on_card(std::uint64_t size, Hardware::Range room);
  void release(const Buffer& buffer);
  int buffer_ioctl(unsigned long request, std::uint32_t handle, void* argument);
  int execute(std::uint32_t handle);

  std::mutex mutex_;
  std::unique_ptr<Hardware> card_;
  std::map<std::uint32_t, Buffer> buffers_;
  std::uint32_t last_handle_ = 0;
  std::atomic<bool> hung_ = false;
};

}  // namespace davit::sim
