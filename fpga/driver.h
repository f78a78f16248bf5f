#pragma once

#include <optional>
#include <vector>

#include "common/clock.h"
#include "common/model/launch_files.h"
#include "fpga/pci_address.h"
#include "fpga/shell.h"

namespace davit::fpga {

struct Sensors {
  std::optional<double> celsius;
  std::optional<double> watts;
  bool operator==(const Sensors&) const = default;
};

// What ends a trouble that is no fault of the card's.
enum class Recovery {
  none,
  wait,          // It is on its way up, after a boot or a reset.
  reset,         // A kernel hangs, or has tripped the firewall.
  second_stage,  // It has booted, and runs only its base.
};

struct Reading {
  Shell shell;
  std::vector<DeviceFile> devices;     // Every file through which a user can reach the card.
  std::vector<DeviceFile> management;  // Those that can reprogram or flash it, for root alone.
  std::string management_function;     // Their PCI address, if it is not the card's.
  std::string uuid;                    // Of the loaded image. Empty if there is none.
  // The driver only remembers that, or cannot tell builds apart, so a job could change it unseen.
  bool blind = false;
  std::string trouble;  // Why the card says that it cannot be used.
  Recovery recovery = Recovery::none;
  Sensors sensors;
  Strings slot_uuids;   // Of the partial images that are loaded, where the card tells.
  std::string flashed;  // The shell in its flash, where the card tells.
  // The shells that its base can take without a reboot. A boot brings the first.
  std::vector<Shell> second_stages;
  // Set if a wipe reaches only the banks that its image uses. It is the size of the card's pool.
  std::optional<std::uint64_t> host_memory;
};

enum class Wipe : bool { no, yes };

// One vendor's way to find and program cards. Calls for different cards may run at once; calls for
// one card come one at a time. A call that passes its deadline fails with `timeout`.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual std::vector<PciAddress> discover() = 0;
  // Fails if the card is gone.
  virtual Result<Reading> read(const PciAddress& card) = 0;
  // Programs the card even if it claims to hold this image, then zeroes its memory if asked.
  // Success proves nothing: read the card. Fails with `conflict` while a process uses the card.
  virtual Result<> load(const PciAddress& card, const Path& image, Wipe wipe, Instant deadline) = 0;
  virtual Result<> reset(const PciAddress& card, Instant deadline) = 0;

  // These three are cheap, and may be called at any time, also during another call.
  // A mark that differs after each trip of the card's firewall. Empty if no trip is known. It fails
  // if the card is gone.
  virtual Result<std::string> last_trip(const PciAddress& /*card*/) { return ""; }
  // How long a trip that may just have happened can take to show. Zero if there is no sign of one.
  virtual Duration trip_delay(const PciAddress& /*card*/) { return 0ms; }
  // Whether the vendor's library gives the number 0 to the highest address.
  virtual bool numbers_downwards(const PciAddress& /*card*/) { return false; }

  // Loads a partial image into one slot of the loaded image, and leaves the rest running.
  virtual Result<> load_slot(const PciAddress& /*card*/, const Path& /*image*/, Instant) {
    return fail(ErrorKind::invalid, "this card's driver cannot load part of an image");
  }
  virtual Result<> load_second_stage(const PciAddress& /*card*/, Instant) {
    return fail(ErrorKind::invalid, "this card's driver knows no second stages");
  }
  // The card runs the shell after its next power cycle, or at once if it is one of its
  // `second_stages`.
  virtual Result<> flash(const PciAddress& /*card*/, const std::string& /*shell*/, Instant) {
    return fail(ErrorKind::invalid, "this card's driver cannot flash a shell");
  }
};

}  // namespace davit::fpga
