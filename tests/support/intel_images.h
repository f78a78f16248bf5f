// Made-up images in Intel's formats.
#pragma once

#include <map>
#include <string>

namespace davit::test {

template <class Plain>
std::string plain_bytes(const Plain& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string gbs_file(const std::string& interface, const std::string& accelerator);
// A 32-bit ELF file with these sections.
std::string aocx_file(const std::map<std::string, std::string>& sections);

}  // namespace davit::test
