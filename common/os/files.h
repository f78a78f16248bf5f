#pragma once

#include <sys/types.h>

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/result.h"

namespace davit {

using Path = std::filesystem::path;

// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

// Adds O_CLOEXEC to `flags`.
Result<Fd> open_file(const Path& path, int flags, mode_t mode = 0);
// Returns an empty view at the end of the file.
Result<std::string_view> read_some(const Fd& fd, std::span<char> buffer);
Result<> write_all(const Fd& fd, std::string_view bytes);

inline constexpr std::size_t kReadLimit = 64 << 20;
// Both fail on more than kReadLimit bytes.
Result<std::string> read_rest(const Fd& fd);
Result<std::string> read_file(const Path& path);
// For a file that people write. Drops a UTF-8 byte order mark, and refuses NUL bytes.
Result<std::string> read_text_file(const Path& path);
// The same rule, for whoever must keep the file's bytes or reads it in pieces. Gives their tail.
Result<std::string_view> plain_text(std::string_view bytes);
// For files that must exist and cannot be replaced, as in /sys.
Result<> write_in_place(const Path& path, std::string_view bytes);

enum class Survives { kill, power_loss };

// A file that appears whole under its final name, or not at all.
class StagedFile {
 public:
  static Result<StagedFile> create(const Path& folder, mode_t mode);
  // Removes what killed processes left in `folder`. Nobody may be staging there.
  static void sweep(const Path& folder);

  StagedFile(StagedFile&& other) noexcept
      : path_(std::exchange(other.path_, {})), fd_(std::move(other.fd_)) {}
  ~StagedFile();

  const Path& path() const { return path_; }
  Result<> append(std::string_view bytes);
  Result<> commit(const Path& target, Survives survives);

 private:
  StagedFile(Path path, Fd fd) : path_(std::move(path)), fd_(std::move(fd)) {}
  Path path_;
  Fd fd_;
};

Result<> replace_file(const Path& path, std::string_view bytes, mode_t mode = 0644,
                      Survives survives = Survives::kill);

// Creates what is missing of `path` with exactly `mode`, whatever the umask.
Result<> make_folder(const Path& path, mode_t mode = 0755);
// Sorted. Empty if the folder cannot be read.
std::vector<Path> list_folder(const Path& folder);
std::vector<Path> expand_glob(const std::string& pattern);
bool path_exists(const Path& path);
void remove_file(const Path& path);

// Keeps a second process out of `folder` for as long as the result lives.
Result<Fd> lock_folder(const Path& folder);

}  // namespace davit
