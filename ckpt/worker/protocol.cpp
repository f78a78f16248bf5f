#include "ckpt/worker/protocol.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

namespace davit::ckpt {
namespace {

Result<std::string> receive_exactly(const Fd& socket, std::size_t length) {
  std::string bytes(length, '\0');
  for (std::size_t done = 0; done < length;) {
    const ssize_t count = TEMP_FAILURE_RETRY(::recv(socket.get(), &bytes[done], length - done, 0));
    if (count <= 0) return fail(ErrorKind::unavailable, "the worker is gone");
    done += count;
  }
  return bytes;
}

}  // namespace

Result<> send_frame(const Fd& socket, std::string_view bytes) {
  const std::string frame = pack(bytes.size()) + std::string(bytes);
  for (std::string_view rest = frame; !rest.empty();) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(::send(socket.get(), rest.data(), rest.size(), MSG_NOSIGNAL));
    if (count < 0) return fail(ErrorKind::unavailable, "the worker is gone");
    rest.remove_prefix(count);
  }
  return {};
}

Result<std::string> receive_frame(const Fd& socket) {
  const auto length = TRY(unpack<std::size_t>(TRY(receive_exactly(socket, 8))));
  if (length > kReadLimit) return fail(ErrorKind::invalid, "a frame is too large");
  return receive_exactly(socket, length);
}

std::string folder_identity(const Path& folder) {
  struct stat status{};
  if (::stat(folder.c_str(), &status) != 0) return "";
  return fmt::format("{}:{}", status.st_dev, status.st_ino);
}

}  // namespace davit::ckpt
