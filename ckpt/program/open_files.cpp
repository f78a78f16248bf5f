#include "ckpt/program/open_files.h"

#include <fcntl.h>
#include <linux/major.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <map>

#include "ckpt/program/processes.h"

namespace davit::ckpt::program {
namespace {

struct Descriptor {
  int fd = -1;
  Path link;
  std::string target;
  struct stat status{};
  int flags = 0;
  off_t position = 0;

  bool writes() const { return (flags & O_ACCMODE) != O_RDONLY; }
  bool is_channel() const { return S_ISSOCK(status.st_mode) || target.starts_with("pipe:"); }
  bool is_device() const {
    return S_ISBLK(status.st_mode) ||
           (S_ISCHR(status.st_mode) && major(status.st_rdev) != MEM_MAJOR);
  }
};

std::vector<Descriptor> descriptors_of(pid_t pid) {
  std::vector<Descriptor> all;
  for (const Path& link : list_folder(proc_folder(pid) / "fd")) {
    std::error_code gone;
    Descriptor one{parse_integer<int>(link.filename().native()).value_or(-1), link,
                   std::filesystem::read_symlink(link, gone)};
    const Strings info =
        split(read_file(proc_folder(pid) / "fdinfo" / link.filename()).value_or(""), "\t\n");
    if (gone || info.size() < 4 || ::stat(link.c_str(), &one.status) != 0) continue;
    one.position = parse_integer<off_t>(info[1]).value_or(0);
    one.flags = parse_integer<int>(info[3], 8).value_or(0);
    all.push_back(std::move(one));
  }
  return all;
}

// A shell's long here-document is a file without a name.
Result<Fd> copy_in_memory(const Descriptor& file) {
  Fd copy(::memfd_create("input", MFD_CLOEXEC));
  TRY(write_all(copy, TRY(read_file(file.link))));
  return copy;
}

Result<> reopen(const Descriptor& file) {
  const bool nameless = file.status.st_nlink == 0 && !file.writes();
  const Fd again = TRY(::isatty(file.fd) != 0 ? open_file("/dev/null", O_RDWR)
                       : nameless             ? copy_in_memory(file)
                                              : open_file(file.target, file.flags));
  ::lseek(again.get(), file.position, SEEK_SET);
  if (::dup2(again.get(), file.fd) < 0) return fail_errno("cannot open {} again", file.target);
  return {};
}

bool is_network_socket(const Descriptor& file) {
  std::array<char, 32> protocol{};
  ::getxattr(file.link.c_str(), "system.sockprotoname", protocol.data(), protocol.size() - 1);
  return S_ISSOCK(file.status.st_mode) && !std::string_view(protocol.data()).starts_with("UNIX");
}

std::string kind_of_device(std::string_view path) {
  if (path.starts_with("/dev/nvidia") || path == "/dev/kfd") return "a GPU";
  if (path.starts_with("/dev/dri/")) return "a GPU, or a card that Davit cannot follow";
  return path.starts_with("/dev/infiniband/") ? "an RDMA adapter" : "a device";
}

// What keeps it from moving, if anything.
std::string obstacle_in(const Descriptor& file, const std::set<ino_t>& outside) {
  if (file.is_channel() && outside.contains(file.status.st_ino)) {
    return file.fd == STDIN_FILENO
               ? "a standard input that comes from a running process; give it a file or /dev/null"
               : fmt::format("descriptor {} open to a process outside the program", file.fd);
  }
  if (is_network_socket(file)) return "a network connection or socket open";
  if (file.is_device()) return fmt::format("{} open: {}", kind_of_device(file.target), file.target);
  // The path of a PCI device would be wrong on the next node.
  return file.target.starts_with("/sys/devices/pci") ? file.target + " open" : "";
}

bool is_held(const std::vector<Holder>& holders, pid_t pid, int fd) {
  const auto holder = std::ranges::find(holders, pid, &Holder::pid);
  return holder != holders.end() && std::ranges::count(holder->files, fd, &CardFile::fd) > 0;
}

bool is_plain_file(const std::string& path) {
  std::error_code gone;
  return !path.starts_with("/proc/") && !path.starts_with("/sys/") &&
         std::filesystem::is_regular_file(path, gone);
}

Failure in_process(pid_t pid, const std::string& obstacle) {
  return fail("{} (process {}) has {}",
              printable(trim(read_file(proc_folder(pid) / "comm").value_or(""))), pid,
              printable(obstacle));
}

}  // namespace

Result<InheritedFiles> InheritedFiles::adopt() {
  // Slurm gives every task one, and only MPI would use it.
  if (const char* pmi = std::getenv("PMI_FD")) ::close(parse_integer<int>(pmi).value_or(-1));
  InheritedFiles inherited;
  for (const Descriptor& file : descriptors_of(::getpid())) {
    if ((file.flags & O_CLOEXEC) != 0 || file.fd == STDOUT_FILENO || file.fd == STDERR_FILENO) {
      continue;
    }
    if (file.is_channel() || S_ISFIFO(file.status.st_mode) || !reopen(file)) {
      inherited.channels_.push_back(file.fd);
    }
  }
  return inherited;
}

std::set<ino_t> InheritedFiles::leading_outside() const {
  std::set<ino_t> inodes;
  for (const int fd : channels_) {
    pollfd state{fd, 0, 0};
    struct stat status{};
    ::poll(&state, 1, 0);
    // Once its writer is gone, what is left in a pipe is all there is, and CRIU saves that.
    if ((state.revents & POLLHUP) == 0 && ::fstat(fd, &status) == 0) inodes.insert(status.st_ino);
  }
  return inodes;
}

Result<std::vector<OpenForWriting>> inspect_open_files(const InheritedFiles& inherited,
                                                       const std::vector<Holder>& holders) {
  const std::set<ino_t> outside = inherited.leading_outside();
  std::map<std::string, bool> is_rewritten;
  std::map<std::string, std::set<bool>> fifo_ends;
  std::vector<pid_t> processes = list_processes();
  // So that a refusal names the user's own process, and not its parent.
  std::ranges::sort(processes, std::greater());
  for (const pid_t pid : processes) {
    for (const Descriptor& file : descriptors_of(pid)) {
      if (is_held(holders, pid, file.fd)) continue;
      if (const std::string obstacle = obstacle_in(file, outside); !obstacle.empty()) {
        return in_process(pid, obstacle);
      }
      if (S_ISFIFO(file.status.st_mode) && !file.is_channel()) {
        fifo_ends[file.target].insert({file.writes(), (file.flags & O_ACCMODE) == O_WRONLY});
      }
      if (!file.writes() || !is_plain_file(file.target)) continue;
      const bool at_end =
          (file.flags & O_ACCMODE) == O_WRONLY && file.position == file.status.st_size;
      is_rewritten[file.target] |= (file.flags & O_APPEND) == 0 && !at_end;
    }
    for (const MemoryArea& area : TRY(mapped_files(pid))) {
      if (area.path.starts_with("/dev/shm/sem.") && !path_exists(area.path)) {
        return in_process(pid, "a POSIX semaphore mapped, as Python's multiprocessing does");
      }
      if (area.permissions == "rw-s" && is_plain_file(area.path)) is_rewritten[area.path] = true;
    }
  }
  for (const auto& [path, ends] : fifo_ends) {
    if (ends.size() < 2) return fail("only one end of the FIFO {} is in the program", path);
  }
  std::vector<OpenForWriting> files;
  files.reserve(is_rewritten.size());
  for (const auto& [path, rewritten] : is_rewritten) files.push_back({path, !rewritten});
  return files;
}

}  // namespace davit::ckpt::program
