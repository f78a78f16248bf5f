#include "common/os/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

namespace davit {
namespace {
constexpr std::string_view kStagedPrefix = ".staged-";

Path folder_of(const Path& file) { return file.has_parent_path() ? file.parent_path() : "."; }
}  // namespace

Fd::~Fd() {
  if (fd_ >= 0) ::close(fd_);
}

Result<Fd> open_file(const Path& path, int flags, mode_t mode) {
  Fd fd(::open(path.c_str(), flags | O_CLOEXEC, mode));
  if (!fd) return fail_errno("cannot open {}", path.native());
  return fd;
}

Result<std::string_view> read_some(const Fd& fd, std::span<char> buffer) {
  const ssize_t count = TEMP_FAILURE_RETRY(::read(fd.get(), buffer.data(), buffer.size()));
  if (count < 0) return fail_errno("cannot read");
  return std::string_view(buffer.data(), count);
}

Result<> write_all(const Fd& fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::write(fd.get(), bytes.data(), bytes.size()));
    if (count < 0) return fail_errno("cannot write");
    bytes.remove_prefix(count);
  }
  return {};
}

Result<std::string> read_rest(const Fd& fd) {
  std::string content;
  std::array<char, 16384> buffer{};
  while (content.size() <= kReadLimit) {
    const std::string_view piece = TRY(read_some(fd, buffer));
    if (piece.empty()) return content;
    content += piece;
  }
  return fail(ErrorKind::invalid, "larger than {} MiB", kReadLimit >> 20);
}

Result<std::string> read_file(const Path& path) {
  const Fd fd = TRY(open_file(path, O_RDONLY));
  return about(path.native(), read_rest(fd));
}

Result<std::string> read_text_file(const Path& path) {
  const std::string bytes = TRY(read_file(path));
  return std::string(TRY(about(path.native(), plain_text(bytes))));
}

Result<std::string_view> plain_text(std::string_view bytes) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (bytes.find('\0') != std::string_view::npos) {
    return fail(ErrorKind::invalid, "not plain text, and probably UTF-16; save it as UTF-8");
  }
  return bytes.substr(bytes.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

Result<> write_in_place(const Path& path, std::string_view bytes) {
  const Fd fd = TRY(open_file(path, O_WRONLY | O_TRUNC));
  return about(path.native(), write_all(fd, bytes));
}

Result<StagedFile> StagedFile::create(const Path& folder, mode_t mode) {
  std::string name = folder / fmt::format("{}XXXXXX", kStagedPrefix);
  Fd fd(::mkostemp(name.data(), O_CLOEXEC));
  if (!fd) return fail_errno("cannot create a file in {}", folder.native());
  StagedFile file(name, std::move(fd));
  if (::fchmod(file.fd_.get(), mode) != 0) return fail_errno("cannot set the mode of {}", name);
  return file;
}

void StagedFile::sweep(const Path& folder) {
  for (const auto& path : list_folder(folder)) {
    if (path.filename().native().starts_with(kStagedPrefix)) remove_file(path);
  }
}

StagedFile::~StagedFile() {
  if (!path_.empty()) remove_file(path_);
}

Result<> StagedFile::append(std::string_view bytes) {
  return about(path_.parent_path().native(), write_all(fd_, bytes));
}

Result<> StagedFile::commit(const Path& target, Survives survives) {
  const bool sync = survives == Survives::power_loss;
  if ((sync && ::fsync(fd_.get()) != 0) || ::rename(path_.c_str(), target.c_str()) != 0) {
    return fail_errno("cannot write {}", target.native());
  }
  path_.clear();
  if (!sync) return {};
  const Fd folder = TRY(open_file(folder_of(target), O_RDONLY | O_DIRECTORY));
  if (::fsync(folder.get()) != 0) return fail_errno("cannot write {}", target.native());
  return {};
}

Result<> replace_file(const Path& path, std::string_view bytes, mode_t mode, Survives survives) {
  StagedFile file = TRY(StagedFile::create(folder_of(path), mode));
  TRY(file.append(bytes));
  return file.commit(path, survives);
}

Result<> make_folder(const Path& path, mode_t mode) {
  if (path.empty() || path_exists(path)) return {};
  TRY(make_folder(path.parent_path(), path.has_filename() ? 0755 : mode));
  if (::mkdir(path.c_str(), mode) == 0 ? ::chmod(path.c_str(), mode) != 0 : errno != EEXIST) {
    return fail_errno("cannot create {}", path.native());
  }
  return {};
}

std::vector<Path> list_folder(const Path& folder) {
  std::vector<Path> paths;
  DIR* stream = ::opendir(folder.c_str());
  if (stream == nullptr) return paths;
  while (const dirent* entry = ::readdir(stream)) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") paths.push_back(folder / name);
  }
  ::closedir(stream);
  std::ranges::sort(paths);
  return paths;
}

std::vector<Path> expand_glob(const std::string& pattern) {
  glob_t found{};
  std::vector<Path> paths;
  if (::glob(pattern.c_str(), 0, nullptr, &found) == 0) {
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  }
  ::globfree(&found);
  return paths;
}

bool path_exists(const Path& path) { return ::access(path.c_str(), F_OK) == 0; }

void remove_file(const Path& path) { ::unlink(path.c_str()); }

Result<Fd> lock_folder(const Path& folder) {
  Fd fd = TRY(open_file(folder / "lock", O_RDWR | O_CREAT, 0600));
  if (::flock(fd.get(), LOCK_EX | LOCK_NB) == 0) return fd;
  if (errno != EWOULDBLOCK) return fail_errno("cannot lock {}", folder.native());
  return fail(ErrorKind::conflict, "{} is in use by another process", folder.native());
}

}  // namespace davit
