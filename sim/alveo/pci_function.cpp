#include "sim/alveo/pci_function.h"

#include <linux/pci_regs.h>

#include <array>

#include "common/text.h"
#include "sim/axlf.h"

namespace davit::sim::alveo {
namespace {

constexpr unsigned kPowerAt = 0x40;
constexpr unsigned kMsixAt = 0x60;
constexpr unsigned kExpressAt = 0x70;
constexpr unsigned kErrorsAt = 0x100;
constexpr unsigned kVendorAt = 0x480;

// QEMU itself keeps the BARs and the MSI-X table.
constexpr std::array<std::uint64_t, 9> kWritableBytes{PCI_COMMAND,
                                                      PCI_COMMAND + 1,
                                                      PCI_CACHE_LINE_SIZE,
                                                      kPowerAt + PCI_PM_CTRL,
                                                      kMsixAt + PCI_MSIX_FLAGS + 1,
                                                      kExpressAt + PCI_EXP_DEVCTL,
                                                      kExpressAt + PCI_EXP_DEVCTL + 1,
                                                      kExpressAt + PCI_EXP_LNKCTL,
                                                      kExpressAt + PCI_EXP_LNKCTL + 1};

std::string config_space(const PciFunction::Identity& identity) {
  constexpr std::uint32_t kXilinx = 0x10ee;
  constexpr std::uint32_t kWideBar = PCI_BASE_ADDRESS_MEM_TYPE_64 | PCI_BASE_ADDRESS_MEM_PREFETCH;
  constexpr std::uint32_t kGen3x16 = 16 << 4 | 3;
  // xclmgmt refuses a function without the extended part.
  std::string space(PCI_CFG_SPACE_EXP_SIZE, '\0');
  const auto set = [&](unsigned at, std::uint32_t word) { space.replace(at, 4, bytes_of(word)); };
  set(PCI_VENDOR_ID, kXilinx | std::uint32_t{identity.device} << 16);
  set(PCI_COMMAND, PCI_STATUS_CAP_LIST << 16);
  set(PCI_CLASS_REVISION, 0x12 << 24);   // An accelerator,
  set(PCI_CACHE_LINE_SIZE, 0x80 << 16);  // with several functions.
  set(PCI_BASE_ADDRESS_0, kWideBar);
  set(PCI_BASE_ADDRESS_2, kWideBar);
  set(PCI_SUBSYSTEM_VENDOR_ID, kXilinx | 0x000e << 16);
  set(PCI_CAPABILITY_LIST, kPowerAt);

  set(kPowerAt, PCI_CAP_ID_PM | kMsixAt << 8 | 3 << 16);
  set(kPowerAt + PCI_PM_CTRL, PCI_PM_CTRL_NO_SOFT_RESET);
  set(kMsixAt, PCI_CAP_ID_MSIX | kExpressAt << 8 | (kInterruptVectors - 1) << 16);
  set(kMsixAt + PCI_MSIX_TABLE, 0x8000 | kDmaBar);
  set(kMsixAt + PCI_MSIX_PBA, 0x8fe0 | kDmaBar);
  set(kExpressAt, PCI_CAP_ID_EXP | 2 << 16);
  set(kExpressAt + PCI_EXP_DEVCAP, PCI_EXP_DEVCAP_RBER | PCI_EXP_DEVCAP_EXT_TAG | 2);
  set(kExpressAt + PCI_EXP_DEVCTL,
      PCI_EXP_DEVCTL_READRQ_512B | PCI_EXP_DEVCTL_NOSNOOP_EN | PCI_EXP_DEVCTL_RELAX_EN);
  set(kExpressAt + PCI_EXP_LNKCAP, kGen3x16);
  set(kExpressAt + PCI_EXP_LNKCTL, kGen3x16 << 16);
  set(kExpressAt + PCI_EXP_LNKCAP2, 0xe);
  set(kExpressAt + PCI_EXP_LNKCTL2, 3);

  set(kErrorsAt, PCI_EXT_CAP_ID_ERR | 1 << 16 | (identity.directory != 0 ? kVendorAt << 20 : 0));
  if (identity.directory == 0) return space;
  set(kVendorAt, PCI_EXT_CAP_ID_VNDR | 1 << 16);
  set(kVendorAt + PCI_VNDR_HEADER, 0x20 | 16 << 20);
  set(kVendorAt + 8, identity.directory | kRegisterBar);
  return space;
}

}  // namespace

PciFunction::PciFunction(const Identity& identity, std::function<void()> on_reset)
    : dma_bar_size_(identity.dma_bar_size),
      on_reset_(std::move(on_reset)),
      config_(config_space(identity)) {}

std::uint64_t PciFunction::region_size(unsigned region) const {
  if (region == kConfigRegion) return config_.size();
  return region == kRegisterBar ? 32 << 20 : region == kDmaBar ? dma_bar_size_ : 0;
}

void PciFunction::read(unsigned region, std::uint64_t offset, std::span<char> bytes) {
  if (region == kConfigRegion) {
    config_.copy(bytes.data(), bytes.size(), offset);
    return;
  }
  std::string words;
  for (std::uint64_t at = offset / 4 * 4; at < offset + bytes.size(); at += 4) {
    const auto [block, inside] = find(region, at);
    words += bytes_of(block != nullptr ? block->read(inside) : 0U);
  }
  words.copy(bytes.data(), bytes.size(), offset % 4);
}

void PciFunction::write(unsigned region, std::uint64_t offset, std::string_view bytes) {
  if (region == kConfigRegion) {
    for (const char byte : bytes) {
      if (contains(kWritableBytes, offset)) config_[offset] = byte;
      ++offset;
    }
    return;
  }
  for (std::size_t done = 0; done < bytes.size(); done += 4) {
    std::uint32_t word = 0;
    bytes.copy(reinterpret_cast<char*>(&word), sizeof word, done);
    const auto [block, inside] = find(region, (offset + done) / 4 * 4);
    if (block != nullptr) block->write(inside, word);
  }
}

std::pair<Registers*, std::uint32_t> PciFunction::find(unsigned bar, std::uint64_t offset) const {
  const auto after = blocks_.upper_bound({bar, offset});
  if (after == blocks_.begin()) return {};
  const auto& [start, placed] = *std::prev(after);
  if (start.first != bar || offset - start.second >= placed.size) return {};
  return {placed.block.get(), static_cast<std::uint32_t>(offset - start.second)};
}

}  // namespace davit::sim::alveo
