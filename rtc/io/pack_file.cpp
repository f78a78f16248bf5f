#include "rtc/io/pack_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "common/sha256.h"
#include "common/text.h"

namespace davit::rtc {
namespace {

using PackDigest = std::array<char, 64>;

// It starts each rank's section.
struct PackHeader {
  static constexpr std::uint32_t kMagic = 0x4b505644;  // "DVPK"
  static constexpr std::uint32_t kVersion = 1;

  std::uint32_t magic = kMagic;
  std::uint32_t version = kVersion;
  std::uint32_t precision = 0;
  std::uint32_t law = 0;
  std::int32_t actuators = 0;
  std::int32_t ranks = 0;
  std::uint64_t bytes = 0;  // Of the arrays that follow.
  double strength = 0;
  PackDigest sensors{};
  PackDigest digest{};  // Of all the rest.
};
static_assert(sizeof(PackHeader) == 168);

template <class Values>
std::string_view bytes_of(const Values& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof *values.data()};
}

PackDigest finish(Sha256& hash) {
  PackDigest digest{};
  hash.finish().copy(digest.data(), digest.size());
  return digest;
}

// All of the sensors that folding has used. References count only where they are resampled.
PackDigest digest_of_sensors(const Model& model, const Plan& plan) {
  Sha256 hash;
  for (const Sensor& sensor : model.sensors) {
    const Alignment& pupil = sensor.alignment;
    hash.add(bytes_of(sensor.valid));
    hash.add(
        bytes_of(std::array{pupil.shift_x, pupil.shift_y, pupil.rotation, pupil.magnification}));
    if (pupil != Alignment()) hash.add(bytes_of(sensor.reference));
  }
  hash.add(bytes_of(plan.slope_of));
  return finish(hash);
}

// In the file's order.
std::vector<std::string_view> arrays_in(const Folded& folded) {
  std::vector<std::string_view> arrays{bytes_of(folded.terms.diagonal),
                                       bytes_of(folded.terms.bias)};
  for (const Packed* matrix : {&folded.reconstructor, &folded.feedback}) {
    arrays.insert(arrays.end(), {bytes_of(matrix->scales), bytes_of(matrix->strip_scales),
                                 bytes_of(matrix->values)});
  }
  return arrays;
}

PackDigest digest_of_section(const PackHeader& header, const Folded& folded) {
  Sha256 hash;
  hash.add({reinterpret_cast<const char*>(&header), offsetof(PackHeader, digest)});
  for (const std::string_view array : arrays_in(folded)) hash.add(array);
  return finish(hash);
}

Failure damaged_pack(const Path& path) {
  return fail(ErrorKind::invalid, "{} is cut short or damaged; pack it again", path.native());
}

Result<> read_exactly(const Fd& file, const Path& path, std::span<char> room) {
  while (!room.empty()) {
    const std::size_t count = TRY(about(path.native(), read_some(file, room))).size();
    if (count == 0) return damaged_pack(path);
    room = room.subspan(count);
  }
  return {};
}

Result<PackHeader> read_pack_header(const Fd& file, const Path& path) {
  PackHeader header;
  TRY(read_exactly(file, path, {reinterpret_cast<char*>(&header), sizeof header}));
  if (header.magic == PackHeader::kMagic && header.version > PackHeader::kVersion) {
    return fail(ErrorKind::conflict, "{} needs a later release of Davit", path.native());
  }
  const bool known = header.precision <= static_cast<std::uint32_t>(Precision::int8) &&
                     header.law <= static_cast<std::uint32_t>(LawKind::integrator);
  if (header.magic != PackHeader::kMagic || !known || header.actuators < 1 ||
      header.actuators > 1 << 20)
    return damaged_pack(path);
  return header;
}

}  // namespace

Result<PackWriter> PackWriter::create(const Path& path) {
  return PackWriter(path, TRY(StagedFile::create(path.parent_path(), 0644)));
}

Result<> PackWriter::append(const Model& model, Shard rank, const Folded& folded) {
  PackHeader header{.precision = static_cast<std::uint32_t>(folded.reconstructor.precision),
                    .law = static_cast<std::uint32_t>(folded.terms.law),
                    .actuators = model.mirror.actuators(),
                    .ranks = rank.count,
                    .strength = folded.terms.strength,
                    .sensors = digest_of_sensors(model, Plan(model, rank))};
  for (const std::string_view array : arrays_in(folded)) header.bytes += array.size();
  header.digest = digest_of_section(header, folded);
  TRY(file_.append({reinterpret_cast<const char*>(&header), sizeof header}));
  for (const std::string_view array : arrays_in(folded)) TRY(file_.append(array));
  return {};
}

bool is_pack(const Path& path) {
  const Result<Fd> file = open_file(path, O_RDONLY | O_NONBLOCK);
  std::uint32_t magic = 0;
  return file && ::pread(file->get(), &magic, sizeof magic, 0) > 0 && magic == PackHeader::kMagic;
}

Result<PackSummary> summarise_pack(const Path& path) {
  const PackHeader header = TRY(read_pack_header(TRY(open_file(path, O_RDONLY)), path));
  return PackSummary{header.actuators, static_cast<Precision>(header.precision)};
}

Result<Folded> read_pack(const Path& path, const Model& model, const Plan& plan, Shard rank) {
  const Fd file = TRY(open_file(path, O_RDONLY));
  PackHeader header = TRY(read_pack_header(file, path));
  if (header.ranks != rank.count) {
    return fail(ErrorKind::conflict, "{} is packed for {}; pack it again with --ranks {}",
                path.native(), counted(header.ranks, "rank"), rank.count);
  }
  for (int earlier = 0; earlier < rank.index; ++earlier) {
    if (::lseek(file.get(), static_cast<off_t>(header.bytes), SEEK_CUR) < 0)
      return damaged_pack(path);
    header = TRY(read_pack_header(file, path));
  }
  if (header.actuators != plan.actuators || header.sensors != digest_of_sensors(model, plan)) {
    return fail(ErrorKind::conflict,
                "{} is packed for another mirror, or for sensors with other masks, blocks, "
                "alignments or, if misaligned, references",
                path.native());
  }
  Folded folded(plan, static_cast<Precision>(header.precision), static_cast<LawKind>(header.law));
  folded.terms.strength = header.strength;
  for (const std::string_view array : arrays_in(folded))
    TRY(read_exactly(file, path, {const_cast<char*>(array.data()), array.size()}));
  if (header.digest != digest_of_section(header, folded)) return damaged_pack(path);
  return folded;
}

}  // namespace davit::rtc
