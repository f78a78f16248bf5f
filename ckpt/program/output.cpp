#include "ckpt/program/output.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ckpt/program/file_parts.h"

namespace davit::ckpt::program {
namespace {

constexpr Duration kDrainPatience = 30s;
constexpr std::uint64_t kSearchedBytes = 64 << 10;

struct stat status_of(int fd) {
  struct stat status{};
  ::fstat(fd, &status);
  return status;
}

Result<std::string> read_end(const Fd& file, std::uint64_t end) {
  const std::uint64_t length = std::min(end, kSearchedBytes);
  return read_part(file, end - length, length);
}

// With its newline, if it has one.
std::string_view first_line(std::string_view text) {
  return text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
}

// The lines of others stay, such as Slurm's notices. srun --label puts a rank before the program's.
std::string without_lines(std::string_view text, std::string_view unwanted) {
  std::string kept;
  while (!text.empty() && !unwanted.empty()) {
    const std::string_view line = first_line(unwanted);
    const std::size_t label = !text.starts_with(line) && text.starts_with("0: ") ? 3 : 0;
    if (text.substr(label).starts_with(line)) {
      text.remove_prefix(label + line.size());
      unwanted.remove_prefix(line.size());
    } else {
      kept += first_line(text);
      text.remove_prefix(first_line(text).size());
    }
  }
  return kept += text;
}

}  // namespace

std::size_t count_outputs() {
  const struct stat out = status_of(STDOUT_FILENO);
  const struct stat err = status_of(STDERR_FILENO);
  return out.st_dev == err.st_dev && out.st_ino == err.st_ino ? 1 : 2;
}

Result<std::unique_ptr<Output>> Output::open(int destination, const Path& log,
                                             const Path& job_file) {
  Fd file = TRY(open_file(log, O_RDWR | O_CREAT | O_APPEND, 0600));
  return std::make_unique<Output>(destination, std::move(file), job_file, TRY(make_pipe()));
}

Output::Output(int destination, Fd log, Path job_file, Pipe pipe)
    : destination_(::fcntl(destination, F_DUPFD_CLOEXEC, 0)),
      log_(std::move(log)),
      job_file_(std::move(job_file)),
      pipe_(std::move(pipe)),
      pipe_inode_(status_of(pipe_.read_end.get()).st_ino) {}

Result<Fd> Output::open_destination_file() const {
  const bool is_file = S_ISREG(status_of(destination_.get()).st_mode);
  const Path path = is_file ? Path(fmt::format("/proc/self/fd/{}", destination_.get())) : job_file_;
  Fd file = TRY(open_file(path, O_RDWR | O_APPEND | O_NONBLOCK));
  if (!S_ISREG(status_of(file.get()).st_mode)) return fail("{} is no file", path.native());
  return file;
}

Result<> Output::remove_lines(const Fd& file, const OutputMark& mark) const {
  if (size_of(log_) <= mark.length) return {};
  const std::string unwanted = TRY(read_part(log_, mark.length, size_of(log_) - mark.length));
  const std::string since = TRY(read_part(file, mark.tail.size, size_of(file) - mark.tail.size));
  const std::string kept = without_lines(since, unwanted);
  if (kept.size() == since.size()) return {};
  TRY(cut_at(file, mark.tail.size));
  TRY(write_all(file, kept));
  ::lseek(destination_.get(), 0, SEEK_END);
  return {};
}

Result<> Output::go_back_to(const OutputMark& mark) {
  std::uint64_t sum = 0;
  Result<> read = for_each_piece(log_, 0, mark.length, [&](std::string_view piece) {
    sum = checksum(piece, sum);
    return Result<>();
  });
  if (!read && read.error().kind != ErrorKind::invalid) return read;
  if (!read || sum != mark.sum) {
    TRY(cut_at(log_, 0));
    return fail(ErrorKind::invalid, "the log of its earlier output is damaged");
  }
  const Result<Fd> file = open_destination_file();
  if (mark.in_file && file && still_has(*file, mark.tail)) {
    TRY(remove_lines(*file, mark));
  } else if (::isatty(destination_.get()) == 0) {
    TRY(copy_part(log_, 0, mark.length, destination_));
  }
  const MutexLock lock(mutex_);
  logged_ = mark.length;
  sum_ = mark.sum;
  return cut_at(log_, mark.length);
}

void Output::start() {
  pipe_.write_end = Fd();
  thread_ = std::thread([this] { pump(); });
}

// A full disk must not stop the program, so the bytes wait here until there is room again.
Result<> Output::write_log() {
  TRY(log_whole_);
  Result<> written = about("cannot log its output", write_all(log_, unlogged_));
  if (written) {
    logged_ += unlogged_.size();
    sum_ = checksum(unlogged_, sum_);
  } else if (cut_at(log_, logged_) && unlogged_.size() < kReadLimit) {
    return written;
  }
  unlogged_.clear();
  log_whole_ = written;
  return written;
}

// While the destination has no room, the program waits for it and loses nothing.
Result<> Output::deliver(std::string_view piece) {
  while (!piece.empty()) {
    const ssize_t written = ::write(destination_.get(), piece.data(), piece.size());
    if (written >= 0) {
      piece.remove_prefix(written);
      continue;
    }
    const int error = errno;
    Failure failure = fail_errno("cannot write its output");
    MutexLock lock(mutex_);
    const bool is_full = error == ENOSPC || error == EDQUOT;
    if (error != EAGAIN && (!is_full || finishing_)) return failure;
    changed_.wait_until(lock, now() + (is_full ? 1s : 1ms),
                        [&]() DAVIT_REQUIRES(mutex_) { return is_full && finishing_; });
  }
  return {};
}

void Output::pump() {
  std::vector<char> buffer(64 << 10);
  for (bool flowing = true; flowing;) {
    pollfd readable{pipe_.read_end.get(), POLLIN, 0};
    if (::poll(&readable, 1, -1) < 0) continue;
    MutexLock lock(mutex_);
    const std::string_view piece = read_some(pipe_.read_end, buffer).value_or("");
    if (log_whole_) unlogged_ += piece;
    std::ignore = write_log();
    passing_ = true;
    lock.unlock();
    const Result<> delivered = deliver(piece);
    lock.lock();
    passing_ = false;
    delivered_ = delivered;
    flowing = delivered && !piece.empty();
    // The program learns of it as it would from any pipe.
    if (!flowing) pipe_.read_end = Fd();
    changed_.notify_all();
  }
}

// A pipe may lead anywhere, so the job's file counts only if it shows the last line.
bool Output::has_reached(const Fd& file) const {
  if (logged_ == 0 || S_ISREG(status_of(destination_.get()).st_mode)) return true;
  std::string written = read_end(log_, logged_).value_or("");
  written.erase(written.rfind('\n') + 1);
  const Strings lines = split(written, "\n");
  return !lines.empty() &&
         read_end(file, size_of(file)).value_or("").find(lines.back() + "\n") != std::string::npos;
}

Result<OutputMark> Output::mark() {
  MutexLock lock(mutex_);
  const auto is_drained = [this]() DAVIT_REQUIRES(mutex_) {
    int waiting = 0;
    ::ioctl(pipe_.read_end.get(), FIONREAD, &waiting);
    return waiting == 0 && !passing_;
  };
  if (!changed_.wait_until(lock, now() + kDrainPatience, is_drained)) {
    return fail("its output is held up by a full disk, or by a process that does not read it");
  }
  TRY(write_log());
  OutputMark mark{.length = logged_, .sum = sum_, .pipe = pipe_inode_};
  if (const Result<Fd> file = open_destination_file(); file && has_reached(*file)) {
    mark.in_file = true;
    mark.tail = TRY(tail_of(*file));
  }
  return mark;
}

Result<> Output::sync() const {
  ::fdatasync(destination_.get());
  return ::fdatasync(log_.get()) == 0 ? Result<>() : fail_errno("cannot log its output");
}

Result<> Output::finish() {
  MutexLock lock(mutex_);
  finishing_ = true;
  changed_.notify_all();
  lock.unlock();
  if (thread_.joinable()) thread_.join();
  lock.lock();
  // A reader that has had enough, such as head, is no failure.
  return S_ISREG(status_of(destination_.get()).st_mode) ? delivered_ : Result<>();
}

}  // namespace davit::ckpt::program
