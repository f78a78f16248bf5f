#include "common/ipc/script_end.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

namespace davit {
namespace {

Fd script_end_socket() {
  return Fd(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

sockaddr_un script_end_address(const RunDir& run_dir, JobId job) {
  sockaddr_un address{AF_UNIX};
  fmt::format("davit-script-end:{}:{}", number(job), run_dir.path().native())
      .copy(&address.sun_path[1], sizeof address.sun_path - 1);
  return address;
}

}  // namespace

Result<Fd> listen_for_script_end(const RunDir& run_dir, JobId job) {
  Fd socket = script_end_socket();
  const sockaddr_un address = script_end_address(run_dir, job);
  if (::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      ::listen(socket.get(), 8) != 0) {
    return fail_errno("cannot listen for the script's end");
  }
  return socket;
}

void announce_script_end(const RunDir& run_dir, JobId job, uid_t user, Duration patience) {
  const Fd socket = script_end_socket();
  const sockaddr_un address = script_end_address(run_dir, job);
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.uid != user) {
    return;
  }
  const Instant deadline = now() + patience;
  pollfd closed{socket.get(), POLLIN, 0};
  while (::poll(&closed, 1, static_cast<int>(time_left(deadline).count())) < 0 && errno == EINTR) {
  }
}

}  // namespace davit
