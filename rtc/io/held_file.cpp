#include "rtc/io/held_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "common/periodic_thread.h"

namespace davit::rtc {
namespace {

class HeldFile {
 public:
  // `offset` is that of a page.
  HeldFile(Fd file, std::size_t offset, std::size_t bytes)
      : file_(std::move(file)), offset_(offset), bytes_(bytes) {}
  HeldFile(const HeldFile&) = delete;
  ~HeldFile() {
    watcher_.stop();
    if (memory_ != nullptr) ::munmap(memory_, bytes_);
  }

  Result<std::byte*> hold() {
    // The lease's own signal would end the process. This one is ignored.
    const bool leased = ::fcntl(file_.get(), F_SETSIG, SIGURG) == 0 &&
                        ::fcntl(file_.get(), F_SETLEASE, F_RDLCK) == 0;
    struct stat info{};
    if (::fstat(file_.get(), &info) != 0) return fail_errno("cannot read it");
    if (std::cmp_less(info.st_size, offset_ + bytes_)) return cut_short();
    if (!leased) return memory_ = TRY(read_copy());
    memory_ = TRY(map(PROT_READ, MAP_SHARED, file_.get(), offset_));
    watcher_.start([this] { return watch(); });
    return memory_;
  }

 private:
  static Failure cut_short() { return fail(ErrorKind::invalid, "it is cut short"); }

  Result<std::byte*> map(int access, int flags, int fd, std::size_t offset) const {
    void* memory = ::mmap(nullptr, bytes_, access, flags, fd, static_cast<off_t>(offset));
    if (memory == MAP_FAILED) return fail_errno("cannot map it");
    ::madvise(memory, bytes_, MADV_HUGEPAGE);
    // A disk's error is found here, and not by a SIGBUS. Before Linux 5.14 this is EINVAL.
    constexpr int kPopulateRead = 22;
    if (fd < 0 || ::madvise(memory, bytes_, kPopulateRead) == 0 || errno == EINVAL)
      return static_cast<std::byte*>(memory);
    Failure failure = fail_errno("cannot read it");
    ::munmap(memory, bytes_);
    return failure;
  }

  Result<std::byte*> read_copy() const {
    std::byte* copy = TRY(map(PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    for (std::size_t done = 0; done < bytes_;) {
      const ssize_t count =
          ::pread(file_.get(), copy + done, bytes_ - done, static_cast<off_t>(offset_ + done));
      if (count > 0) done += count;
      if (count > 0 || (count < 0 && errno == EINTR)) continue;
      Failure failure = count == 0 ? cut_short() : fail_errno("cannot read it");
      ::munmap(copy, bytes_);
      return failure;
    }
    return copy;
  }

  // The writer waits for fs.lease-break-time, 45 s by default, so a failure can be tried again.
  Duration watch() {
    if (!file_) return 24h;
    if (::fcntl(file_.get(), F_GETLEASE) == F_RDLCK) return 50ms;
    const Result<std::byte*> copy = read_copy();
    if (!copy) return 1s;
    // In one step, so that a reader finds the same bytes at any moment.
    if (::mremap(*copy, bytes_, bytes_, MREMAP_MAYMOVE | MREMAP_FIXED, memory_) == MAP_FAILED) {
      ::munmap(*copy, bytes_);
      return 1s;
    }
    ::fcntl(file_.get(), F_SETLEASE, F_UNLCK);
    file_ = Fd();
    return 24h;
  }

  Fd file_;
  std::size_t offset_, bytes_;
  std::byte* memory_ = nullptr;
  PeriodicThread watcher_;
};

}  // namespace

Result<std::shared_ptr<std::byte>> hold_file(Fd file, std::size_t offset, std::size_t bytes) {
  const std::size_t lead = offset % static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  const auto held = std::make_shared<HeldFile>(std::move(file), offset - lead, lead + bytes);
  std::byte* start = TRY(held->hold());
  return std::shared_ptr<std::byte>(held, start + lead);
}

}  // namespace davit::rtc
