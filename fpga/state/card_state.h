// Capture and restore of a card's permanent state.
#pragma once

#include <memory>

#include "common/clock.h"
#include "fpga/jtag/config_port.h"
#include "fpga/state/plan.h"

namespace davit::fpga {

// The ways into one card. Nothing else may use the card meanwhile.
class CardAccess {
 public:
  virtual ~CardAccess() = default;

  // One at a time. Its calls fail after `deadline`.
  virtual Result<std::unique_ptr<ConfigPort>> open_port(Instant deadline) = 0;
  // Loads a file of the same kind as the plan's image, while no port is open. It must leave the
  // card's memory alone until the design runs.
  virtual Result<> load(const Path& image, Instant deadline) = 0;
  virtual Result<> read_memory(std::uint64_t address, std::span<char> bytes) = 0;
  virtual Result<> write_memory(std::uint64_t address, std::string_view bytes) = 0;
};

// The record that one card has passed `self_test`. It lapses if the profile or the cable changes.
struct Approval {
  Path file;
  std::string cable;

  Result<> check(const Profile& profile) const;
  Result<> grant(const Profile& profile) const;
};

struct StateJob {
  const StatePlan& plan;
  CardAccess& card;
  Approval approval;
  Path scratch;  // A file that only root can reach, for the patched image.
  Instant deadline;
};

// Writes a snapshot of the running design, which must be the plan's image, and returns for how long
// its clock stood. Whatever fails, the design runs on, and `out` is then not a snapshot.
Result<Duration> capture_state(const StateJob& job, const Fd& out);

// Loads the image with the snapshot's state, and lets it run. A snapshot that is refused, with
// `invalid`, has not touched the card. After any other failure the card needs a fresh load.
Result<> restore_state(const StateJob& job, const Fd& in);

// Checks each setting of the profile on this card, against the gate's known register and against
// patterns in all the image's state, and approves the profile if all hold. It destroys what the
// card was doing, and leaves the image freshly loaded.
Result<> self_test(const StateJob& job);

}  // namespace davit::fpga
