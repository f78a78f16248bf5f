#include "rtc/io/ring_file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "common/log.h"
#include "rtc/core/buffer.h"
#include "rtc/io/shared_file.h"

namespace davit::rtc {
namespace {

std::string shape_text(FrameShape shape) {
  return fmt::format("{} x {} values of {} bytes", shape.height, shape.width, shape.value_bytes);
}

Result<Ring::Header> read_ring_header(const Fd& file, const Path& path) {
  Ring::Header found{};
  if (::pread(file.get(), &found, sizeof found, 0) != sizeof found || found.magic != Ring::kMagic) {
    return fail(ErrorKind::invalid, "{} is not a ring; name another file", path.native());
  }
  if (found.version != Ring::kVersion) {
    return fail(ErrorKind::conflict, "the ring {} has version {}, but this release knows only {}",
                path.native(), found.version, Ring::kVersion);
  }
  return found;
}

Result<> check_ring(const Fd& file, const Path& path, FrameShape shape) {
  struct stat info{};
  if (::fstat(file.get(), &info) != 0) return fail_errno("cannot read {}", path.native());
  if (S_ISREG(info.st_mode) && info.st_size == 0)
    return fail(ErrorKind::invalid, "{} is empty", path.native());
  const Ring::Header found = TRY(read_ring_header(file, path));
  if (found.shape != shape) {
    return fail(ErrorKind::conflict, "the ring {} holds {}, not {}; remove it if it is an old one",
                path.native(), shape_text(found.shape), shape_text(shape));
  }
  if (found != Ring::header_for(shape) || std::cmp_less(info.st_size, Ring::bytes_for(shape))) {
    return fail(ErrorKind::invalid, "the ring {} is damaged or cut short; remove it",
                path.native());
  }
  return {};
}

Result<Fd> open_or_make_ring(const Path& path, FrameShape shape) {
  Fd file = TRY(open_file(path, O_RDWR | O_CREAT | O_NOFOLLOW, 0600));
  if (!lock_byte(file, kMaking, F_WRLCK, F_OFD_SETLKW))
    return fail_errno("cannot lock {}", path.native());
  struct stat info{};
  if (::fstat(file.get(), &info) == 0 && S_ISREG(info.st_mode) && info.st_size == 0) {
    if (::fallocate(file.get(), 0, 0, static_cast<off_t>(Ring::bytes_for(shape))) != 0) {
      return fail_errno("cannot make the ring {}", path.native());
    }
    const Ring::Header header = Ring::header_for(shape);
    TRY(write_all(file, {reinterpret_cast<const char*>(&header), sizeof header}));
  }
  lock_byte(file, kMaking, F_UNLCK, F_OFD_SETLK);
  return file;
}

struct MappedRing {
  static Result<MappedRing> map(const Path& path, Fd file, FrameShape shape, bool writes,
                                bool pinned) {
    const auto check = [=](const Fd& candidate) { return check_ring(candidate, path, shape); };
    auto shared = TRY(SharedFile::map(
        path, std::move(file),
        {"the ring " + path.native(), Ring::bytes_for(shape), check, writes, pinned}));
    const Ring ring(shared->data(), shape);
    return MappedRing{std::move(shared), ring};
  }

  bool intact() const {
    std::atomic_thread_fence(std::memory_order_acquire);
    return *reinterpret_cast<const Ring::Header*>(file->data()) == Ring::header_for(ring.shape());
  }

  std::unique_ptr<SharedFile> file;
  Ring ring;
};

void copy_rows(const void* frame, Range rows, const Ring& to, int slot) {
  const std::size_t row = std::size_t{to.shape().width} * to.shape().value_bytes;
  std::memcpy(to.values(slot) + rows.first * row,
              static_cast<const std::byte*>(frame) + rows.first * row, rows.size() * row);
}

class RingReceiver : public Receiver {
 public:
  explicit RingReceiver(MappedRing mapped) : mapped_(std::move(mapped)) {}

  Ring ring() const override { return mapped_.ring; }
  bool intact() const override { return mapped_.intact(); }
  Result<> follow() override { return mapped_.file->follow(); }

 private:
  MappedRing mapped_;
};

// For a GPU, where the file's own pages cannot be pinned.
class CopyingRingReceiver final : public RingReceiver {
 public:
  explicit CopyingRingReceiver(MappedRing mapped)
      : RingReceiver(std::move(mapped)),
        source_(RingReceiver::ring()),
        memory_(Ring::bytes_for(source_.shape())),
        copy_(memory_.data(), source_.shape()) {
    receive({});
  }

  Ring ring() const override { return copy_; }

  void receive(std::optional<FrameNumber> /*last*/) override {
    for (int slot = 0; slot < Ring::kSlots; ++slot) {
      const auto [frame, rows] = source_.progress(slot);
      if (rows == 0 || std::cmp_greater(rows, copy_.shape().height) || Ring::slot_of(frame) != slot)
        continue;
      if (copy_.progress(slot).frame != frame) copy_.claim(frame, source_.origin(slot));
      const int copied = copy_.progress(slot).rows;
      if (copied >= rows) continue;
      copy_rows(source_.values(slot), {copied, rows}, copy_, slot);
      if (source_.still_holds(frame)) copy_.publish(frame, rows, source_.time(slot));
    }
  }

 private:
  Ring source_;
  Buffer memory_;
  Ring copy_;
};

class RingSender final : public Sender {
 public:
  explicit RingSender(MappedRing mapped) : mapped_(std::move(mapped)) {}

  bool send(FrameNumber frame, const void* values, Range rows, Origin origin) override {
    if (!mapped_.intact()) return false;
    const Ring& ring = mapped_.ring;
    if (rows.first == 0) ring.claim(frame, origin);
    copy_rows(values, rows, ring, Ring::slot_of(frame));
    ring.publish(frame, rows.end, monotonic());
    return mapped_.intact() && mapped_.file->linked();
  }

  Result<> follow() override { return mapped_.file->follow(); }

 private:
  MappedRing mapped_;
};

}  // namespace

Result<std::unique_ptr<Receiver>> open_ring_receiver(const Path& path, FrameShape shape,
                                                     Reader reader) {
  Fd file = TRY(open_or_make_ring(path, shape));
  struct statfs info{};
  const bool in_memory = ::fstatfs(file.get(), &info) == 0 && info.f_type == TMPFS_MAGIC;
  const bool copies = reader == Reader::gpu && !in_memory;
  MappedRing mapped =
      TRY(MappedRing::map(path, std::move(file), shape, false, reader == Reader::gpu && in_memory));
  if (!copies) return std::make_unique<RingReceiver>(std::move(mapped));
  log::warning(
      "a GPU cannot read {} in place, so each frame is copied first; put the ring in /dev/shm",
      path.native());
  return std::make_unique<CopyingRingReceiver>(std::move(mapped));
}

Result<std::unique_ptr<Sender>> open_ring_sender(const Path& path, FrameShape shape) {
  Fd file = TRY(open_or_make_ring(path, shape));
  return std::make_unique<RingSender>(
      TRY(MappedRing::map(path, std::move(file), shape, true, false)));
}

Result<FrameShape> ring_shape(const Path& path) {
  return TRY(read_ring_header(TRY(open_file(path, O_RDONLY | O_NOFOLLOW)), path)).shape;
}

}  // namespace davit::rtc
