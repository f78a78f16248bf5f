#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/os/files.h"

namespace davit::sim {

// A memory that outlives the process. It stays mapped, and starts as zeros.
inline Result<std::span<char>> map_file(const Path& path, std::size_t size) {
  const Fd file = TRY(open_file(path, O_RDWR | O_CREAT, 0600));
  void* bytes = ::ftruncate(file.get(), static_cast<off_t>(size)) == 0
                    ? ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0)
                    : MAP_FAILED;
  if (bytes == MAP_FAILED) return fail_errno("cannot map {}", path.native());
  return std::span(static_cast<char*>(bytes), size);
}

}  // namespace davit::sim
