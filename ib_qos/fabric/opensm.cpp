#include "ib_qos/fabric/opensm.h"

#include <poll.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "common/text.h"
#include "ib_qos/fabric/opensm_options.h"

namespace davit::ib {
namespace {

struct OpensmProcess {
  pid_t pid = 0;
  Path folder;  // In /proc.
  OpensmOptions options;
};

// The files that opensm may be reading. Without an option, that depends on who built it.
std::vector<Path> conf_candidates(const OpensmOptions& options) {
  if (options.conf_file) return {*options.conf_file};
  return {"/etc/opensm/opensm.conf", "/etc/rdma/opensm.conf"};
}

// The names of the keys are in the program. Nothing if they cannot be read there.
std::optional<bool> has_nvidias_keys(const OpensmProcess& process) {
  const std::string program = read_file(process.folder / "exe").value_or("");
  if (program.find("qos_swe_sl2vl") == std::string::npos) return std::nullopt;
  return program.find("qos_sw2sw_") != std::string::npos;
}

std::vector<OpensmProcess> readers_of(const Path& conf) {
  std::vector<OpensmProcess> found;
  for (const Path& folder : list_folder("/proc")) {
    const auto pid = parse_integer<pid_t>(folder.filename().native());
    struct stat status{};
    // Any user can give a process this name.
    if (!pid || read_file(folder / "comm").value_or("") != "opensm\n" ||
        ::stat(folder.c_str(), &status) != 0 ||
        (status.st_uid != 0 && status.st_uid != ::geteuid())) {
      continue;
    }
    const Strings arguments =
        split(read_file(folder / "cmdline").value_or(""), std::string_view("\0", 1));
    const auto is_conf = [&](const Path& file) {
      std::error_code ignored;
      return std::filesystem::equivalent(folder / "cwd" / file, conf, ignored);
    };
    if (arguments.empty()) continue;
    const OpensmOptions options = parse_opensm_options(arguments);
    if (std::ranges::any_of(conf_candidates(options), is_conf))
      found.push_back({*pid, folder, options});
  }
  return found;
}

}  // namespace

Result<> replace_opensm_file(const Path& path, std::string_view text) {
  std::error_code error;
  const Path real = std::filesystem::canonical(path, error);
  if (error) return replace_file(path, text, 0644, Survives::power_loss);
  struct stat old{};
  if (::stat(real.c_str(), &old) != 0) return fail_errno("cannot find {}", path.native());
  StagedFile file = TRY(StagedFile::create(real.parent_path(), old.st_mode & 07777));
  if (::chown(file.path().c_str(), old.st_uid, old.st_gid) != 0) {
    return fail_errno("cannot keep the owner of {}", real.native());
  }
  TRY(file.append(text));
  return file.commit(real, Survives::power_loss);
}

Result<std::string> Opensm::read_conf() const {
  auto text = read_file(conf_);
  if (text || text.error().kind != ErrorKind::not_found) return text;
  return fail(ErrorKind::not_found,
              "{} does not exist; name opensm's file as qos.opensm_conf in agent.toml, "
              "or create it and restart opensm",
              conf_.native());
}

Result<> Opensm::replace_conf(std::string_view text) const {
  return replace_opensm_file(conf_, text);
}

OpensmConf Opensm::interpret(std::string_view text) const {
  const std::vector<OpensmProcess> processes = readers_of(conf_);
  OpensmConf conf = parse_opensm_conf(
      text, processes.empty() ? std::nullopt : has_nvidias_keys(processes.back()));
  for (const OpensmProcess& process : processes) {
    process.options.apply_to(conf);
    std::error_code ignored;
    const Path cwd = std::filesystem::read_symlink(process.folder / "cwd", ignored);
    if (!conf.policy_file.empty()) conf.policy_file = cwd / conf.policy_file;
    conf.partitions_file = cwd / conf.partitions_file;
  }
  if (!conf.nvidia)
    std::erase_if(conf.keys, [](const auto& key) { return is_switch_link_key(key.first); });
  return conf;
}

Result<> Opensm::check_running() const {
  if (!readers_of(conf_).empty()) return {};
  return fail(ErrorKind::unavailable, "no opensm is running with {}", conf_.native());
}

Result<> Opensm::reload(Instant deadline) const {
  const Fd watcher(::inotify_init1(IN_CLOEXEC));
  if (!watcher || ::inotify_add_watch(watcher.get(), conf_.c_str(), IN_CLOSE_NOWRITE) < 0) {
    return fail_errno("cannot watch {}", conf_.native());
  }
  while (true) {
    // opensm loses a signal that comes as it starts, or between its look at the flag and its sleep.
    TRY(check_running());
    for (const OpensmProcess& process : readers_of(conf_)) ::kill(process.pid, SIGHUP);
    pollfd event{watcher.get(), POLLIN, 0};
    const Duration wait = std::min<Duration>(time_left(deadline), 2s);
    if (::poll(&event, 1, static_cast<int>(wait.count())) > 0) return {};
    if (now() >= deadline) {
      return fail(ErrorKind::timeout, "opensm did not read {} after SIGHUP", conf_.native());
    }
  }
}

}  // namespace davit::ib
