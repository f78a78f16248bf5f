#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "common/os/files.h"

namespace davit::rtc {

// A stream's file, mapped at an address that never changes. Another process may cut, remove or
// replace it. To touch a part that was cut off would raise SIGBUS: here the mapping turns to zeros
// instead.
class SharedFile {
 public:
  // Fails, with the cause, unless the file is the stream that is wanted.
  using Check = std::function<Result<>(const Fd&)>;
  struct Options {
    std::string title;     // "the ring PATH"
    std::size_t capacity;  // The most bytes that are touched. It may exceed the file.
    Check check;
    bool writes = false;  // There is only one writer.
    bool pinned = false;  // For a GPU, which would go on reading the old file.
  };

  static Result<std::unique_ptr<SharedFile>> map(const Path& path, Fd file, Options options);
  SharedFile(const SharedFile&) = delete;
  ~SharedFile();

  std::byte* data() const { return memory_; }
  std::size_t capacity() const { return options_.capacity; }
  // Whether anybody else could still open it. One system call.
  bool linked() const;
  // As `Stream::follow`.
  Result<> follow();

 private:
  SharedFile() = default;
  Result<> lock_for_writing(const Fd& file) const;

  Path path_;
  Fd file_;
  Options options_{};
  std::byte* memory_ = nullptr;
  struct Guard* guard_ = nullptr;
};

// Locks on single bytes of such a file.
enum LockedByte { kMaking, kWriting };
bool lock_byte(const Fd& file, LockedByte byte, short type, int command);

}  // namespace davit::rtc
