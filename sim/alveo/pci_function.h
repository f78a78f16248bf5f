#pragma once

#include <functional>
#include <memory>

#include "sim/alveo/registers.h"
#include "sim/alveo/vfio_user.h"

namespace davit::sim::alveo {

// The drivers tell the BARs apart by their size.
inline constexpr unsigned kRegisterBar = 0;
inline constexpr unsigned kDmaBar = 2;

// One of a card's two functions: its configuration space, and the blocks behind its BARs.
class PciFunction : public PciDevice {
 public:
  struct Identity {
    std::uint16_t device = 0;
    std::uint64_t dma_bar_size = 0;
    std::uint32_t directory = 0;  // Where a device-tree shell lists its first blocks, or 0.
  };
  PciFunction(const Identity& identity, std::function<void()> on_reset);

  // Puts a new block there, in place of any before it. What no block covers reads 0.
  template <class Block, class... Arguments>
  Block& place(unsigned bar, std::uint64_t offset, std::uint64_t size, Arguments&&... arguments) {
    auto block = std::make_unique<Block>(std::forward<Arguments>(arguments)...);
    Block& placed = *block;
    blocks_[{bar, offset}] = {size, std::move(block)};
    return placed;
  }

  std::uint64_t region_size(unsigned region) const override;
  void read(unsigned region, std::uint64_t offset, std::span<char> bytes) override;
  void write(unsigned region, std::uint64_t offset, std::string_view bytes) override;
  void reset() override { on_reset_(); }

 private:
  struct Placed {
    std::uint64_t size = 0;
    std::unique_ptr<Registers> block;
  };
  // The block, or null, and the offset in it.
  std::pair<Registers*, std::uint32_t> find(unsigned bar, std::uint64_t offset) const;

  std::uint64_t dma_bar_size_;
  std::function<void()> on_reset_;
  std::string config_;
  std::map<std::pair<unsigned, std::uint64_t>, Placed> blocks_;
};

}  // namespace davit::sim::alveo
