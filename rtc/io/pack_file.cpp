#include "rtc/io/pack_file.h"

#include <fcntl.h>
#include <isa-l/crc64.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <cstring>

#include "common/sha256.h"
#include "common/text.h"
#include "rtc/io/held_file.h"

namespace davit::rtc {
namespace {

using PackDigest = std::array<char, 64>;

// It starts each rank's section.
struct PackHeader {
  static constexpr std::uint32_t kMagic = 0x4b505644;  // "DVPK"
  static constexpr std::uint32_t kVersion = 1;

  std::uint32_t magic = kMagic;
  std::uint32_t version = kVersion;
  std::uint64_t checksum = 0;  // Of the rest of the section.
  std::uint64_t bytes = 0;     // Of the section, with this header.
  std::uint32_t precision = 0;
  std::uint32_t law = 0;
  std::int32_t actuators = 0;
  std::int32_t ranks = 0;
  double strength = 0;
  PackDigest sensors{};
  SlabCounts reconstructor, feedback;
};
static_assert(sizeof(PackHeader) == 192);
constexpr std::size_t kChecked = offsetof(PackHeader, bytes);

constexpr std::size_t aligned(std::size_t bytes) {
  return (bytes + Packed::kAlignment - 1) / Packed::kAlignment * Packed::kAlignment;
}

template <class Values>
std::string_view bytes_of(const Values& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof *values.data()};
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
  hash.add(bytes_of(plan.edges));
  PackDigest digest{};
  hash.finish().copy(digest.data(), digest.size());
  return digest;
}

std::uint64_t add_to_checksum(std::uint64_t checksum, std::string_view bytes) {
  return crc64_ecma_refl(checksum, reinterpret_cast<const unsigned char*>(bytes.data()),
                         bytes.size());
}

std::string_view block_of(const Packed& matrix) {
  return {reinterpret_cast<const char*>(matrix.memory.get()), matrix.bytes()};
}

// Of the header, the diagonal, the bias and the rows' order.
std::size_t front_bytes(std::size_t actuators) {
  return aligned(sizeof(PackHeader) + actuators * (2 * sizeof(double) + sizeof(int)));
}

Failure damaged_pack(const Path& path) {
  return fail(ErrorKind::invalid, "{} is cut short or damaged; pack it again", path.native());
}

Result<PackHeader> read_pack_header(const Fd& file, const Path& path, std::size_t offset = 0) {
  PackHeader header;
  const ssize_t count = ::pread(file.get(), &header, sizeof header, static_cast<off_t>(offset));
  if (count < 0) return fail_errno("cannot read {}", path.native());
  if (std::cmp_less(count, sizeof header)) return damaged_pack(path);
  if (header.magic == PackHeader::kMagic && header.version > PackHeader::kVersion) {
    return fail(ErrorKind::conflict, "{} needs a later release of Davit", path.native());
  }
  const bool known = header.precision <= static_cast<std::uint32_t>(Precision::int8) &&
                     header.law <= static_cast<std::uint32_t>(LawKind::integrator);
  // The bounds keep sums of sizes from overflowing.
  const auto possible = [](std::int64_t number) { return number >= 0 && number < 1L << 48; };
  const auto countable = [&](const SlabCounts& counts) {
    return std::ranges::all_of(std::bit_cast<std::array<std::int64_t, 5>>(counts), possible);
  };
  if (header.magic != PackHeader::kMagic || header.version != PackHeader::kVersion || !known ||
      header.actuators < 1 || header.actuators > 1 << 20 ||
      !possible(static_cast<std::int64_t>(header.bytes)) ||
      header.bytes % Packed::kAlignment != 0 || !countable(header.reconstructor) ||
      !countable(header.feedback))
    return damaged_pack(path);
  return header;
}

// A checksum only shows that the file is as it was written. This shows that it is safe to run.
bool is_sound(const Folded& folded, const Plan& plan) {
  const bool compressed = folded.compressed();
  std::vector<int> actuators = folded.actuator_of;
  if (compressed) std::ranges::sort(actuators);
  for (int i = 0; i < plan.actuators; ++i) {
    if (actuators[i] != i || !std::isfinite(folded.terms.diagonal[i] + folded.terms.bias[i]))
      return false;
  }
  return folded.reconstructor.counts.stages == (compressed ? plan.block_count() : 0) &&
         folded.feedback.counts.stages == (compressed ? 1 : 0) && folded.reconstructor.sound() &&
         folded.feedback.sound();
}

// Nothing unless the section holds what its header says.
std::optional<Folded> open_section(const PackHeader& header, const Plan& plan,
                                   const std::shared_ptr<std::byte>& memory) {
  const auto precision = static_cast<Precision>(header.precision);
  const auto law = static_cast<LawKind>(header.law);
  const PackedShape r{precision, plan.actuators, plan.columns(), header.reconstructor};
  const PackedShape e{precision, plan.actuators, feedback_columns(plan, law), header.feedback};
  const std::size_t front = front_bytes(plan.actuators);
  const std::string_view section(reinterpret_cast<const char*>(memory.get()), header.bytes);
  if (section.size() != front + r.bytes() + e.bytes() ||
      !section.starts_with(bytes_of(std::span(&header, 1))) ||
      add_to_checksum(0, section.substr(kChecked)) != header.checksum)
    return {};

  Folded folded(plan, Packed(r, {memory, memory.get() + front}),
                Packed(e, {memory, memory.get() + front + r.bytes()}), law);
  folded.terms.strength = header.strength;
  std::size_t next = sizeof header;
  const auto take = [&](auto& values) {
    next += section.copy(reinterpret_cast<char*>(values.data()), bytes_of(values).size(), next);
  };
  take(folded.terms.diagonal);
  take(folded.terms.bias);
  take(folded.actuator_of);
  return is_sound(folded, plan) ? std::optional(std::move(folded)) : std::nullopt;
}

}  // namespace

