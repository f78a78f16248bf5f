// How the simulated xocl driver, inside a user's process, reaches the simulated FPGA that has the
// JTAG port. It is all in this header, since the driver's library links nothing.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstdint>
#include <string>

namespace davit::sim {

// A socket in the card's folder. A connection carries one request, and one byte in answer.
inline constexpr const char* kFabricSocket = "fabric";
inline constexpr std::string_view kFabricDesign = "counter";
enum class FabricRequest : char { load = 'L', run = 'R' };

// `payload` is a .bit file or a KernelCall. Returns whether the FPGA did as asked.
inline bool ask_fabric(const std::string& folder, FabricRequest request, std::string_view payload) {
  sockaddr_un address{.sun_family = AF_UNIX};
  (folder + kFabricSocket).copy(&address.sun_path[0], sizeof address.sun_path - 1);
  const std::string message = static_cast<char>(request) + std::string(payload);
  const int fd = ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  char answer = 0;
  const bool done =
      ::connect(fd, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 &&
      ::send(fd, message.data(), message.size(), MSG_NOSIGNAL) == std::ssize(message) &&
      ::shutdown(fd, SHUT_WR) == 0 && ::read(fd, &answer, 1) == 1 && answer == 1;
  ::close(fd);
  return done;
}

}  // namespace davit::sim
