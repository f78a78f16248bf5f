// A file whose pieces wait in memory, while there is room, until the program runs again. A card is
// read several times as fast as a file is written.
#pragma once

#include <functional>

#include "common/os/files.h"

namespace davit::ckpt::program {

// What this process can take without bringing its job or its node near their limits.
std::uint64_t spare_memory();

// Aligned, as DMA wants it, and backed by memory from the start.
class Pages {
 public:
  Pages() = default;
  static Result<Pages> allocate(std::size_t size);
  Pages(Pages&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Pages& operator=(Pages&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Pages();
  std::span<char> bytes() const { return bytes_; }

 private:
  explicit Pages(std::span<char> bytes) : bytes_(bytes) {}
  std::span<char> bytes_;
};

class Spool {
 public:
  Spool(Fd file, std::span<char> memory) : file_(std::move(file)), memory_(memory) {}

  Result<> append(std::span<char> bytes);
  // `fill` gets room that is aligned to a page.
  Result<> append(std::size_t size, const std::function<Result<>(std::span<char>)>& fill);
  Result<> flush();

 private:
  Result<> write_at(std::uint64_t offset, std::span<char> bytes) const;

  Fd file_;
  std::span<char> memory_;  // What is left of it.
  Pages overflow_;
  std::uint64_t size_ = 0;
  std::vector<std::pair<std::uint64_t, std::span<char>>> waiting_;
};

}  // namespace davit::ckpt::program