Result<PackWriter> PackWriter::create(const Path& path) {
  return PackWriter(path, TRY(StagedFile::create(path.parent_path(), 0644)));
}

Result<> PackWriter::append(const Model& model, Shard rank, const Folded& folded) {
  const int actuators = model.mirror.actuators();
  const PackHeader header{.bytes = front_bytes(actuators) + folded.bytes(),
                          .precision = static_cast<std::uint32_t>(folded.reconstructor.precision),
                          .law = static_cast<std::uint32_t>(folded.terms.law),
                          .actuators = actuators,
                          .ranks = rank.count,
                          .strength = folded.terms.strength,
                          .sensors = digest_of_sensors(model, Plan(model, rank)),
                          .reconstructor = folded.reconstructor.counts,
                          .feedback = folded.feedback.counts};
  std::string front(bytes_of(std::span(&header, 1)));
  front += bytes_of(folded.terms.diagonal);
  front += bytes_of(folded.terms.bias);
  front += bytes_of(folded.actuator_of);
  front.resize(front_bytes(actuators));
  const std::array blocks{block_of(folded.reconstructor), block_of(folded.feedback)};
  std::uint64_t checksum = add_to_checksum(0, std::string_view(front).substr(kChecked));
  for (const std::string_view block : blocks) checksum = add_to_checksum(checksum, block);
  std::memcpy(&front[offsetof(PackHeader, checksum)], &checksum, sizeof checksum);
  TRY(file_.append(front));
  for (const std::string_view block : blocks) TRY(file_.append(block));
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
  Fd file = TRY(open_file(path, O_RDONLY));
  PackHeader header = TRY(read_pack_header(file, path));
  if (header.ranks != rank.count) {
    return fail(ErrorKind::conflict, "{} is packed for {}; pack it again with --ranks {}",
                path.native(), counted(header.ranks, "rank"), rank.count);
  }
  std::size_t offset = 0;
  for (int earlier = 0; earlier < rank.index; ++earlier)
    header = TRY(read_pack_header(file, path, offset += header.bytes));
  if (header.actuators != plan.actuators || header.sensors != digest_of_sensors(model, plan)) {
    return fail(ErrorKind::conflict,
                "{} is packed for another mirror, or for sensors with other masks, blocks, "
                "alignments or, if misaligned, references",
                path.native());
  }
  const auto memory = hold_file(std::move(file), offset, std::max(header.bytes, sizeof header));
  if (!memory && memory.error().kind != ErrorKind::invalid)
    return fail("{}: {}", path.native(), memory.error().message);
  std::optional<Folded> folded = memory ? open_section(header, plan, *memory) : std::nullopt;
  if (!folded) return damaged_pack(path);
  return std::move(*folded);
}

}  // namespace davit::rtc
