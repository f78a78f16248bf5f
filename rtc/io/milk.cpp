#include "rtc/io/milk.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "common/text.h"
#include "rtc/core/buffer.h"
#include "rtc/io/milk_layout.h"
#include "rtc/io/shared_file.h"

namespace davit::rtc {
namespace {

constexpr std::string_view kMilkVersion = "2.00";
// It has the same header, but its semaphores lie in files of their own. So it is only read.
constexpr std::string_view kOlderMilkVersion = "1.05";
constexpr int kMilkSemaphores = 10;
constexpr int kMostPosts = 10;

// Calls `visit` with a value of that type, if it is a real one.
template <class Visit>
void with_type(MilkType type, const Visit& visit) {
  std::apply(
      [&](auto... values) {
        int code = 0;
        ((++code == static_cast<int>(type) ? visit(values) : void()), ...);
      },
      std::tuple<std::uint8_t, std::int8_t, std::uint16_t, std::int16_t, std::uint32_t,
                 std::int32_t, std::uint64_t, std::int64_t, float, double>());
}

std::size_t size_of(MilkType type) {
  std::size_t bytes = 0;
  with_type(type, [&](auto value) { bytes = sizeof value; });
  return bytes;
}

MilkType type_to_write(FrameShape shape) {
  return shape.value_bytes == 2 ? MilkType::uint16 : MilkType::float32;
}

std::string_view version_of(const MilkHeader& header) {
  return {header.version.data(), ::strnlen(header.version.data(), header.version.size())};
}

FrameShape frame_of(const MilkHeader& header) {
  return {header.size[0], header.axes > 1 ? header.size[1] : 1, sizeof(float)};
}
std::size_t slices_of(const MilkHeader& header) { return header.axes > 2 ? header.size[2] : 1; }

// All that must hold before a value is touched. The loop's thread asks this for each frame.
bool fits(const MilkHeader& header, FrameShape shape, bool writes, std::size_t capacity) {
  const FrameShape found = frame_of(header);
  const std::size_t bytes = shape.values() * size_of(header.type);
  if (found.values() != shape.values() || (shape.height > 1 && found.height != shape.height) ||
      bytes == 0)
    return false;
  if (header.gpu != -1 || slices_of(header) == 0 ||
      slices_of(header) > (capacity - sizeof header) / bytes)
    return false;
  if (!writes) return version_of(header) == kMilkVersion || version_of(header) == kOlderMilkVersion;
  return version_of(header) == kMilkVersion && header.type == type_to_write(shape) &&
         header.value_bytes == bytes && MilkLayout(header).end <= capacity;
}

std::string title_of(const Path& path) { return "the stream " + path.native(); }

Result<MilkHeader> read_milk_header(const Fd& file, const Path& path) {
  MilkHeader header{};
  struct stat info{};
  if (::pread(file.get(), &header, sizeof header, 0) != sizeof header ||
      ::fstat(file.get(), &info) != 0 || version_of(header).empty()) {
    return fail(ErrorKind::invalid, "{} is not a whole ImageStreamIO stream", path.native());
  }
  const std::string_view version = version_of(header);
  if (version != kMilkVersion && version != kOlderMilkVersion) {
    return fail(ErrorKind::invalid,
                R"({} has the layout of ImageStreamIO "{}", but Davit knows only {} and {})",
                title_of(path), printable(version), kOlderMilkVersion, kMilkVersion);
  }
  if (header.gpu != -1)
    return fail(ErrorKind::invalid, "{} lies on a GPU; make it in host memory", title_of(path));
  // Options of that library's build change the layout, but not the version.
  const std::size_t wanted =
      version == kMilkVersion ? MilkLayout(header).end : sizeof header + header.value_bytes;
  if (std::cmp_less(info.st_size, wanted))
    return fail(ErrorKind::invalid, "{} is cut short", title_of(path));
  if (version == kMilkVersion && std::cmp_greater(info.st_size, wanted)) {
    return fail(ErrorKind::invalid,
                "{} has {} bytes where ImageStreamIO {} has {}; Davit does not know the layouts of "
                "builds with DAO_COMPAT or IMAGESTRUCT_WRITEHISTORY",
                title_of(path), info.st_size, version, wanted);
  }
  return header;
}

Result<> check_milk(const Fd& file, const Path& path, FrameShape shape, bool writes,
                    std::size_t capacity) {
  const MilkHeader header = TRY(read_milk_header(file, path));
  if (fits(header, shape, writes, capacity)) return {};
  const std::string title = title_of(path);
  if (size_of(header.type) == 0)
    return fail(ErrorKind::invalid, "{} holds neither integers nor floats", title);
  if (writes && version_of(header) != kMilkVersion) {
    return fail(ErrorKind::invalid, "{} is of ImageStreamIO {}, but Davit writes only {}", title,
                kOlderMilkVersion, kMilkVersion);
  }
  if (writes && (header.type != type_to_write(shape) || slices_of(header) != 1)) {
    return fail(ErrorKind::invalid, "{} must be one image of {}", title,
                shape.value_bytes == 2 ? "uint16" : "float32");
  }
  if (fits(header, shape, writes, SIZE_MAX)) return fail("{} has grown; restart the loop", title);
  return fail(ErrorKind::conflict, "{} holds {} x {} values, not {} x {}", title,
              frame_of(header).height, frame_of(header).width, shape.height, shape.width);
}

Result<Fd> open_milk(const Path& path) {
  if (path_exists(path)) return open_file(path, O_RDWR | O_NOFOLLOW);
  return fail(ErrorKind::not_found,
              "there is no stream {}; start its writer first, or set MILK_SHM_DIR", path.native());
}

Result<std::unique_ptr<SharedFile>> map_milk(const Path& path, FrameShape shape, bool writes) {
  Fd file = TRY(open_milk(path));
  struct stat info{};
  if (::fstat(file.get(), &info) != 0) return fail_errno("cannot read {}", path.native());
  // A later one may have more keywords, or wider values.
  const std::size_t capacity = info.st_size + sizeof(double) * shape.values() + (1 << 18);
  const auto check = [=](const Fd& candidate) {
    return check_milk(candidate, path, shape, writes, capacity);
  };
  return SharedFile::map(path, std::move(file), {title_of(path), capacity, check, writes});
}

timespec milk_time() {
  timespec time{};
  ::clock_gettime(CLOCK_TAI, &time);
  return time;
}

// Others can read it, as far as its folder lets them, but only its owner can post or wait.
Result<> make_milk(const Path& path, FrameShape shape) {
  StagedFile staged = TRY(StagedFile::create(path.parent_path(), 0644));
  struct stat info{};
  ::stat(staged.path().c_str(), &info);
  MilkHeader header{.axes = 2,
                    .size = {shape.width, shape.height},
                    .values = shape.values(),
                    .type = type_to_write(shape),
                    .created = milk_time(),
                    .accessed = milk_time(),
                    .creator = ::getpid(),
                    .shared = 1,
                    .inode = info.st_ino,
                    .gpu = -1,
                    .semaphores = kMilkSemaphores,
                    .traces = kMilkSemaphores,
                    .value_bytes = shape.bytes()};
  kMilkVersion.copy(header.version.data(), header.version.size());
  path.stem().stem().native().copy(header.name.data(), header.name.size() - 1);
  const MilkLayout layout(header);
  const Buffer bytes(layout.end);
  *bytes.as<MilkHeader>() = header;
  for (int i = 0; i <= kMilkSemaphores; ++i)
    ::sem_init(reinterpret_cast<sem_t*>(bytes.data() + layout.semaphores) + i, 1, 0);
  for (const std::size_t pids : {layout.readers, layout.writers}) {
    std::fill_n(reinterpret_cast<std::int32_t*>(bytes.data() + pids), kMilkSemaphores, -1);
  }
  TRY(staged.append({bytes.as<char>(), bytes.size()}));
  return staged.commit(path, Survives::kill);
}

MilkHeader& header_in(const SharedFile& file) {
  return *reinterpret_cast<MilkHeader*>(file.data());
}

// A stream has one buffer, so each frame is copied, and kept only if the writer has left it alone.
class MilkReceiver final : public Receiver {
 public:
  MilkReceiver(std::unique_ptr<SharedFile> file, FrameShape shape)
      : file_(std::move(file)),
        memory_(Ring::bytes_for(shape)),
        ring_(memory_.data(), shape),
        taken_(settled_frame()) {}

