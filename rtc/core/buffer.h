#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <new>

namespace davit::rtc {

inline constexpr std::size_t kHugePage = 2 << 20;

// For memory that has yet to be touched.
inline void advise_huge_pages(void* memory, std::size_t bytes) {
  const std::size_t lead = -reinterpret_cast<std::uintptr_t>(memory) % kHugePage;
  if (bytes < lead + kHugePage) return;
  ::madvise(static_cast<std::byte*>(memory) + lead, (bytes - lead) / kHugePage * kHugePage,
            MADV_HUGEPAGE);
}

// Zeroed, page-aligned memory that is resident from the start, on huge pages if it is large.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(std::size_t bytes) : size_(bytes) {
    const std::size_t page = bytes >= kHugePage ? kHugePage : 4096;
    const std::size_t whole = (bytes / page + 1) * page;
    const std::align_val_t alignment{page};
    memory_ = {static_cast<std::byte*>(::operator new(whole, alignment)), {alignment}};
    advise_huge_pages(memory_.get(), whole);
    std::memset(memory_.get(), 0, whole);
  }

  std::size_t size() const { return size_; }
  std::byte* data() const { return memory_.get(); }
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(memory_.get());
  }

 private:
  struct Release {
    void operator()(std::byte* memory) const { ::operator delete(memory, alignment); }
    std::align_val_t alignment;
  };
  std::unique_ptr<std::byte, Release> memory_;
  std::size_t size_ = 0;
};

}  // namespace davit::rtc
