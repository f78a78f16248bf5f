#include "fpga/formats/xclbin.h"

#include <fcntl.h>
#include <libfdt.h>
#include <sys/stat.h>
#include <unistd.h>
#include <pugixml.hpp>

#include <array>
#include <cstring>
#include <map>

namespace davit::fpga {
namespace {

// The layout is spelled out here, so that reading an image does not need XRT installed.
constexpr std::string_view kXclbinMagic{"xclbin2\0", 8};
constexpr std::size_t kLengthAt = 304;
constexpr std::size_t kModeAt = 332;
constexpr std::size_t kPlatformAt = 352;
constexpr std::size_t kUuidAt = 416;
constexpr std::size_t kSectionCountAt = 448;
constexpr std::size_t kHeaderSize = 456;
constexpr std::size_t kSectionEntrySize = 40;
constexpr std::uint64_t kSatelliteHeaderSize = 208;  // It ends with the version.
constexpr std::uint32_t kMostSections = 0x10000;
constexpr std::uint64_t kLargestMetadata = 16 << 20;

constexpr std::uint16_t kFlatMode = 0;
constexpr std::array<std::uint16_t, 3> kEmulationModes{4, 5, 6};

enum SectionKind : std::uint32_t {
  kBitstream = 0,
  kMetadata = 2,
  kMemoryTopology = 6,
  kConnectivity = 7,
  kIpLayout = 8,
  kDebugIpLayout = 9,
  kClockTopology = 11,
  kFlashImage = 12,
  kSatelliteImage = 13,
  kVersalImage = 18,
  kPartialVersalImage = 19,
  kPartitionMetadata = 20,
  kGroupTopology = 26,
  kGroupConnectivity = 27,
};

// A section that is a count followed by rows of one size.
struct TableLayout {
  SectionKind kind;
  std::string_view name;
  std::size_t count_size;
  std::size_t first_row;
  std::size_t row_size;
};
constexpr std::array<TableLayout, 7> kTables{{
    {kMemoryTopology, "memory topology", 4, 8, 40},
    {kGroupTopology, "group topology", 4, 8, 40},
    {kConnectivity, "connectivity", 4, 4, 12},
    {kGroupConnectivity, "group connectivity", 4, 4, 12},
    {kIpLayout, "IP layout", 4, 8, 80},
    {kDebugIpLayout, "debug IP layout", 2, 8, 144},
    {kClockTopology, "clock topology", 2, 2, 136},
}};

using Sections = std::map<std::uint32_t, std::string>;
using Tables = std::map<SectionKind, std::vector<std::string_view>>;

template <class... Args>
Failure damaged(fmt::format_string<Args...> format, Args&&... args) {
  return fail(ErrorKind::invalid, "damaged xclbin: {}",
              fmt::format(format, std::forward<Args>(args)...));
}

template <class Integer>
Integer field_at(std::string_view bytes, std::size_t offset) {
  Integer value{};
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

std::string text_at(std::string_view bytes, std::size_t offset, std::size_t size) {
  const std::string_view field = bytes.substr(offset, size);
  return printable(field.substr(0, field.find('\0')));
}

Result<std::string> read_range(const Fd& fd, std::uint64_t offset, std::size_t size) {
  std::string bytes(size, '\0');
  const ssize_t count = ::pread(fd.get(), bytes.data(), size, static_cast<off_t>(offset));
  if (count < 0) return fail_errno("cannot read");
  if (static_cast<std::size_t>(count) != size) return damaged("the file ends too early");
  return bytes;
}

Result<std::string> read_header(const Fd& fd, std::uint64_t file_size) {
  std::string header = TRY(read_range(fd, 0, std::min<std::uint64_t>(file_size, kHeaderSize)));
  if (!header.starts_with(kXclbinMagic)) {
    return fail(ErrorKind::invalid, R"(not an xclbin: it does not start with "xclbin2")");
  }
  const auto length =
      header.size() == kHeaderSize ? field_at<std::uint64_t>(header, kLengthAt) : kHeaderSize;
  if (length > file_size) {
    return fail(ErrorKind::invalid, "truncated xclbin: it has {} of {} bytes; copy it again",
                file_size, length);
  }
  if (length < kHeaderSize) return damaged("its header gives a length of {} bytes", length);
  return header;
}

// Checks the place of every section. Those that are not looked into are returned empty.
Result<Sections> read_sections(const Fd& fd, std::string_view header) {
  const auto length = field_at<std::uint64_t>(header, kLengthAt);
  const auto count = field_at<std::uint32_t>(header, kSectionCountAt);
  const std::uint64_t table_end = kHeaderSize + (std::uint64_t{count} * kSectionEntrySize);
  if (count == 0 || count > kMostSections || table_end > length) {
    return damaged("it claims {} sections", count);
  }
  const std::string table = TRY(read_range(fd, kHeaderSize, table_end - kHeaderSize));
  Sections sections;
  for (std::size_t i = 0; i < count; ++i) {
    const std::string_view entry = std::string_view(table).substr(i * kSectionEntrySize);
    const auto kind = field_at<std::uint32_t>(entry, 0);
    const auto offset = field_at<std::uint64_t>(entry, 24);
    const auto size = field_at<std::uint64_t>(entry, 32);
    if (offset < table_end || offset > length || size > length - offset) {
      return damaged("section {} lies outside the file", i);
    }
    const bool wanted = kind == kMetadata || kind == kPartitionMetadata ||
                        std::ranges::find(kTables, kind, &TableLayout::kind) != kTables.end();
    if (!wanted) {
      const auto start = kind == kSatelliteImage ? std::min(size, kSatelliteHeaderSize) : 0;
      sections[kind] = TRY(read_range(fd, offset, start));
      continue;
    }
    if (sections.contains(kind)) return damaged("section {} repeats an earlier one", i);
    if (size > kLargestMetadata) return damaged("section {} is implausibly large", i);
    sections[kind] = TRY(read_range(fd, offset, size));
  }
  return sections;
}

Result<Tables> split_tables(const Sections& sections) {
  Tables tables;
  for (const TableLayout& layout : kTables) {
    const auto found = sections.find(layout.kind);
    if (found == sections.end()) continue;
    const std::string_view bytes = found->second;
    if (bytes.size() < layout.count_size) return damaged("its {} is cut short", layout.name);
    const std::uint64_t count = layout.count_size == 2 ? field_at<std::uint16_t>(bytes, 0)
                                                       : field_at<std::uint32_t>(bytes, 0);
    if (count > 0 && layout.first_row + (count * layout.row_size) > bytes.size()) {
      return damaged("its {} has no room for {} entries", layout.name, count);
    }
    auto& rows = tables[layout.kind];
    for (std::size_t i = 0; i < count; ++i) {
      rows.push_back(bytes.substr(layout.first_row + (i * layout.row_size), layout.row_size));
    }
  }
  return tables;
}

// XRT reads the group tables where there are any, and vendors' files have stale plain ones.
Result<> check_connections(Tables& tables) {
  constexpr std::uint32_t kMostArguments = 0x10000;
  const auto in_effect = [&](SectionKind group, SectionKind plain) {
    return tables[tables.contains(group) ? group : plain];
  };
  const std::size_t memories = in_effect(kGroupTopology, kMemoryTopology).size();
  for (const std::string_view row : in_effect(kGroupConnectivity, kConnectivity)) {
    if (field_at<std::uint32_t>(row, 0) >= kMostArguments ||
        field_at<std::uint32_t>(row, 8) >= memories) {
      return damaged("a connection names an argument or memory that does not exist");
    }
  }
  return {};
}

// None for a stream, and for the other rows that are no memory.
std::optional<MemoryBank::Kind> kind_of_bank(std::uint8_t type, std::string_view name) {
  constexpr std::array<std::uint8_t, 4> kDramTypes{0, 1, 2, 6};
  constexpr std::array<std::uint8_t, 2> kOnChipTypes{7, 8};
  // The name goes first, since tools give these two the type of DRAM.
  if (name.starts_with("HOST")) return MemoryBank::Kind::host;
  if (name.starts_with("PLRAM") || contains(kOnChipTypes, type)) return MemoryBank::Kind::on_chip;
  return contains(kDramTypes, type) ? std::optional(MemoryBank::Kind::card) : std::nullopt;
}

Result<MemoryTopology> memory_topology(const std::vector<std::string_view>& rows) {
  MemoryTopology topology;
  for (unsigned index = 0; index < rows.size(); ++index) {
    const std::string_view row = rows[index];
    const std::string name = text_at(row, 24, 16);
    const auto kind = kind_of_bank(row[0], name);
    if (!kind) continue;
    const auto kibibytes = field_at<std::uint64_t>(row, 8);
    const auto address = field_at<std::uint64_t>(row, 16);
    if (kibibytes > (UINT64_MAX - address) / 1024) return damaged("memory {} is too large", name);
    topology.push_back({name, address, kibibytes * 1024, *kind, row[1] != 0, index});
  }
  return topology;
}

Result<Strings> kernel_names(std::string_view xml) {
  pugi::xml_document document;
  if (const auto parsed = document.load_buffer(xml.data(), xml.size()); !parsed) {
    return damaged("its kernel metadata is not XML ({} at byte {})", parsed.description(),
                   parsed.offset);
  }
  const pugi::xml_node core = document.first_element_by_path("project/platform/device/core");
  if (!core) return damaged("its kernel metadata describes no device");
  Strings names;
  for (const pugi::xml_node kernel : core.children("kernel")) {
    names.push_back(printable(kernel.attribute("name").value()));
    if (names.back().empty()) return damaged("a kernel has no name");
  }
  return names;
}

// The partition metadata is a device tree. Its first interface is the one to the shell below.
Result<Strings> interface_uuids(const Sections& sections) {
  Strings uuids;
  if (!sections.contains(kPartitionMetadata)) return uuids;
  const std::string& tree = sections.at(kPartitionMetadata);
  if (tree.size() < sizeof(fdt_header) || fdt_check_full(tree.data(), tree.size()) != 0) {
    return damaged("its partition metadata is not a device tree");
  }
  const int interfaces = fdt_path_offset(tree.data(), "/interfaces");
  if (interfaces < 0) return uuids;
  int node = 0;
  fdt_for_each_subnode(node, tree.data(), interfaces) {
    int size = 0;
    const auto* value =
        static_cast<const char*>(fdt_getprop(tree.data(), node, "interface_uuid", &size));
    if (value == nullptr) break;
    uuids.push_back(lowercase(text_at({value, static_cast<std::size_t>(size)}, 0, size)));
  }
  return uuids;
}

std::string dashed_uuid(std::string_view bytes) {
  std::string text = to_hex(bytes);
  for (const std::size_t at : {8, 13, 18, 23}) text.insert(at, "-");
  return text;
}

struct Container {
  std::uint64_t size = 0;
  std::string header;
  Sections sections;
};

Result<Container> read_container(const Path& path) {
  // Without O_NONBLOCK, a FIFO would hang the caller.
  const Fd fd = TRY(open_file(path, O_RDONLY | O_NONBLOCK));
  struct stat status{};
  if (::fstat(fd.get(), &status) != 0) return fail_errno("cannot read");
  if (!S_ISREG(status.st_mode)) return fail(ErrorKind::invalid, "not a regular file");
  Container file{.size = static_cast<std::uint64_t>(status.st_size)};
  file.header = TRY(read_header(fd, file.size));
  file.sections = TRY(read_sections(fd, file.header));
  return file;
}

}  // namespace

Result<Xclbin> read_xclbin(const Path& path) {
  const Container file = TRY(read_container(path));
  const Sections& sections = file.sections;
  const auto mode = field_at<std::uint16_t>(file.header, kModeAt);
  const bool has_design = sections.contains(kBitstream) || sections.contains(kVersalImage) ||
                          sections.contains(kPartialVersalImage);
  Xclbin image{.uuid = dashed_uuid(file.header.substr(kUuidAt, 16)),
               .platform = {text_at(file.header, kPlatformAt, 64)},
               .for_emulation = contains(kEmulationModes, mode),
               .programs_nothing = mode == kFlatMode || !has_design,
               .lacks_bitstream = mode != kFlatMode && !has_design,
               .size = file.size};
  Tables tables = TRY(split_tables(sections));
  TRY(check_connections(tables));
  image.topology = TRY(memory_topology(tables[kMemoryTopology]));
  std::ranges::copy_if(image.topology, std::back_inserter(image.banks), [](const MemoryBank& bank) {
    return bank.used && bank.kind != MemoryBank::Kind::host;
  });
  if (sections.contains(kMetadata)) image.kernels = TRY(kernel_names(sections.at(kMetadata)));
  const Strings interfaces = TRY(interface_uuids(sections));
  if (!interfaces.empty()) image.platform.interface_uuid = interfaces[0];
  return image;
}

Result<ShellPackage> read_shell_package(const Path& path) {
  constexpr std::size_t kVersionSize = 64;
  Container file = TRY(read_container(path));
  Sections& sections = file.sections;
  ShellPackage package{path, text_at(file.header, kPlatformAt, 64), TRY(interface_uuids(sections)),
                       sections.contains(kFlashImage) || sections.contains(kVersalImage)};
  if (const std::string& start = sections[kSatelliteImage]; start.size() == kSatelliteHeaderSize) {
    package.satellite_version = text_at(start, start.size() - kVersionSize, kVersionSize);
  }
  return package;
}

}  // namespace davit::fpga
