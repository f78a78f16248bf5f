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
  constexpr std::string_view kLabel = "\nUid:\t";
  const std::string status = read_file(process / "status").value_or("");
  const std::size_t label = status.find(kLabel);
  if (label == std::string::npos) return std::nullopt;
  const std::size_t start = label + kLabel.size();
  return parse_integer<uid_t>(status.substr(start, status.find('\t', start) - start));
}

// Rounded up, since the kernel counts in ticks.
Duration began_after_boot(const Path& process) {
  constexpr std::size_t kStartTime = 19;
  const std::string stat = read_file(process / "stat").value_or("");
  const Strings fields = split(stat.substr(stat.rfind(')') + 1), " ");
  const auto ticks =
      fields.size() > kStartTime ? parse_integer<std::int64_t>(fields[kStartTime]) : std::nullopt;
  return ticks ? Duration(1s) * (*ticks + 1) / ::sysconf(_SC_CLK_TCK) : Duration();
}

}  // namespace

Duration time_since_boot() {
  timespec time{};
  ::clock_gettime(CLOCK_BOOTTIME, &time);
  return std::chrono::floor<Duration>(std::chrono::seconds(time.tv_sec) +
                                      std::chrono::nanoseconds(time.tv_nsec));
}

std::vector<Holder> find_holders(const FileTest& wanted, Duration root_since) {
  std::vector<Holder> holders;
  for (const Path& process : list_folder("/proc")) {
    const auto pid = parse_integer<pid_t>(process.filename().native());
    const auto user = pid ? real_user(process) : std::nullopt;
    if (!user || (*user == 0 && began_after_boot(process) < root_since)) continue;
    if (is_holder(process, wanted)) holders.push_back({*pid, *user});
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
