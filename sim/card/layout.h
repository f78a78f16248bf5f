// What the sandbox, which makes the simulated cards, and the library that runs them agree on.
#pragma once

#include <cstdint>
#include <string_view>

namespace davit::sim {

// Set aside for local use, so no driver answers to it. Opening such a device passes the kernel's
// real ACL and cgroup checks and only then fails, with ENXIO. That is where the simulator starts.
inline constexpr unsigned kCardMajor = 60;
inline constexpr unsigned kGpuMajor = 61;
inline constexpr unsigned kManagementMajor = 62;

// Holds a folder for each card, named by its minor number, with these files.
inline constexpr const char* kCardsFolder = "/sys/bus/pci/simulated";
namespace card_file {
inline constexpr const char* kSysfs = "sysfs";  // A link, which dangles while the card is gone.
inline constexpr const char* kManagement = "management";  // A link to that function in sysfs.
inline constexpr const char* kMemory = "memory";
inline constexpr const char* kDesign = "design";
inline constexpr const char* kFlash = "flash";  // The shell that it boots with.
inline constexpr const char* kFault = "fault";
inline constexpr const char* kLoadMs = "load_ms";
inline constexpr const char* kLocks = "locks";
inline constexpr const char* kLog =
    "log";  // A line for each load and reset, with the caller's uid.
}  // namespace card_file

// Of the management function. While it is not 0 the card takes no image, until a reset.
inline constexpr const char* kFirewallStatus = "firewall.m.0/status";
inline constexpr const char* kFirewallTime = "firewall.m.0/detected_time";  // It outlasts a reset.
// Of the user function. It stays set after a trip, until the next boot.
inline constexpr const char* kFirewallLatch = "firewall.u.0/detected_status";

inline constexpr std::uint64_t kCardMemorySize = 64 << 20;
inline constexpr std::string_view kNoUuid = "00000000-0000-0000-0000-000000000000";

}  // namespace davit::sim
