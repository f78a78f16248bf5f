#include "fpga/state/snapshot.h"

#include <sys/stat.h>
#include <unistd.h>

#include "common/text.h"

namespace davit::fpga {
namespace {

constexpr int kSnapshotVersion = 1;
constexpr std::size_t kChecksumSize = 64;

struct HeaderLine {
  std::string text;
  const char* otherwise;
};

std::vector<HeaderLine> header_lines(const StatePlan& plan) {
  const StateMap& map = plan.map();
  return {{"davit-card-state ", "it is not a snapshot of a card"},
          {fmt::format("{}\n", kSnapshotVersion), "a later release of Davit wrote it"},
          {fmt::format("part {}\n", plain_part(map.part)), "it was taken on another part"},
          {fmt::format("bitstream {}\n", map.bitstream), "it was taken of another image"},
          {fmt::format("map {}\n", map.digest()), "it was taken with another state map"}};
}

Failure refuse_snapshot(std::string_view cause) {
  return fail(ErrorKind::invalid, "the snapshot cannot be restored: {}", cause);
}

}  // namespace

Result<SnapshotWriter> SnapshotWriter::start(const StatePlan& plan, const Fd& out) {
  SnapshotWriter writer(out);
  for (const HeaderLine& line : header_lines(plan)) TRY(writer.add(line.text));
  return writer;
}

Result<> SnapshotWriter::add(std::string_view bytes) {
  hash_.add(bytes);
  return about("the snapshot", write_all(*out_, bytes));
}

Result<> SnapshotWriter::finish() {
  return about("the snapshot", write_all(*out_, hash_.finish()));
}

Result<SnapshotReader> SnapshotReader::start(const StatePlan& plan, const Fd& in) {
  struct stat status{};
  if (::fstat(in.get(), &status) != 0) return fail_errno("cannot read the snapshot");
  if (!S_ISREG(status.st_mode)) return refuse_snapshot("it is not a regular file");
  SnapshotReader reader(in, status.st_size);
  for (const HeaderLine& line : header_lines(plan)) {
    if (TRY(reader.take(line.text.size())) != line.text) return refuse_snapshot(line.otherwise);
  }
  const std::uint64_t whole =
      reader.at_ + plan.blank().size() + plan.map().window_bytes() + kChecksumSize;
  if (reader.size_ != whole) {
    return refuse_snapshot(fmt::format("it has {} bytes instead of {}", reader.size_, whole));
  }
  return reader;
}

Result<std::string> SnapshotReader::take(std::size_t size) {
  std::string bytes(size, '\0');
  for (std::size_t done = 0; done < size;) {
    const ssize_t count =
        ::pread(in_->get(), bytes.data() + done, size - done, static_cast<off_t>(at_ + done));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return fail_errno("cannot read the snapshot");
    if (count == 0) return refuse_snapshot("it ends too early");
    done += count;
  }
  at_ += size;
  hash_.add(bytes);
  return bytes;
}

Result<> SnapshotReader::finish() {
  const std::uint64_t end = size_ - kChecksumSize;
  while (at_ < end) TRY(take(std::min<std::uint64_t>(end - at_, 1 << 20)));
  const std::string checksum = std::exchange(hash_, {}).finish();
  if (TRY(take(kChecksumSize)) != checksum) return refuse_snapshot("its checksum is wrong");
  return {};
}

}  // namespace davit::fpga
