// Preloaded into a Slurm program that has to see the host a little differently.

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

int file_with(const char* text) {
  const int fd = ::memfd_create("cgroup", MFD_CLOEXEC);
  return fd >= 0 && ::pwrite(fd, text, std::strlen(text), 0) > 0 ? fd : -1;
}

// Just the cgroup v2 line of the open /proc/self/cgroup.
int unified_line_of(int fd) {
  std::array<char, 8192> text{'\n'};
  const ssize_t size = ::read(fd, &text[1], text.size() - 2);
  ::close(fd);
  const char* line = size > 0 ? std::strstr(text.data(), "\n0::") : nullptr;
  return line != nullptr ? file_with(line + 1) : -1;
}

}  // namespace

extern "C" {

// srun listens on the address of the host's name, and the sandbox stays on 127.0.0.1.
int gethostname(char* name, size_t size) noexcept {
  static auto* const real =
      reinterpret_cast<int (*)(char*, size_t)>(::dlsym(RTLD_NEXT, "gethostname"));
  const char* pretended = std::getenv("DAVIT_SIM_HOST_NAME");
  if (pretended == nullptr) return real(name, size);
  std::snprintf(name, size, "%s", pretended);
  return 0;
}

// Slurm refuses cgroup v2 on a host that has v1 hierarchies too, though the kernel does not mind.
int open(const char* path, int flags, ...) {
  static auto* const real =
      reinterpret_cast<int (*)(const char*, int, ...)>(::dlsym(RTLD_NEXT, "open"));
  // Later releases look for the root here, and the host's first process is outside the node's.
  if (std::strcmp(path, "/proc/1/cgroup") == 0) return file_with("0::/\n");
  va_list rest;
  va_start(rest, flags);
  const int fd = real(path, flags, va_arg(rest, mode_t));
  va_end(rest);
  return fd >= 0 && std::strcmp(path, "/proc/self/cgroup") == 0 ? unified_line_of(fd) : fd;
}
}
