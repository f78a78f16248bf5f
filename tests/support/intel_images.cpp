#include "tests/support/intel_images.h"

#include <cstdint>

#include <elf.h>

namespace davit::test {

std::string gbs_file(const std::string& interface, const std::string& accelerator) {
  const std::string metadata =
      R"({"afu-image": {"interface-uuid": ")" + interface +
      R"(", "accelerator-clusters": [{"name": "afu", "accelerator-type-uuid": ")" + accelerator +
      R"("}]}})";
  return "XeonFPGA\xb7GBSv001" + plain_bytes(static_cast<std::uint32_t>(metadata.size())) +
         metadata + "bits";
}

std::string aocx_file(const std::map<std::string, std::string>& sections) {
  std::string body;
  std::string names(1, '\0');
  std::string table = plain_bytes(Elf32_Shdr{});
  const auto add = [&](Elf32_Word name, Elf32_Word type, const std::string& content) {
    table += plain_bytes(
        Elf32_Shdr{.sh_name = name,
                   .sh_type = type,
                   .sh_offset = static_cast<Elf32_Off>(sizeof(Elf32_Ehdr) + body.size()),
                   .sh_size = static_cast<Elf32_Word>(content.size())});
    body += content;
  };
  for (const auto& [name, content] : sections) {
    add(static_cast<Elf32_Word>(names.size()), SHT_PROGBITS, content);
    names += name + '\0';
  }
  add(0, SHT_STRTAB, names);
  const auto count = static_cast<Elf32_Half>(sections.size() + 2);
  const Elf32_Ehdr header{.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS32, ELFDATA2LSB, EV_CURRENT},
                          .e_shoff = static_cast<Elf32_Off>(sizeof header + body.size()),
                          .e_shentsize = sizeof(Elf32_Shdr),
                          .e_shnum = count,
                          .e_shstrndx = static_cast<Elf32_Half>(count - 1)};
  return plain_bytes(header) + body + table;
}

}  // namespace davit::test
