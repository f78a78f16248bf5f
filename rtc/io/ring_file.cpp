#include "rtc/io/ring_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

namespace davit::rtc {
namespace {

// Locks on single bytes of the file.
enum LockedByte { kMaking, kWriting };

bool lock_byte(const Fd& file, LockedByte byte, short type, int command) {
  const struct flock lock{.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
  return ::fcntl(file.get(), command, &lock) == 0;
}

std::string shape_text(FrameShape shape) {
  return fmt::format("{} x {} values of {} bytes", shape.height, shape.width, shape.value_bytes);
}

Result<> make_or_check(const Fd& file, const Path& path, FrameShape shape) {
  const Ring::Header wanted = Ring::header_for(shape);
  const auto size = static_cast<off_t>(Ring::bytes_for(shape));
  struct stat info{};
  if (::fstat(file.get(), &info) != 0) return fail_errno("cannot read {}", path.native());
  if (S_ISREG(info.st_mode) && info.st_size == 0) {
    // Without the space, a later write to the mapping would kill the loop.
    if (::fallocate(file.get(), 0, 0, size) == 0) {
      return write_all(file, {reinterpret_cast<const char*>(&wanted), sizeof wanted});
    }
    return fail_errno("cannot make the ring {}", path.native());
  }
  Ring::Header found{};
  if (::pread(file.get(), &found, sizeof found, 0) != sizeof found || found.magic != Ring::kMagic) {
    return fail(ErrorKind::invalid, "{} is not a ring; name another file", path.native());
  }
  if (found.version != Ring::kVersion) {
    return fail(ErrorKind::conflict, "the ring {} has version {}, but this release knows only {}",
                path.native(), found.version, Ring::kVersion);
  }
  if (found.shape != shape) {
    return fail(ErrorKind::conflict, "the ring {} holds {}, not {}; remove it if it is an old one",
                path.native(), shape_text(found.shape), shape_text(shape));
  }
  if (found.slots != wanted.slots || found.stride != wanted.stride || info.st_size < size) {
    return fail(ErrorKind::invalid, "the ring {} is damaged; remove it", path.native());
  }
  return {};
}

struct Unmap {
  void operator()(std::byte* memory) const { ::munmap(memory, bytes); }
  std::size_t bytes;
};

struct MappedRing {
  Fd file;
  std::unique_ptr<std::byte, Unmap> memory;
  Ring ring;
};

Result<MappedRing> map_ring(const Path& path, FrameShape shape) {
  Fd file = TRY(open_file(path, O_RDWR | O_CREAT | O_NOFOLLOW, 0600));
  if (!lock_byte(file, kMaking, F_WRLCK, F_OFD_SETLKW)) {
    return fail_errno("cannot lock {}", path.native());
  }
  TRY(make_or_check(file, path, shape));
  lock_byte(file, kMaking, F_UNLCK, F_OFD_SETLK);
  const std::size_t bytes = Ring::bytes_for(shape);
  void* mapped =
      ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file.get(), 0);
  if (mapped == MAP_FAILED) return fail_errno("cannot map {}", path.native());
  auto* memory = static_cast<std::byte*>(mapped);
  return MappedRing{std::move(file), {memory, {bytes}}, Ring(memory, shape)};
}

class RingReceiver final : public Receiver {
 public:
  explicit RingReceiver(MappedRing mapped) : mapped_(std::move(mapped)) {}
  Ring ring() const override { return mapped_.ring; }

 private:
  MappedRing mapped_;
};

class RingSender final : public Sender {
 public:
  explicit RingSender(MappedRing mapped) : mapped_(std::move(mapped)) {}

  bool send(FrameNumber frame, const void* values, Range rows, Origin origin) override {
    const Ring& ring = mapped_.ring;
    if (rows.first == 0) ring.claim(frame, origin);
    const std::size_t row = std::size_t{ring.shape().width} * ring.shape().value_bytes;
    std::memcpy(ring.values(Ring::slot_of(frame)) + rows.first * row,
                static_cast<const std::byte*>(values) + rows.first * row, rows.size() * row);
    ring.publish(frame, rows.end, monotonic());
    return true;
  }

 private:
  MappedRing mapped_;
};

}  // namespace

Result<std::unique_ptr<Receiver>> open_ring_receiver(const Path& path, FrameShape shape) {
  return std::make_unique<RingReceiver>(TRY(map_ring(path, shape)));
}

Result<std::unique_ptr<Sender>> open_ring_sender(const Path& path, FrameShape shape) {
  MappedRing mapped = TRY(map_ring(path, shape));
  if (!lock_byte(mapped.file, kWriting, F_WRLCK, F_OFD_SETLK)) {
    return fail(ErrorKind::conflict, "another process writes to the ring {}", path.native());
  }
  return std::make_unique<RingSender>(std::move(mapped));
}

}  // namespace davit::rtc
