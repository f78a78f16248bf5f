// Preloaded into jobs. Open MPI listens on every address, whatever interface it is told to use.

#include <netinet/in.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

extern "C" int bind(int fd, const sockaddr* address, socklen_t size) noexcept {
  sockaddr_in four{};
  sockaddr_in6 six{};
  if (address != nullptr && size >= sizeof four && address->sa_family == AF_INET) {
    std::memcpy(&four, address, sizeof four);
    if (four.sin_addr.s_addr == htonl(INADDR_ANY)) four.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    return static_cast<int>(::syscall(SYS_bind, fd, &four, sizeof four));
  }
  if (address != nullptr && size >= sizeof six && address->sa_family == AF_INET6) {
    std::memcpy(&six, address, sizeof six);
    if (IN6_IS_ADDR_UNSPECIFIED(&six.sin6_addr)) six.sin6_addr = in6addr_loopback;
    return static_cast<int>(::syscall(SYS_bind, fd, &six, sizeof six));
  }
  return static_cast<int>(::syscall(SYS_bind, fd, address, size));
}
