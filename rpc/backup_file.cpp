#include "rpc/backup_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <optional>

#include "common/model/names.h"
#include "common/text.h"

namespace davit::rpc {
namespace {

constexpr unsigned kBackupVersion = 1;
constexpr std::size_t kPieceSize = 256 << 10;
constexpr std::size_t kLongestBackupLine = 200;

Failure damaged_backup(std::string_view how) {
  return fail(ErrorKind::invalid, "the backup is damaged: {}", how);
}

class BackupReader {
 public:
  BackupReader(Fd file, Path folder) : file_(std::move(file)), folder_(std::move(folder)) {}

  Result<BackupSummary> read() {
    TRY(read_head());
    const Strings database = TRY(line());
    if (database.size() != 2 || database[0] != "database") return damaged_backup("no database");
    TRY(member(std::string(kDatabaseMember), database[1]));
    std::string rotten;
    for (Strings words = TRY(line()); words != Strings{"end"}; words = TRY(line())) {
      if (words.size() != 3 || words[0] != "image" || !check_digest(words[1])) {
        return damaged_backup("an image's header cannot be read");
      }
      if (TRY(member(image_member(words[1]), words[2])) != words[1]) rotten = words[1];
      ++summary_.images;
    }
    const std::string checksum = std::exchange(hash_, Sha256()).finish();
    if (TRY(line()) != Strings{checksum}) return damaged_backup("its checksum is wrong");
    if (!TRY(some(1)).empty()) return damaged_backup("there is more after its end");
    if (rotten.empty()) return summary_;
    return fail(ErrorKind::invalid,
                "image {} is damaged in the manager's store; add its firmware again, or remove it",
                rotten.substr(0, 12));
  }

 private:
  Result<> read_head() {
    const auto head = line();
    if (!head && head.error().kind != ErrorKind::invalid) return fail(head.error());
    if (!head || head->size() < 2 || head->at(0) != "davit-backup") {
      return fail(ErrorKind::invalid, "this is not a backup of Davit");
    }
    const unsigned version = parse_integer<unsigned>(head->at(1)).value_or(0);
    if (version > kBackupVersion) {
      return fail(ErrorKind::conflict,
                  "the backup has version {} and this release knows up to {}; upgrade Davit",
                  version, kBackupVersion);
    }
    const auto made = parse_integer<std::uint64_t>(head->back());
    if (version == 0 || head->size() != 3 || !made) return damaged_backup("its first line");
    summary_.made = from_unix_ms(static_cast<std::int64_t>(*made));
    return {};
  }

  // Empty at the end of the file.
  Result<std::string_view> some(std::uint64_t most) {
    if (unread_.empty()) unread_ = TRY(read_some(file_, buffer_));
    const std::string_view piece = unread_.substr(0, most);
    unread_.remove_prefix(piece.size());
    hash_.add(piece);
    summary_.size += piece.size();
    return piece;
  }

  Result<Strings> line() {
    for (std::string text; text.size() < kLongestBackupLine;) {
      const std::string_view next = TRY(some(1));
      if (next.empty()) return damaged_backup("it is cut off");
      if (next == "\n") return split(text, " ");
      text += next;
    }
    return damaged_backup("a header has no end");
  }

  // Returns its digest.
  Result<std::string> member(const std::string& name, const std::string& size) {
    auto left = parse_integer<std::uint64_t>(size);
    if (!left) return damaged_backup("a size cannot be read");
    std::optional<StagedFile> copy;
    if (!folder_.empty()) copy.emplace(TRY(StagedFile::create(folder_, 0600)));
    Sha256 own_hash;
    while (*left > 0) {
      const std::string_view piece = TRY(some(*left));
      if (piece.empty()) return damaged_backup("it is cut off");
      *left -= piece.size();
      own_hash.add(piece);
      if (copy) TRY(copy->append(piece));
    }
    if (copy) TRY(copy->commit(folder_ / name, Survives::power_loss));
    return own_hash.finish();
  }

  const Fd file_;
  const Path folder_;
  std::vector<char> buffer_ = std::vector<char>(kPieceSize);
  std::string_view unread_;
  Sha256 hash_;
  BackupSummary summary_;
};

}  // namespace

std::string image_member(const std::string& digest) { return "images/" + digest + ".xclbin"; }

Result<> BackupWriter::put(std::string_view bytes) {
  hash_.add(bytes);
  for (std::size_t done = 0; done < bytes.size(); done += kPieceSize) {
    TRY(sink_(bytes.substr(done, kPieceSize)));
  }
  return {};
}

Result<> BackupWriter::add_database(std::string_view bytes, WallTime made) {
  TRY(put(fmt::format("davit-backup {} {}\ndatabase {}\n", kBackupVersion, unix_ms(made),
                      bytes.size())));
  return put(bytes);
}

Result<> BackupWriter::add_image(const std::string& digest, const Fd& file) {
  struct stat status{};
  if (::fstat(file.get(), &status) != 0) return fail_errno("cannot read image {}", digest);
  TRY(put(fmt::format("image {} {}\n", digest, status.st_size)));
  std::vector<char> buffer(kPieceSize);
  while (true) {
    const std::string_view piece = TRY(about("image " + digest, read_some(file, buffer)));
    if (piece.empty()) return {};
    TRY(put(piece));
  }
}

Result<> BackupWriter::finish() {
  TRY(put("end\n"));
  return sink_(hash_.finish() + "\n");
}

Result<BackupSummary> read_backup(const Path& file, const Path& folder) {
  return BackupReader(TRY(open_file(file, O_RDONLY)), folder).read();
}

}  // namespace davit::rpc