  Ring ring() const override { return ring_; }
  Result<> follow() override { return file_->follow(); }

  void receive(std::optional<FrameNumber> /*last*/) override {
    const std::uint64_t frame = settled_frame();
    if (frame == 0 || frame == taken_) return;
    const Nanoseconds time = monotonic();
    const MilkHeader header = header_in(*file_);
    const FrameShape shape = ring_.shape();
    if (!fits(header, shape, false, file_->capacity())) return;
    auto* out = reinterpret_cast<float*>(ring_.claim(frame & kLastFrameNumber));
    with_type(header.type, [&]<class T>(T) {
      const T* in = reinterpret_cast<const T*>(file_->data() + sizeof header) +
                    header.slice % slices_of(header) * shape.values();
      std::transform(in, in + shape.values(), out,
                     [](T value) { return static_cast<float>(value); });
    });
    std::atomic_thread_fence(std::memory_order_acquire);
    if (settled_frame() != frame) return;
    taken_ = frame;
    ring_.publish(frame & kLastFrameNumber, static_cast<int>(shape.height), time);
  }

 private:
  // 0 while one is being written, and before the first.
  std::uint64_t settled_frame() const {
    MilkHeader& header = header_in(*file_);
    if (std::atomic_ref(header.writing).load(std::memory_order_acquire) != 0) return 0;
    return std::atomic_ref(header.frames).load(std::memory_order_acquire);
  }

