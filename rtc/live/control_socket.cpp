#include "rtc/live/control_socket.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/ipc/agent_calls.h"
#include "common/log.h"

namespace davit::rtc {
namespace {

// How long a socket waits before it looks whether it is to close.
constexpr Duration kGlance = 100ms;

Result<> answer_one(LocalConnection& connection, const RequestHandler& handler, Duration patience) {
  const LocalMessage request = TRY(connection.receive(now() + patience));
  const Result<Json> answer = handler(request.body);
  return answer ? connection.send(*answer, now() + 1s)
                : connection.send_error(answer.error(), now() + 1s);
}

// Anybody could have made a folder of that name in /tmp.
Result<Path> socket_folder(bool make) {
  const char* chosen = std::getenv("DAVIT_RTC_DIR");
  Path folder = chosen != nullptr ? chosen : fmt::format("/tmp/davit-rtc-{}", ::geteuid());
  if (make) TRY(make_folder(folder, 0700));
  struct stat info{};
  if (::lstat(folder.c_str(), &info) != 0) return fail_errno("cannot read {}", folder.native());
  if (S_ISDIR(info.st_mode) && info.st_uid == ::geteuid() && (info.st_mode & 022) == 0)
    return folder;
  return fail(ErrorKind::denied, "{} is not yours alone; name another folder in DAVIT_RTC_DIR",
              folder.native());
}

class LocalControlSocket final : public ControlSocket {
 public:
  LocalControlSocket(Fd lock, Path socket, LocalListener listener)
      : lock_(std::move(lock)), socket_(std::move(socket)), listener_(std::move(listener)) {}
  ~LocalControlSocket() override { remove_file(socket_); }

  void open(RequestHandler handler) override {
    thread_.start([this, handler = std::move(handler)] {
      auto connection = listener_.accept(now() + kGlance);
      if (connection && connection->peer_user() == ::geteuid()) {
        std::ignore = answer_one(*connection, handler, 1s);
      }
      return 0ms;
    });
  }
  void shut(const Result<>& /*outcome*/) override { thread_.stop(); }

 private:
  Fd lock_;
  Path socket_;
  LocalListener listener_;
  PeriodicThread thread_;
};

// The loop hands the agent one end of a socket pair, so root opens no path of the user's.
class AgentControlSocket final : public ControlSocket {
 public:
  AgentControlSocket(std::string name, std::uint32_t job) : name_(std::move(name)), job_{job} {}

  void open(RequestHandler handler) override {
    thread_.start([this, handler = std::move(handler)] {
      if (!connection_ && !outage_.observe(attach())) return Duration(1s);
      const Result<> answered = answer_one(*connection_, handler, kGlance);
      if (!answered && answered.error().kind != ErrorKind::timeout) connection_.reset();
      return Duration(connection_ ? 0ms : 200ms);
    });
  }

  void shut(const Result<>& outcome) override {
    thread_.stop();
    const std::string failure = outcome ? "" : outcome.error().message;
    outage_.observe(call_agent(run_dir_, local::kDetachLoop, {job_, failure}, now() + 2s));
  }

 private:
  Result<> attach() {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      return fail_errno("cannot create a socket");
    }
    Fd own(ends[0]);
    TRY(call_agent(run_dir_, local::kAttachLoop, {job_, name_}, now() + 10s, Fd(ends[1])));
    connection_.emplace(std::move(own));
    return {};
  }

  RunDir run_dir_ = RunDir::from_environment();
  std::string name_;
  JobId job_;
  std::optional<LocalConnection> connection_;
  log::Outage outage_{"the link to the node's agent"};
  PeriodicThread thread_;
};

}  // namespace

Result<std::unique_ptr<ControlSocket>> ControlSocket::claim(const std::string& name) {
  const char* job = std::getenv("SLURM_JOB_ID");
  const auto number = parse_integer<std::uint32_t>(job != nullptr ? job : "");
  // A shell from salloc has the job's number too, but is not on its node.
  const bool on_node = std::getenv("SLURMD_NODENAME") != nullptr;
  if (number && on_node && path_exists(RunDir::from_environment().path())) {
    return std::make_unique<AgentControlSocket>(name, *number);
  }
  const Path folder = TRY(socket_folder(true));
  Fd lock = TRY(open_file(folder / (name + ".lock"), O_RDWR | O_CREAT, 0600));
  if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    return fail(ErrorKind::conflict, R"(a loop named "{}" runs here already)", name);
  }
  const Path socket = folder / (name + ".sock");
  LocalListener listener = TRY(LocalListener::listen(socket));
  return std::make_unique<LocalControlSocket>(std::move(lock), socket, std::move(listener));
}

Strings local_loops() {
  Strings names;
  const Result<Path> folder = socket_folder(false);
  for (const Path& file : folder ? list_folder(*folder) : std::vector<Path>()) {
    // A killed loop leaves its socket behind.
    if (file.extension() == ".sock" && LocalConnection::connect(file, now() + 1s)) {
      names.push_back(file.stem());
    }
  }
  return names;
}

Result<Json> ask_local_loop(const std::string& name, const Json& request) {
  const Instant deadline = now() + 20s;
  const Path socket = TRY(socket_folder(false)) / (name + ".sock");
  LocalConnection connection = TRY(LocalConnection::connect(socket, deadline));
  TRY(connection.send(request, deadline));
  Json answer = TRY(connection.receive(deadline)).body;
  answer.erase("version");
  return answer;
}

}  // namespace davit::rtc
