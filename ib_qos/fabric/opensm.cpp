#include "ib_qos/fabric/opensm.h"

#include <poll.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "common/text.h"

namespace davit::ib {
namespace {

struct OpensmProcess {
  pid_t pid = 0;
  bool qos_option = false;
};

// The files that opensm may be reading. Without an option, that depends on who built it.
std::vector<Path> conf_candidates(const Strings& arguments) {
  std::vector<Path> files{"/etc/opensm/opensm.conf", "/etc/rdma/opensm.conf"};
  for (std::size_t i = 1; i < arguments.size(); ++i) {
    const std::string& word = arguments[i];
    if (word == "-F" || word == "--config" || word == "-config") {
      if (++i < arguments.size()) files = {arguments[i]};
    } else if (word.starts_with("--config=")) {
      files = {word.substr(word.find('=') + 1)};
    } else if (word.starts_with("-F")) {
      files = {word.substr(2)};
    }
  }
  return files;
}

std::vector<OpensmProcess> readers_of(const Path& conf) {
  std::vector<OpensmProcess> found;
  for (const Path& folder : list_folder("/proc")) {
    const auto pid = parse_integer<pid_t>(folder.filename().native());
    struct stat status{};
    // Any user can give a process this name.
    if (!pid || read_file(folder / "comm").value_or("") != "opensm\n" ||
        ::stat(folder.c_str(), &status) != 0 || status.st_uid != ::geteuid()) {
      continue;
    }
    const Strings arguments =
        split(read_file(folder / "cmdline").value_or(""), std::string_view("\0", 1));
    const auto is_conf = [&](const Path& file) {
      std::error_code ignored;
      return std::filesystem::equivalent(folder / "cwd" / file, conf, ignored);
    };
    if (!arguments.empty() && std::ranges::any_of(conf_candidates(arguments), is_conf)) {
      found.push_back({*pid, contains(arguments, "-Q") || contains(arguments, "--qos")});
    }
  }
  return found;
}

}  // namespace

Result<std::string> Opensm::read_conf() const {
  auto text = read_file(conf_);
  if (text || text.error().kind != ErrorKind::not_found) return text;
  return fail(ErrorKind::not_found,
              "{} does not exist; name opensm's file as qos.opensm_conf in agent.toml, "
              "or create it and restart opensm",
              conf_.native());
}

Result<> Opensm::replace_conf(std::string_view text) const {
  std::error_code error;
  const Path real = std::filesystem::canonical(conf_, error);
  struct stat old{};
  if (error || ::stat(real.c_str(), &old) != 0) return fail_errno("cannot find {}", conf_.native());
  StagedFile file = TRY(StagedFile::create(real.parent_path(), old.st_mode & 07777));
  if (::chown(file.path().c_str(), old.st_uid, old.st_gid) != 0) {
    return fail_errno("cannot keep the owner of {}", real.native());
  }
  TRY(file.append(text));
  return file.commit(real, Survives::power_loss);
}

Result<> Opensm::check_running() const {
  if (!readers_of(conf_).empty()) return {};
  return fail(ErrorKind::unavailable, "no opensm is running with {}", conf_.native());
}

std::optional<bool> Opensm::qos_option() const {
  const std::vector<OpensmProcess> readers = readers_of(conf_);
  if (readers.empty()) return std::nullopt;
  return std::ranges::any_of(readers, &OpensmProcess::qos_option);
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
