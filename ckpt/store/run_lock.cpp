#include "ckpt/store/run_lock.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

namespace davit::ckpt {
namespace {

constexpr Duration kRunHeartbeat = 2s;
constexpr Duration kRunSilence = 3 * kRunHeartbeat;

Path lock_path(const Prefix& prefix) { return prefix.own() / "running"; }

std::string own_pid_namespace() {
  std::error_code error;
  const std::string name = std::filesystem::read_symlink("/proc/self/ns/pid", error);
  const auto boot = read_file("/proc/sys/kernel/random/boot_id");
  return error || !boot ? "" : name + *boot;
}

// The holder, if it is seen to beat. Clocks that differ can make a live one look dead, but never
// a dead one live.
std::optional<RunLock::Holder> live_holder(const Path& path) {
  if (!path_exists(path)) return std::nullopt;
  auto first = load<RunLock::Holder>(path);
  if (!first) {
    std::this_thread::sleep_for(100ms);  // It may be being written.
    first = load<RunLock::Holder>(path);
  }
  if (!first) return std::nullopt;
  const bool near = !first->pid_namespace.empty() && first->pid_namespace == own_pid_namespace();
  const Duration age = near ? 0ms : std::max(wall_now() - from_unix_ms(first->beat_ms), 0ms);
  for (const Instant until = now() + kRunSilence - age; now() < until && path_exists(path);) {
    if (near && ::kill(first->pid, 0) != 0 && errno == ESRCH) break;
    const auto next = load<RunLock::Holder>(path);
    if (next && next->beat_ms != first->beat_ms) return *next;
    std::this_thread::sleep_for(50ms);
  }
  return std::nullopt;
}

Result<> expect_no_run(const Prefix& prefix) {
  const auto holder = live_holder(lock_path(prefix));
  if (!holder) return {};
  return fail(
      "another run is using {} (job {}, process {} on {}); wait for its end, or set "
      "another SCR_PREFIX",
      prefix.path().native(), holder->job, holder->pid, holder->host);
}

}  // namespace

Result<std::unique_ptr<RunLock>> RunLock::take(const Prefix& prefix, const std::string& host,
                                               const std::string& job) {
  for (const Prefix& other :
       prefix.task().empty() ? prefix.tasks() : std::vector{prefix.of_plain_runs()}) {
    TRY(expect_no_run(other));
  }
  const Path path = lock_path(prefix);
  if (!make_user_folder(prefix.own())) return nullptr;
  // The second try follows a dead run's file, and the third a run that took its place.
  for (int tries = 0; tries < 3; ++tries) {
    if (auto file = open_file(path, O_WRONLY | O_CREAT | O_EXCL, 0644)) {
      return std::make_unique<RunLock>(path, std::move(*file),
                                       Holder{0, host, job, own_pid_namespace(), ::getpid()});
    }
    TRY(expect_no_run(prefix));
    remove_file(path);
  }
  return nullptr;
}

RunLock::RunLock(Path path, Fd file, Holder holder)
    : path_(std::move(path)), file_(std::move(file)), holder_(std::move(holder)) {
  beat();
  // The application's signals are for its own threads.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  heartbeat_.start([this, started = false]() mutable {
    if (std::exchange(started, true)) beat();
    return kRunHeartbeat;
  });
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

RunLock::~RunLock() {
  heartbeat_.stop();
  // Another run may have taken this one for dead, and replaced its file.
  struct stat mine{};
  struct stat there{};
  if (::fstat(file_.get(), &mine) == 0 && ::stat(path_.c_str(), &there) == 0 &&
      mine.st_ino == there.st_ino) {
    ::unlink(path_.c_str());
  }
}

// In place, which spares the file system's metadata server.
void RunLock::beat() {
  holder_.beat_ms = unix_ms(wall_now());
  const std::string bytes = to_bytes(holder_);
  if (::pwrite(file_.get(), bytes.data(), bytes.size(), 0) > 0) ::fdatasync(file_.get());
}

}  // namespace davit::ckpt
