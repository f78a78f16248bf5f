#include "fpga/holders.h"

#include <fcntl.h>
#include <linux/kcmp.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

namespace davit::fpga {
namespace {

bool refers_to(const Path& link, const FileTest& wanted) {
  struct statx status{};
  // Without DONT_SYNC, a descriptor on a dead network file system would hang the search.
  if (::statx(AT_FDCWD, link.c_str(), AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &status) != 0)
    return false;
  return wanted(status);
}

// A mapping keeps a device open after its descriptor is closed. Only shared ones can reach it.
bool has_mapped(const Path& process, const FileTest& wanted) {
  const std::string maps = read_file(process / "maps").value_or("");
  for (auto at = maps.find("s "); at != std::string::npos; at = maps.find("s ", at + 1)) {
    const std::size_t line = maps.rfind('\n', at) + 1;
    const std::size_t range_end = maps.find(' ', line);
    if (at != range_end + 4) continue;
    const Strings ends = split(std::string_view(maps).substr(line, range_end - line), "-");
    const auto address = [&](std::size_t i) {
      return parse_integer<std::uint64_t>(ends.at(i), 16).value_or(0);
    };
    // map_files names ranges without the leading zeros that maps has.
    if (refers_to(process / fmt::format("map_files/{:x}-{:x}", address(0), address(1)), wanted)) {
      return true;
    }
  }
  return false;
}

bool has_open(const Path& task, const FileTest& wanted) {
  return std::ranges::any_of(list_folder(task / "fd"),
                             [&](const Path& link) { return refers_to(link, wanted); });
}

// Threads can have descriptor tables of their own, and can outlive the first thread.
bool is_holder(const Path& process, const FileTest& wanted) {
  pid_t searched = 0;
  for (const Path& task : list_folder(process / "task")) {
    const pid_t thread = parse_integer<pid_t>(task.filename().native()).value_or(0);
    if (searched != 0 && ::syscall(SYS_kcmp, searched, thread, KCMP_FILES, 0, 0) == 0) continue;
    if (has_open(task, wanted) || has_mapped(Path("/proc") / task.filename(), wanted)) return true;
    searched = thread;
  }
  return false;
}

// The real user. The folder's owner is root for a process that has made itself undumpable.
std::optional<uid_t> real_user(const Path& process) {
  for (const auto& line : split(read_file(process / "status").value_or(""), "\n")) {
    if (line.starts_with("Uid:")) return parse_integer<uid_t>(split(line, "\t").at(1));
  }
  return std::nullopt;
}

}  // namespace

std::vector<Holder> find_holders(const FileTest& wanted) {
  std::vector<Holder> holders;
  for (const Path& process : list_folder("/proc")) {
    const auto pid = parse_integer<pid_t>(process.filename().native());
    if (!pid || !is_holder(process, wanted)) continue;
    if (const auto user = real_user(process)) holders.push_back({*pid, *user});
  }
  return holders;
}

FileTest is_one_of(std::vector<DeviceFile> devices) {
  return [wanted = std::move(devices)](const struct statx& file) {
    return S_ISCHR(file.stx_mode) && std::ranges::any_of(wanted, [&](const DeviceFile& device) {
             return device.major_number == file.stx_rdev_major &&
                    device.minor_number == file.stx_rdev_minor;
           });
  };
}

bool kill_holder(const Holder& holder, const FileTest& wanted) {
  const Path process = fmt::format("/proc/{}", holder.pid);
  // The descriptor stays with this one process, whoever gets its id later.
  const Result<Fd> handle = open_file(process, O_RDONLY | O_DIRECTORY);
  return handle && is_holder(process, wanted) && real_user(process) == holder.user &&
         ::syscall(SYS_pidfd_send_signal, handle->get(), SIGKILL, nullptr, 0) == 0;
}

}  // namespace davit::fpga
