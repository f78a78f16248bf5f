#include "fpga/formats/intel_images.h"

#include <elf.h>
#include <pugixml.hpp>

#include <map>

#include "common/json.h"

namespace davit::fpga {
namespace {

constexpr std::string_view kGbsMagic = "XeonFPGA\xb7GBSv001";
constexpr std::uint64_t kGbsHeaderSize = 20;
constexpr std::uint64_t kLargestDescription = 16 << 20;

std::string text_member(const Json& object, const char* key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_string() ? printable(found->get<std::string>()) : "";
}

using ElfSections = std::map<std::string, Extent>;

Failure damaged_aocx(std::string_view cause) {
  return fail(ErrorKind::invalid, "damaged aocx: {}; copy it again", cause);
}

template <class Header, class Section>
Result<ElfSections> elf_sections(const ImageFile& file) {
  const auto header = from_bytes<Header>(TRY(file.read({0, sizeof(Header)})));
  if (header.e_shnum == 0) return ElfSections();
  if (header.e_shentsize != sizeof(Section) || header.e_shstrndx >= header.e_shnum) {
    return damaged_aocx("its table of sections is wrong");
  }
  const std::string table = TRY(file.read({header.e_shoff, header.e_shnum * sizeof(Section)}));
  const auto entry = [&](std::size_t i) { return from_bytes<Section>(table, i * sizeof(Section)); };
  const Section strings = entry(header.e_shstrndx);
  if (strings.sh_size > kLargestDescription) return damaged_aocx("its section names are too long");
  const std::string names = TRY(file.read({strings.sh_offset, strings.sh_size}));
  ElfSections sections;
  for (std::size_t i = 0; i < header.e_shnum; ++i) {
    const Section section = entry(i);
    if (section.sh_type != SHT_PROGBITS) continue;
    if (section.sh_name >= names.size() || section.sh_offset > file.size() ||
        section.sh_size > file.size() - section.sh_offset) {
      return damaged_aocx(fmt::format("section {} lies outside the file", i));
    }
    const std::string name = names.substr(section.sh_name, 64);
    sections[name.substr(0, name.find('\0'))] = {section.sh_offset, section.sh_size};
  }
  return sections;
}

// Empty if there is no such section.
Result<std::string> section_text(const ImageFile& file, const ElfSections& sections,
                                 const std::string& name) {
  const auto found = sections.find(name);
  if (found == sections.end()) return "";
  if (found->second.size > kLargestDescription) return damaged_aocx(name + " is too large");
  const std::string text = TRY(file.read(found->second));
  return std::string(trim(text.substr(0, text.find('\0'))));
}

Result<Strings> aocx_kernels(const std::string& xml) {
  Strings names;
  if (xml.empty()) return names;
  pugi::xml_document document;
  if (!document.load_buffer(xml.data(), xml.size())) {
    return damaged_aocx("its list of kernels is not XML");
  }
  for (const pugi::xml_node kernel : document.child("board").children("kernel")) {
    names.push_back(printable(kernel.attribute("name").value()));
  }
  return names;
}

}  // namespace

bool is_gbs(std::string_view first_bytes) { return first_bytes.starts_with(kGbsMagic); }

Result<ImageInfo> read_gbs(const ImageFile& file) {
  const std::string header = TRY(file.read({0, kGbsHeaderSize}));
  const std::uint64_t length = from_bytes<std::uint32_t>(header, kGbsMagic.size());
  if (length > file.size() - kGbsHeaderSize || length > kLargestDescription) {
    return fail(ErrorKind::invalid, "damaged gbs: it has no room for {} bytes of metadata", length);
  }
  const std::string text = TRY(file.read({kGbsHeaderSize, length}));
  const Json metadata =
      TRY(about("damaged gbs", parse_json_object(text.substr(0, text.find('\0')))));
  const Json afu = metadata.value("afu-image", Json());
  ImageInfo info{.format = ImageFormat::gbs};
  info.platform.interface_uuid = as_uuid(text_member(afu, "interface-uuid"));
  info.platform.name = text_member(metadata, "platform-name");
  if (info.platform.name.empty()) info.platform.name = info.platform.interface_uuid;
  if (afu.contains("accelerator-clusters")) {
    for (const Json& cluster : afu["accelerator-clusters"]) {
      if (info.uuid.empty()) info.uuid = as_uuid(text_member(cluster, "accelerator-type-uuid"));
      const std::string name = text_member(cluster, "name");
      if (!name.empty()) info.kernels.push_back(name);
    }
  }
  if (info.platform.interface_uuid.empty() || info.uuid.empty()) {
    return fail(ErrorKind::invalid, "damaged gbs: its metadata has no valid {}",
                info.uuid.empty() ? "accelerator-type-uuid" : "interface-uuid");
  }
  return info;
}

bool may_be_aocx(std::string_view first_bytes) { return first_bytes.starts_with(ELFMAG); }

Result<ImageInfo> read_aocx(const ImageFile& file) {
  const bool wide = TRY(file.read({EI_CLASS, 1}))[0] == ELFCLASS64;
  const ElfSections sections = TRY(wide ? elf_sections<Elf64_Ehdr, Elf64_Shdr>(file)
                                        : elf_sections<Elf32_Ehdr, Elf32_Shdr>(file));
  const std::string board = printable(TRY(section_text(file, sections, ".acl.board")));
  if (board.empty()) {
    return fail(ErrorKind::invalid, "not an FPGA image: it is an ELF file that names no board");
  }
  if (!sections.contains(".acl.fpga.bin") && (sections.contains(".acl.emulator_object.linux") ||
                                              sections.contains(".acl.workdir_package"))) {
    return fail(ErrorKind::invalid,
                "it is an emulator's image or an intermediate file; compile it for the hardware");
  }
  ImageInfo info{.format = ImageFormat::aocx, .platform = {aocl_platform(board)}};
  info.kernels = TRY(aocx_kernels(TRY(section_text(file, sections, ".acl.kernel_arg_info.xml"))));
  // Each compilation draws this hash anew. Early compilers had none.
  info.uuid = as_uuid(TRY(section_text(file, sections, ".acl.rand_hash")));
  if (info.uuid.empty()) info.uuid = as_uuid(TRY(file.digest(file.whole())));
  return info;
}

std::string aocl_platform(std::string board) {
  // Shell::board takes what stands between the first two separators.
  std::ranges::replace(board, '_', '-');
  return "aocl:" + board;
}

}  // namespace davit::fpga