  std::unique_ptr<SharedFile> file_;
  Buffer memory_;
  Ring ring_;
  std::uint64_t taken_;
};

class MilkSender final : public Sender {
 public:
  MilkSender(std::unique_ptr<SharedFile> file, FrameShape shape)
      : file_(std::move(file)), shape_(shape) {}

  Result<> follow() override { return file_->follow(); }

  bool send(FrameNumber /*frame*/, const void* values, Range rows, Origin /*origin*/) override {
    if (std::cmp_less(rows.end, shape_.height)) return true;
    MilkHeader& header = header_in(*file_);
    const MilkHeader before = header;
    if (!fits(before, shape_, true, file_->capacity())) return false;
    const MilkLayout layout(before);
    std::atomic_ref(header.writing).exchange(1);
    std::memcpy(file_->data() + sizeof header, values, shape_.bytes());
    if (before.history > 0) {
      const std::uint32_t index = (before.history_index + 1) % before.history;
      std::memcpy(file_->data() + layout.history + index * shape_.bytes(), values, shape_.bytes());
      header.history_index = index;
      header.history_cycles += index == 0 ? 1 : 0;
    }
    header.written = header.acquired = milk_time();
    std::atomic_ref(header.frames).fetch_add(1);
    std::atomic_ref(header.writing).store(0, std::memory_order_release);
    post(before.semaphores, layout);
    return fits(header, shape_, true, file_->capacity()) && file_->linked();
  }

 private:
  void post(int count, const MilkLayout& layout) const {
    std::fill_n(reinterpret_cast<std::int32_t*>(file_->data() + layout.writers), count, pid_);
    for (sem_t& semaphore :
         std::span(reinterpret_cast<sem_t*>(file_->data() + layout.semaphores), count + 1)) {
      int posts = 0;
      if (::sem_getvalue(&semaphore, &posts) == 0 && posts < kMostPosts) ::sem_post(&semaphore);
    }
  }

  std::unique_ptr<SharedFile> file_;
  FrameShape shape_;
  pid_t pid_ = ::getpid();
};

}  // namespace

Path milk_file(const std::string& name) {
  const char* chosen = std::getenv("MILK_SHM_DIR");
  std::error_code ignored;
  for (const Path folder : {chosen != nullptr ? chosen : "", "/milk/shm"}) {
    if (std::filesystem::is_directory(folder, ignored))
      return std::filesystem::absolute(folder, ignored) / (name + ".im.shm");
  }
  return "/tmp/" + name + ".im.shm";
}

Result<FrameShape> milk_shape(const Path& path) {
  return frame_of(TRY(read_milk_header(TRY(open_milk(path)), path)));
}

Result<std::unique_ptr<Receiver>> open_milk_receiver(const Path& path, FrameShape shape) {
  shape.value_bytes = sizeof(float);
  return std::make_unique<MilkReceiver>(TRY(map_milk(path, shape, false)), shape);
}

Result<std::unique_ptr<Sender>> open_milk_sender(const Path& path, FrameShape shape) {
  if (!path_exists(path)) TRY(make_milk(path, shape));
  return std::make_unique<MilkSender>(TRY(map_milk(path, shape, true)), shape);
}

}  // namespace davit::rtc
