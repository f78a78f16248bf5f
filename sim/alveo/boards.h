// The boards that are emulated. Their names are AMD's; their UUIDs, sizes and offsets are made up.
#pragma once

#include "common/text.h"
#include "sim/image_builder.h"

namespace davit::sim::alveo {

// The data of a shell, in flash or as a second stage, has a line with this and its name.
inline constexpr std::string_view kShellLabel = "davit simulated shell: ";

struct BoardShell {
  std::string name;
  std::string platform;         // What its images are built for.
  std::uint64_t timestamp = 0;  // Only a shell without a device tree has one.
  std::string base;             // The first stage under it, if it is a second.

  const std::string& in_flash() const { return base.empty() ? name : base; }
};

struct Board {
  std::string name;
  std::uint16_t device = 0;        // Of the management function. The user function's is one more.
  std::vector<BoardShell> shells;  // It starts with the first. The firmware fft needs the second.
  std::string bank_name;           // A format for the bank's number.
  unsigned bank_count = 0;
  std::uint64_t bank_size = 0;
  std::uint64_t memory_address = 0;
  bool has_dma = true;

  bool has_tree() const { return shells[0].timestamp == 0; }
  bool has_two_stages() const { return !shells[0].base.empty(); }
  // With the pool of host memory last, on the boards that can have one. An image uses those that
  // have a 1 at their place in `used`.
  std::vector<SimulatedBank> banks(std::string_view used) const;
};

// From "u250", or "u250:512" for banks of that many MiB.
Result<Board> find_board(std::string_view text);

std::string logic_uuid(const std::string& shell);
std::string interface_uuid(const std::string& shell);

// Where the blocks are, in BAR 0 of the management function (M) or of the user function (U).
namespace offset {
inline constexpr std::uint32_t kIcap = 0x20000;                                  // M
inline constexpr std::uint32_t kUserGate = 0x30000;                              // M
inline constexpr std::uint32_t kShellGate = 0x31000;                             // M
inline constexpr std::uint32_t kCalibration = 0x32000;                           // M
inline constexpr std::uint32_t kFlash = 0x40000;                                 // M
inline constexpr std::array kClocks{0x50000U, 0x51000U};                         // M
inline constexpr std::uint32_t kFeatureRom = 0xb0000;                            // M, U
inline constexpr std::array kFirewalls{0xd0000U, 0xe0000U, 0xe1000U, 0xf0000U};  // M
inline constexpr std::uint32_t kController = 0x120000;                           // M
inline constexpr std::uint32_t kControllerReset = 0x131000;                      // M
inline constexpr std::uint32_t kControllerMutex = 0x132000;                      // M
inline constexpr std::uint32_t kControllerMemory = 0x140000;                     // M
inline constexpr std::uint32_t kSchedulerMemory = 0x160000;                      // M
inline constexpr std::uint32_t kUserMailbox = 0x200000;                          // U
inline constexpr std::uint32_t kManagementMailbox = 0x210000;                    // M
inline constexpr std::uint32_t kDirectory = 0x300000;                            // M, U
inline constexpr std::uint32_t kLogicUuid = 0x301000;                            // M
inline constexpr std::uint32_t kStageCount = 0x302000;                           // M, U
inline constexpr std::uint32_t kTranslator = 0x400000;                           // U
inline constexpr std::uint32_t kCopier = 0x410000;                               // U
}  // namespace offset

}  // namespace davit::sim::alveo
