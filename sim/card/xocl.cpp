#include "sim/card/xocl.h"

#include <ert.h>
#include <libdrm/drm.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xocl_ioctl.h>
#include <xrt_mem.h>

#include <cerrno>
#include <cstring>

namespace davit::sim {
namespace {

constexpr std::uint64_t kPage = 4096;
constexpr int kHandleShift = 32;

std::uint64_t whole_pages(std::uint64_t size) { return (size + kPage - 1) / kPage * kPage; }

template <class Request>
Request& as(void* argument) {
  return *static_cast<Request*>(argument);
}

// ioctls pass pointers as integers.
std::span<char> user_bytes(std::uint64_t pointer, std::uint64_t size) {
  return {reinterpret_cast<char*>(pointer), size};  // NOLINT(performance-no-int-to-ptr)
}

bool within(std::span<char> bytes, std::uint64_t offset, std::uint64_t size) {
  return offset <= bytes.size() && size <= bytes.size() - offset;
}

int copy_out(std::span<char> from, std::uint64_t offset, std::span<char> to) {
  if (!within(from, offset, to.size())) return EINVAL;
  std::memcpy(to.data(), from.data() + offset, to.size());
  return 0;
}

template <class T>
T register_at(const char* registers, unsigned offset) {
  T value{};
  std::memcpy(&value, registers + offset, sizeof value);
  return value;
}

}  // namespace

XoclFile::~XoclFile() {
  for (const auto& [handle, buffer] : buffers_) release(buffer);
}

int XoclFile::ioctl(unsigned long request, void* argument) {
  const std::scoped_lock lock(mutex_);
  if (!card_->present()) return ENODEV;
  switch (request) {
    case DRM_IOCTL_VERSION:
    case DRM_IOCTL_XOCL_USAGE_STAT:
      return 0;
    case DRM_IOCTL_XOCL_READ_AXLF: {
      const auto& load = as<drm_xocl_axlf>(argument);
      return card_->load(*load.xclbin, (load.flags & XOCL_AXLF_FORCE_PROGRAM) != 0);
    }
    case DRM_IOCTL_XOCL_HOT_RESET:
      return card_->reset();
    case DRM_IOCTL_XOCL_CTX: {
      const auto& context = as<drm_xocl_ctx>(argument);
      if (context.op == XOCL_CTX_OP_ALLOC_CTX) return card_->open_context(context.xclbin_id);
      if (context.op != XOCL_CTX_OP_FREE_CTX) return EINVAL;
      card_->close_context();
      return 0;
    }
    case DRM_IOCTL_XOCL_CREATE_BO: {
      auto& create = as<drm_xocl_create_bo>(argument);
      return create_buffer(create.size, create.flags, create.handle);
    }
    case DRM_IOCTL_XOCL_USERPTR_BO: {
      auto& wrap = as<drm_xocl_userptr_bo>(argument);
      return add_buffer({.host = user_bytes(wrap.addr, wrap.size), .flags = wrap.flags},
                        wrap.handle);
    }
    case DRM_IOCTL_XOCL_PREAD_UNMGD: {
      const auto& read = as<drm_xocl_pread_unmgd>(argument);
      return card_->read_memory(read.paddr, user_bytes(read.data_ptr, read.size));
    }
    case DRM_IOCTL_XOCL_PWRITE_UNMGD: {
      const auto& write = as<drm_xocl_pwrite_unmgd>(argument);
      return card_->write_memory(write.paddr, user_bytes(write.data_ptr, write.size));
    }
    case DRM_IOCTL_XOCL_EXECBUF:
      return execute(as<drm_xocl_execbuf>(argument).exec_bo_handle);
    case DRM_IOCTL_GEM_CLOSE:
    case DRM_IOCTL_XOCL_INFO_BO:
    case DRM_IOCTL_XOCL_MAP_BO:
    case DRM_IOCTL_XOCL_SYNC_BO:
    case DRM_IOCTL_XOCL_PREAD_BO:
    case DRM_IOCTL_XOCL_PWRITE_BO:
      // All of these start with the buffer's handle.
      return buffer_ioctl(request, as<std::uint32_t>(argument), argument);
    default:
      return ENOTTY;
  }
}

int XoclFile::buffer_ioctl(unsigned long request, std::uint32_t handle, void* argument) {
  const auto found = buffers_.find(handle);
  if (found == buffers_.end()) return ENOENT;
  const Buffer& buffer = found->second;
  switch (request) {
    case DRM_IOCTL_GEM_CLOSE:
      release(buffer);
      buffers_.erase(found);
      return 0;
    case DRM_IOCTL_XOCL_INFO_BO:
      as<drm_xocl_info_bo>(argument) = {handle, buffer.flags, buffer.host.size(),
                                        buffer.address.value_or(UINT64_MAX)};
      return 0;
    case DRM_IOCTL_XOCL_MAP_BO:
      as<drm_xocl_map_bo>(argument).offset = std::uint64_t{handle} << kHandleShift;
      return 0;
    case DRM_IOCTL_XOCL_SYNC_BO: {
      const auto& sync = as<drm_xocl_sync_bo>(argument);
      if (!buffer.address || !within(buffer.host, sync.offset, sync.size)) return EINVAL;
      const std::span part = buffer.host.subspan(sync.offset, sync.size);
      const std::uint64_t address = *buffer.address + sync.offset;
      return sync.dir == DRM_XOCL_SYNC_BO_TO_DEVICE ? card_->write_memory(address, part)
                                                    : card_->read_memory(address, part);
    }
    case DRM_IOCTL_XOCL_PREAD_BO: {
      const auto& read = as<drm_xocl_pread_bo>(argument);
      return copy_out(buffer.host, read.offset, user_bytes(read.data_ptr, read.size));
    }
    default: {
      const auto& write = as<drm_xocl_pwrite_bo>(argument);
      if (!within(buffer.host, write.offset, write.size)) return EINVAL;
      return copy_out(user_bytes(write.data_ptr, write.size), 0,
                      buffer.host.subspan(write.offset, write.size));
    }
  }
}

int XoclFile::create_buffer(std::uint64_t size, std::uint32_t flags, std::uint32_t& handle) {
  const int fd = ::memfd_create("xocl-buffer", MFD_CLOEXEC);
  void* host = ::ftruncate(fd, static_cast<off_t>(size)) == 0
                   ? ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                   : MAP_FAILED;
  if (host == MAP_FAILED) {
    ::close(fd);
    return ENOMEM;
  }
  return add_buffer({.host = {static_cast<char*>(host), size}, .fd = fd, .flags = flags}, handle);
}

int XoclFile::add_buffer(Buffer buffer, std::uint32_t& handle) {
  if ((buffer.flags & XCL_BO_FLAGS_EXECBUF) == 0) {
    const auto room = card_->room_in_bank(buffer.flags & XRT_BO_FLAGS_MEMIDX_MASK);
    if (room) buffer.address = place_on_card(whole_pages(buffer.host.size()), *room);
    if (!buffer.address) {
      release(buffer);
      return room ? ENOMEM : EINVAL;
    }
  }
  handle = ++last_handle_;
  buffers_[handle] = buffer;
  return 0;
}

// The card's locks keep out other files' buffers, but not this file's own.
std::optional<std::uint64_t> XoclFile::place_on_card(std::uint64_t size, Hardware::Range room) {
  std::map<std::uint64_t, std::uint64_t> own{{room.end, room.end}};
  for (const auto& [handle, buffer] : buffers_) {
    if (buffer.address) own[*buffer.address] = *buffer.address + whole_pages(buffer.host.size());
  }
  std::uint64_t gap = room.start;
  for (const auto& [start, end] : own) {
    if (const auto address = card_->allocate(size, gap, std::min(start, room.end))) return address;
    gap = std::max(gap, end);
  }
  return std::nullopt;
}

void XoclFile::release(const Buffer& buffer) {
  if (buffer.address) card_->free(*buffer.address, whole_pages(buffer.host.size()));
  if (buffer.fd < 0) return;
  ::munmap(buffer.host.data(), buffer.host.size());
  ::close(buffer.fd);
}

int XoclFile::mappable(off_t offset) {
  const std::scoped_lock lock(mutex_);
  const auto found = buffers_.find(static_cast<std::uint32_t>(offset >> kHandleShift));
  return found == buffers_.end() ? -1 : found->second.fd;
}

int XoclFile::execute(std::uint32_t handle) {
  const auto found = buffers_.find(handle);
  if (found == buffers_.end() || found->second.host.size() < kPage) return EINVAL;
  char* const bytes = found->second.host.data();
  auto& command = as<ert_start_kernel_cmd>(bytes);
  using Run = Hardware::Run;
  Run run = command.opcode == ERT_CONFIGURE ? Run::done : Run::failed;
  if (command.opcode == ERT_START_CU) {
    const char* registers = bytes + offsetof(ert_start_kernel_cmd, data) +
                            (command.extra_cu_masks * sizeof(command.cu_mask));
    run = card_->run({register_at<std::uint64_t>(registers, kRegisterA),
                      register_at<std::uint64_t>(registers, kRegisterB),
                      register_at<std::uint64_t>(registers, kRegisterOut),
                      register_at<std::uint32_t>(registers, kRegisterN)});
  }
  hung_ = run == Run::hung;
  if (hung_) return 0;
  command.state = run == Run::done ? ERT_CMD_STATE_COMPLETED : ERT_CMD_STATE_ERROR;
  return 0;
}

}  // namespace davit::sim
