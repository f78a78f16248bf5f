#include "fpga/state/bitstream.h"

#include <array>

namespace davit::fpga {
namespace {

constexpr std::uint64_t kSignatureLengthAt = 8;
constexpr std::uint64_t kImageLengthAt = 304;
constexpr std::uint64_t kEntryCountAt = 448;
constexpr std::uint64_t kEntriesAt = 456;
constexpr std::uint32_t kBitstreamKind = 0;
constexpr std::uint32_t kUserMetadataKind = 14;

using Label = std::array<char, 16>;
constexpr Label kMapLabel{"davit-state-map"};

struct SectionEntry {
  std::uint32_t kind = 0;
  Label name{};
  std::uint32_t unused = 0;
  Extent place;
};

// What ends a .bit that has a map.
struct MapFooter {
  std::uint64_t size = 0;
  Label label = kMapLabel;
};

template <class Plain>
std::string raw_bytes(const Plain& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <class Plain>
void put_at(std::string& bytes, std::uint64_t offset, const Plain& value) {
  bytes.replace(offset, sizeof value, raw_bytes(value));
}

std::uint64_t entry_offset(std::size_t index) {
  return kEntriesAt + (index * sizeof(SectionEntry));
}
std::uint64_t padding_after(std::uint64_t size) { return (8 - (size % 8)) % 8; }
bool is_xclbin(const ImageFile& file) { return file.read({0, 7}).value_or("") == "xclbin2"; }

Result<std::vector<SectionEntry>> section_entries(const ImageFile& file) {
  const auto count = from_bytes<std::uint32_t>(TRY(file.read({kEntryCountAt, 4})));
  std::vector<SectionEntry> entries;
  for (std::size_t i = 0; i < std::min(count, 0x10000U); ++i) {
    entries.push_back(
        from_bytes<SectionEntry>(TRY(file.read({entry_offset(i), sizeof(SectionEntry)}))));
  }
  return entries;
}

Result<Bitstream> find_bitstream(const Path& image) {
  Bitstream found{TRY(ImageFile::open(image))};
  found.place = found.file.whole();
  if (is_xclbin(found.file)) {
    found.banks = TRY(read_xclbin(image)).banks;
    if (from_bytes<std::int32_t>(TRY(found.file.read({kSignatureLengthAt, 4}))) > 0) {
      return fail(ErrorKind::invalid, "it is signed, and a restore would break the signature");
    }
    const auto entries = TRY(section_entries(found.file));
    const auto entry = std::ranges::find(entries, kBitstreamKind, &SectionEntry::kind);
    if (entry == entries.end()) return fail(ErrorKind::invalid, "it holds no bitstream");
    found.entry_at = entry_offset(entry - entries.begin()) + offsetof(SectionEntry, place);
    found.place = entry->place;
  }
  found.bit = TRY(read_bit_file(found.file, found.place));
  if (found.bit.encrypted) return fail(ErrorKind::invalid, "its bitstream is encrypted");
  if (found.bit.idcodes.empty()) {
    return fail(ErrorKind::invalid, "state cannot be captured on a {}", found.bit.part);
  }
  return found;
}

// The xclbin's header and table with one more entry, which moves every section.
Result<std::string> head_with_map(const ImageFile& file, std::uint64_t map_size) {
  std::vector<SectionEntry> entries = TRY(section_entries(file));
  const Extent place{file.size() + padding_after(file.size()), map_size};
  entries.push_back({.kind = kUserMetadataKind, .name = kMapLabel, .place = place});
  std::string head = TRY(file.read({0, kEntriesAt}));
  put_at(head, kImageLengthAt, place.end() + sizeof(SectionEntry));
  put_at(head, kEntryCountAt, static_cast<std::uint32_t>(entries.size()));
  for (SectionEntry& entry : entries) {
    entry.place.offset += sizeof(SectionEntry);
    head += raw_bytes(entry);
  }
  return head;
}

}  // namespace

Result<Bitstream> open_bitstream(const Path& image) {
  auto found = find_bitstream(image);
  // The other errors name the file already.
  if (found || found.error().kind != ErrorKind::invalid) return found;
  return about(image.native(), std::move(found));
}

Result<std::optional<Extent>> find_state_map(const ImageFile& file) {
  if (is_xclbin(file)) {
    const auto entries = TRY(section_entries(file));
    const auto entry = std::ranges::find(entries, kMapLabel, &SectionEntry::name);
    return entry == entries.end() ? std::nullopt : std::optional(entry->place);
  }
  if (file.size() < sizeof(MapFooter)) return std::nullopt;
  const std::uint64_t end = file.size() - sizeof(MapFooter);
  const auto footer = from_bytes<MapFooter>(TRY(file.read({end, sizeof(MapFooter)})));
  if (footer.label != kMapLabel || footer.size > end) return std::nullopt;
  return Extent{end - footer.size, footer.size};
}

Result<> attach_state_map(const Bitstream& source, std::string_view map, const Path& target) {
  const ImageFile& file = source.file;
  if (TRY(find_state_map(file))) {
    return fail(ErrorKind::invalid, "the image has a state map already; start from one without");
  }
  StagedFile staged = TRY(StagedFile::create(absolute(target).parent_path(), 0644));
  const auto append = [&](std::string_view bytes) { return staged.append(bytes); };
  if (source.entry_at) {
    const std::string head = TRY(head_with_map(file, map.size()));
    const std::uint64_t rest = head.size() - sizeof(SectionEntry);
    TRY(append(head));
    TRY(file.stream({rest, file.size() - rest}, append));
    TRY(append(std::string(padding_after(file.size()), '\0')));
    TRY(append(map));
  } else {
    TRY(file.stream(file.whole(), append));
    TRY(append(map));
    TRY(append(raw_bytes(MapFooter{map.size()})));
  }
  return staged.commit(target, Survives::kill);
}

Result<std::uint64_t> copy_container(const Bitstream& source, std::uint64_t size, const Fd& out) {
  if (!source.entry_at) return 0;
  const ImageFile& file = source.file;
  const Extent place{file.size() + padding_after(file.size()), size};
  std::string head = TRY(file.read({0, *source.entry_at + sizeof place}));
  put_at(head, kImageLengthAt, place.end());
  put_at(head, *source.entry_at, place);
  const auto put = [&](std::string_view bytes) { return write_all(out, bytes); };
  TRY(put(head));
  TRY(file.stream({head.size(), file.size() - head.size()}, put));
  TRY(put(std::string(padding_after(file.size()), '\0')));
  return place.offset;
}

}  // namespace davit::fpga
