#include "fpga/drivers/xrt/device.h"

#include <dlfcn.h>
#include <unistd.h>
#include <xrt/xrt_bo.h>
#include <xrt_ini.h>

#include <cstring>

// From 2.17 on, XRT no longer exports the C functions for these three. Every release still exports
// what they called, and no header declares that. A device's handle is its shim.
// NOLINTBEGIN(readability-identifier-naming)
int xclInternalResetDevice(xclDeviceHandle handle, xclResetKind kind);
namespace xocl {
class shim {
 public:
  ssize_t xclUnmgdPread(unsigned flags, void* bytes, size_t size, uint64_t address);
  ssize_t xclUnmgdPwrite(unsigned flags, const void* bytes, size_t size, uint64_t address);
};
}  // namespace xocl
// NOLINTEND(readability-identifier-naming)

namespace davit::fpga {
namespace {

// Such as /opt/xilinx/xrt/lib/libxrt_core.so.2.13.466.
Path linked_library() {
  Dl_info found{};
  ::dladdr(reinterpret_cast<void*>(&xclInternalResetDevice), &found);
  return std::filesystem::canonical(found.dli_fname);
}

// Older releases load their plugins from $XILINX_XRT/lib, which Debian's packages do not have.
Result<> point_at_xrt(const Path& scratch) {
  constexpr XrtRelease kFindsItself{2, 20};
  if (std::getenv("XILINX_XRT") != nullptr) return {};
  const Path libraries = linked_library().parent_path();
  Path root = libraries.parent_path();
  if (libraries.filename() != "lib") {
    if (linked_xrt_release() >= kFindsItself) return {};
    root = scratch / "xrt";
    TRY(make_folder(root));
    if (::symlink(libraries.c_str(), (root / "lib").c_str()) != 0 && errno != EEXIST) {
      return fail_errno("cannot create {}/lib", root.native());
    }
  }
  ::setenv("XILINX_XRT", root.c_str(), 1);
  return {};
}

std::string explain_load_error(int number) {
  switch (number) {
    case EOPNOTSUPP:
      return "the image was built for another shell";
    case EINVAL:
      return "the driver finds the image invalid for this shell";
    case EKEYREJECTED:
      return "the image's signature was rejected";
    case E2BIG:
      return "the image needs more host memory than is reserved for the card";
    case ETIMEDOUT:
      return "the card's management function does not answer";
    case EDEADLK:
      return "a compute unit is hung";
    default:
      return std::generic_category().message(number);
  }
}

Failure card_in_use() { return fail(ErrorKind::conflict, "another process is using the card"); }

::xocl::shim& shim_of(const xrt::device& device) {
  void* const handle = static_cast<xclDeviceHandle>(device);
  return *static_cast<::xocl::shim*>(handle);
}

}  // namespace

XrtRelease linked_xrt_release() {
  const std::string name = linked_library().filename();
  return XrtRelease::parse(name.substr(name.find(".so") + 3));
}

Result<XrtDevice> XrtDevice::open(const std::string& bdf, const Path& scratch) {
  TRY(point_at_xrt(scratch));
  // Otherwise XRT skips the load if the card's image claims the same UUID.
  xrt::ini::set("Runtime.force_program_xclbin", "true");
  return XrtDevice(bdf);
}

// Even by force, the driver skips such a load without a word while the image is locked.
Result<> XrtDevice::load(const Path& image) {
  if (xocl::image_is_locked(sysfs_)) return card_in_use();
  try {
    device_.load_xclbin(image.native());
  } catch (const std::system_error& error) {
    const int number = std::abs(error.code().value());
    return number == EBUSY ? card_in_use() : fail("{}", explain_load_error(number));
  }
  return xocl::image_is_locked(sysfs_) ? card_in_use() : Result<>();
}

Result<> XrtDevice::wipe(const MemoryTopology& topology) {
  for (const MemoryBank& bank : topology) {
    if (!bank.used) continue;
    const bool is_pool = bank.kind == MemoryBank::Kind::host;
    const std::uint64_t size =
        is_pool ? std::min(bank.size, sysfs_.number("host_mem_size")) : bank.size;
    TRY(about("cannot wipe memory " + bank.name, wipe_bank(bank, size)));
  }
  return {};
}

// Through buffers, which shells without DMA have too. One small buffer moves along the bank, behind
// a spacer that takes up what is done already and has no memory of its own on the host.
Result<> XrtDevice::wipe_bank(const MemoryBank& bank, std::uint64_t size) try {
  constexpr std::uint64_t kPiece = 16 << 20;
  using Flags = xrt::bo::flags;
  const bool is_pool = bank.kind == MemoryBank::Kind::host;
  for (std::uint64_t done = 0; done < size; done += kPiece) {
    const xrt::bo spacer =
        done == 0
            ? xrt::bo()
            : xrt::bo(device_, done, is_pool ? Flags::host_only : Flags::device_only, bank.index);
    xrt::bo piece(device_, std::min(kPiece, size - done),
                  is_pool ? Flags::host_only : Flags::normal, bank.index);
    if (piece.address() != bank.address + done) {
      return fail("the driver put a buffer at {:#x}, not at {:#x}", piece.address(),
                  bank.address + done);
    }
    std::memset(piece.map(), 0, piece.size());
    piece.sync(XCL_BO_SYNC_BO_TO_DEVICE);
  }
  return {};
} catch (const std::exception& error) {
  return fail("{}", error.what());
}

Result<> XrtDevice::reset() {
  const int status = xclInternalResetDevice(device_, XCL_USER_RESET);
  if (status != 0) return fail("{}", std::generic_category().message(std::abs(status)));
  return {};
}

Result<> XrtDevice::read_memory(std::uint64_t address, std::span<char> bytes) {
  if (shim_of(device_).xclUnmgdPread(0, bytes.data(), bytes.size(), address) >= 0) return {};
  return fail_errno("cannot read the card's memory at {:#x}", address);
}

Result<> XrtDevice::write_memory(std::uint64_t address, std::string_view bytes) {
  if (shim_of(device_).xclUnmgdPwrite(0, bytes.data(), bytes.size(), address) >= 0) return {};
  return fail_errno("cannot write the card's memory at {:#x}", address);
}

}  // namespace davit::fpga
