// Writes the container that XRT's images and shell packages share.
#pragma once

#include <xclbin.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "common/result.h"

namespace davit::sim {

struct AxlfSection {
  axlf_section_kind kind;
  std::string content;
};

struct AxlfHeader {
  std::string platform;
  std::uint64_t timestamp = 0;
  std::string uuid;  // 32 hex digits, dashes aside.
  int mode = XCLBIN_PR;
};

Result<std::string> build_axlf(const AxlfHeader& header, const std::vector<AxlfSection>& sections);

// `data` as a .bit file, in whole words.
std::string with_bit_header(std::string_view design, std::string_view part, std::string data);

// 32 hex digits that depend on `text` alone.
std::string uuid_from(std::string_view text);

template <class T>
std::string bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Zeroed down to the padding, so that the same input always gives the same bytes.
template <class T>
void zero(T& value) {
  std::memset(&value, 0, sizeof value);
}

template <class Field>
void set_text(Field& field, std::string_view text) {
  std::ranges::copy(text.substr(0, sizeof field - 1), std::begin(field));
}

}  // namespace davit::sim
