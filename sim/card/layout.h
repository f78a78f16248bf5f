// What the sandbox, which makes the simulated cards, and the library that runs them agree on.
#pragma once

#include <cstdint>
#include <string_view>

namespace davit::sim {

// Set aside for local use, so no driver answers to it. Opening such a device passes the kernel's
// real ACL and cgroup checks and only then fails, with ENXIO. That is where the simulator starts.
inline constexpr unsigned kCardMajor = 60;

// Holds a folder for each card, named by its minor number, with these files.
inline constexpr const char* kCardsFolder = "/sys/bus/pci/simulated";
namespace card_file {
inline constexpr const char* kSysfs = "sysfs";  // A link, which dangles while the card is gone.
inline constexpr const char* kMemory = "memory";
inline constexpr const char* kDesign = "design";
inline constexpr const char* kFlash = "flash";  // The shell that it boots with.
inline constexpr const char* kFault = "fault";
inline constexpr const char* kLoadMs = "load_ms";
inline constexpr const char* kLocks = "locks";
inline constexpr const char* kLog =
    "log";  // A line for each load and reset, with the caller's uid.
}  // namespace card_file

// In sysfs. While it is not 0 the card takes no image, until a reset.
inline constexpr const char* kFirewallStatus = "firewall.u.0/detected_status";

inline constexpr std::uint64_t kCardMemorySize = 64 << 20;
inline constexpr std::string_view kNoUuid = "00000000-0000-0000-0000-000000000000";

// A simulated bitstream is this, and the name of a design.
inline constexpr std::string_view kBitstreamPrefix = "davit simulated design: ";

// Every design has one kernel, taking (a, b, out, n) in these registers.
inline constexpr unsigned kRegisterA = 0x10;
inline constexpr unsigned kRegisterB = 0x1c;
inline constexpr unsigned kRegisterOut = 0x28;
inline constexpr unsigned kRegisterN = 0x34;

}  // namespace davit::sim
