#include "ckpt/program/spool.h"

#include <sys/mman.h>
#include <unistd.h>

#include "ckpt/engine/cache_budget.h"

namespace davit::ckpt::program {

std::uint64_t spare_memory() {
  const Strings words = split(read_file("/proc/meminfo").value_or(""), " \n");
  const auto label = std::ranges::find(words, "MemAvailable:");
  std::uint64_t free =
      words.end() - label < 2 ? 0 : parse_integer<std::uint64_t>(label[1]).value_or(0) << 10;
  for (const Allowance& limit : memory_limits("/")) free = std::min(free, limit.free);
  // The rest is for the program, which may grow meanwhile.
  return free / 4;
}

Result<Pages> Pages::allocate(std::size_t size) {
  void* bytes = ::mmap(nullptr, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (bytes == MAP_FAILED) return fail_errno("cannot make room for a buffer");
  return Pages({static_cast<char*>(bytes), size});
}

Pages::~Pages() {
  if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
}

Result<> Spool::write_at(std::uint64_t offset, std::span<char> bytes) const {
  ::lseek(file_.get(), static_cast<off_t>(offset), SEEK_SET);
  return about("cannot save a buffer", write_all(file_, {bytes.data(), bytes.size()}));
}

Result<> Spool::append(std::span<char> bytes) {
  return write_at(std::exchange(size_, size_ + bytes.size()), bytes);
}

Result<> Spool::append(std::size_t size, const std::function<Result<>(std::span<char>)>& fill) {
  const std::size_t taken = divide_up(size, ::getpagesize()) * ::getpagesize();
  if (taken <= memory_.size()) {
    waiting_.emplace_back(std::exchange(size_, size_ + size), memory_.first(size));
    memory_ = memory_.subspan(taken);
    return fill(waiting_.back().second);
  }
  if (overflow_.bytes().size() < size) overflow_ = TRY(Pages::allocate(size));
  TRY(fill(overflow_.bytes().first(size)));
  return append(overflow_.bytes().first(size));
}

Result<> Spool::flush() {
  for (const auto& [offset, bytes] : std::exchange(waiting_, {})) TRY(write_at(offset, bytes));
  return {};
}

}  // namespace davit::ckpt::program
