#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <unordered_map>

namespace davit::sim::alveo {

// A block of 32-bit registers, each of which keeps what was written to it unless a subclass does
// otherwise. Offsets are from the start of the block.
class Registers {
 public:
  Registers() = default;
  Registers(std::initializer_list<std::pair<const std::uint32_t, std::uint32_t>> values)
      : values_(values) {}
  virtual ~Registers() = default;

  virtual std::uint32_t read(std::uint32_t offset) { return at(offset); }
  virtual void write(std::uint32_t offset, std::uint32_t value) { at(offset) = value; }

  std::uint32_t& at(std::uint32_t offset) { return values_[offset]; }
  std::uint64_t pair_at(std::uint32_t offset) {
    return at(offset) | std::uint64_t{at(offset + 4)} << 32;
  }

  void store(std::uint32_t offset, std::string bytes) {
    bytes.resize((bytes.size() + 3) / 4 * 4);
    for (std::uint32_t i = 0; i < bytes.size(); i += 4) std::memcpy(&at(offset + i), &bytes[i], 4);
  }

  std::string load(std::uint32_t offset, std::uint32_t size) {
    std::string bytes;
    for (std::uint32_t i = 0; i < size; i += 4) {
      bytes.append(reinterpret_cast<const char*>(&at(offset + i)), 4);
    }
    return bytes.substr(0, size);
  }

 private:
  std::unordered_map<std::uint32_t, std::uint32_t> values_;
};

class Rom : public Registers {
 public:
  explicit Rom(std::string bytes) { store(0, std::move(bytes)); }
  void write(std::uint32_t /*offset*/, std::uint32_t /*value*/) override {}
};

}  // namespace davit::sim::alveo
