#include "rpc/backup_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <optional>

#include <SQLiteCpp/Statement.h>
#include <sqlite3.h>
#include <sys/mman.h>
#include <set>
#include "common/model/names.h"
#include "common/text.h"
#include "rpc/database_schema.h"

namespace davit::rpc {
namespace {

constexpr unsigned kBackupVersion = 1;
constexpr std::size_t kPieceSize = 256 << 10;
constexpr std::size_t kLongestBackupLine = 200;
constexpr std::uint64_t kLargestMember = std::uint64_t{4} << 30;
constexpr std::size_t kMostMembers = 1'000'000;
constexpr Duration kLongestDatabaseCheck = 5min;

Failure damaged_backup(std::string_view how) {
  return fail(ErrorKind::invalid, "the backup is damaged: {}", how);
}

// In place, through a mapping, so that it needs neither memory nor a folder of its size.
Result<> check_embedded_database(const Fd& file, std::uint64_t offset, std::uint64_t size,
                                 const std::set<std::string>& images) try {
  if (size == 0) return damaged_backup("its database is empty");
  void* start = ::mmap(nullptr, offset + size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (start == MAP_FAILED) return fail_errno("cannot read its database");
  const std::shared_ptr<void> mapping(start, [&](void* at) { ::munmap(at, offset + size); });
  SQLite::Database database(":memory:", SQLite::OPEN_READWRITE);
  database.check(
      sqlite3_deserialize(database.getHandle(), "main", static_cast<unsigned char*>(start) + offset,
                          static_cast<sqlite3_int64>(size), static_cast<sqlite3_int64>(size),
                          SQLITE_DESERIALIZE_READONLY));
  // A schema can hold expressions of any cost.
  Instant deadline = now() + kLongestDatabaseCheck;
  sqlite3_limit(database.getHandle(), SQLITE_LIMIT_LENGTH, kReadLimit);
  sqlite3_progress_handler(
      database.getHandle(), 100,
      [](void* end) { return static_cast<int>(now() > *static_cast<Instant*>(end)); }, &deadline);

  TRY(about("the backup's database", check_database(database)));
  SQLite::Statement needed(database,
                           "SELECT digest FROM images UNION SELECT piece.value "
                           "FROM firmware, json_tree(contents) piece "
                           "WHERE piece.path = '$.files' OR piece.path LIKE '%.digests'");
  while (needed.executeStep()) {
    const std::string digest = needed.getColumn(0).getString();
    if (!images.contains(digest))
      return damaged_backup("it lacks image " + printable(digest.substr(0, 12)));
  }
  return {};
} catch (const SQLite::Exception& error) {
  return fail(ErrorKind::invalid, "the backup's database: it is damaged: {}", error.what());
}

class BackupReader {
 public:
  BackupReader(Fd file, Path folder) : file_(std::move(file)), folder_(std::move(folder)) {}

  Result<BackupSummary> read() {
    TRY(read_head());
    const Strings database = TRY(line());
    if (database.size() != 2 || database[0] != "database") return damaged_backup("no database");
    const std::uint64_t database_at = summary_.size;
    TRY(member(std::string(kDatabaseMember), database[1]));
    const std::uint64_t database_size = summary_.size - database_at;
    std::set<std::string> images;
    std::string rotten;
    for (Strings words = TRY(line()); words != Strings{"end"}; words = TRY(line())) {
      if (words.size() != 3 || words[0] != "image" || !check_digest(words[1])) {
        return damaged_backup("an image's header cannot be read");
      }
      if (TRY(member(image_member(words[1]), words[2])) != words[1]) rotten = words[1];
      images.insert(words[1]);
      if (++summary_.images > kMostMembers) return damaged_backup("it has too many images");
    }
    const std::string checksum = std::exchange(hash_, Sha256()).finish();
    if (TRY(line()) != Strings{checksum}) return damaged_backup("its checksum is wrong");
    if (!TRY(some(1)).empty()) return damaged_backup("there is more after its end");
    if (!rotten.empty()) {
      return fail(
          ErrorKind::invalid,
          "image {} is damaged in the manager's store; add its firmware again, or remove it",
          rotten.substr(0, 12));
    }
    if (folder_.empty()) {
      TRY(check_embedded_database(file_, database_at, database_size, images));
    } else {
      // The backup itself may have come through a pipe.
      const Fd unpacked = TRY(open_file(folder_ / kDatabaseMember, O_RDONLY));
      TRY(check_embedded_database(unpacked, 0, database_size, images));
    }
    return summary_;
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
    if (!left || *left > kLargestMember) return damaged_backup("a size cannot be read");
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
  std::error_code error;
  if (folder.empty() && !std::filesystem::is_regular_file(file, error) && !error) {
    return fail(ErrorKind::invalid, "this is not a backup of Davit: it is not a plain file");
  }
  return BackupReader(TRY(open_file(file, O_RDONLY)), folder).read();
}

}  // namespace davit::rpc
