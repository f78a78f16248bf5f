#pragma once

#include <optional>
#include <vector>

#include "common/clock.h"
#include "common/launch_files.h"
#include "fpga/pci_address.h"
#include "fpga/shell.h"

namespace davit::fpga {

struct Sensors {
  std::optional<double> celsius;
  std::optional<double> watts;
  bool operator==(const Sensors&) const = default;
};

struct Reading {
  Shell shell;
  std::vector<DeviceFile> devices;  // Every file through which a user can reach the card.
  std::string uuid;                 // Of the loaded image. Empty if there is none.
  std::string trouble;              // Why the card says that it cannot be used.
  Sensors sensors;
  Strings slot_uuids;        // Of the partial images that are loaded, where the card tells.
  std::string flashed;       // The shell in its flash, where the card tells.
  bool needs_reset = false;  // Its trouble is of a kind that a reset can end.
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
  // Success proves nothing: read the card.
  virtual Result<> load(const PciAddress& card, const Path& image, Wipe wipe, Instant deadline) = 0;
  virtual Result<> reset(const PciAddress& card, Instant deadline) = 0;

  // Loads a partial image into one slot of the loaded image, and leaves the rest running.
  virtual Result<> load_slot(const PciAddress& /*card*/, const Path& /*image*/, Instant) {
    return fail(ErrorKind::invalid, "this card's driver cannot load part of an image");
  }
  // Writes a shell to the card's flash. The card runs it after its next power cycle.
  virtual Result<> flash(const PciAddress& /*card*/, const std::string& /*shell*/, Instant) {
    return fail(ErrorKind::invalid, "this card's driver cannot flash a shell");
  }
};

}  // namespace davit::fpga
