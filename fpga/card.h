#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

#include "common/model/firmware.h"
#include "fpga/driver.h"
#include "fpga/memory_bank.h"

namespace davit::fpga {

// A checked image in a file that only root can change.
struct Image {
  FirmwareId firmware;  // No name for a vendor's reference image, or a user's own.
  std::string digest;
  std::string uuid;
  Platform platform;
  std::string path;
  bool is_private = false;  // Only its lessees may read it or find it on a card.
  bool operator==(const Image&) const = default;
  std::string label() const {
    return !firmware.name.empty() ? firmware.text() : is_private ? "a user's own image" : path;
  }
};

struct Slot {
  std::string module;
  std::string digest;
  std::string uuid;
  bool operator==(const Slot&) const = default;
};
// By name: small0, small1, large0.
using Slots = std::map<std::string, Slot>;

struct Lease {
  enum class Phase {
    preparing,
    failed,   // The image is to blame, not the card.
    ready,    // Waits for the job's other cards.
    granted,  // The user can open the card.
  };
  JobId job{};
  std::uint32_t run = 0;  // How often the job has been requeued.
  uid_t user = 0;
  std::optional<Image> image;  // None if the job will program the card itself.
  Phase phase = Phase::preparing;
  std::string error;
  std::uint64_t claim = 0;  // Tells this lease from an earlier one of the same job.
  std::string account;
  Contents contents;   // Of the image's firmware.
  Strings modules;     // That the job has asked for, the latest last.
  bool fresh = false;  // It trusts nothing that its own user left.
  bool operator==(const Lease&) const = default;
};

// An administrator's one-time instruction for a card.
struct Order {
  enum class Kind { reprogram, reset, flash };
  std::uint64_t id = 0;
  Kind kind = Kind::reprogram;
  FirmwareId firmware;
  std::string digest;
  std::string shell;
  bool operator==(const Order&) const = default;
};

struct OrderResult {
  std::uint64_t id = 0;
  std::string error;
  bool operator==(const OrderResult&) const = default;
};

// How a card comes by what a lease wants, from the cheapest.
enum class LoadKind { loaded, slot, image };
enum class Activity { idle, programming, scrubbing };
// Whether Davit may touch the card. It may not while the agent only observes, nor afterwards while
// it waits for the jobs that were running then.
enum class TakeoverState { held, observed, awaited };
enum class CardState { free, leased, programming, drained, faulty };

std::string_view state_name(CardState state);
std::optional<CardState> parse_card_state(std::string_view name);

// How the card's next wipe would go.
struct WipeOutlook {
  std::string obstacle;        // Why it cannot be wiped in full, and what to add.
  Strings digests;             // The catalog's images that it takes.
  std::string worth_fetching;  // An image that is not here yet, and might reach more banks.
  bool operator==(const WipeOutlook&) const = default;
};

struct Card {
  int index = 0;
  PciAddress address;
  Shell shell;
  Strings second_stages;  // The shells that it can change to without a reboot.
  std::vector<DeviceFile> devices;
  std::vector<DeviceFile> management;  // Never a lessee's.
  std::string management_function;     // Their PCI address, if it is not the card's.
  bool devices_gone = false;           // As during a reset. Their paths may become another card's.
  TakeoverState custody = TakeoverState::held;  // The name is a stored key.

  std::string uuid;            // As last read.
  std::optional<Image> image;  // Set if Davit loaded it and the UUID still agrees.
  // An image can claim any UUID, so until a scrub only the last user can trust the card.
  bool scrubbed = false;
  std::optional<uid_t> last_user;
  MemoryTopology wiped;  // What its last wipe reached, on which both of those rest.
  std::optional<std::uint64_t> host_memory;  // See Reading.
  WipeOutlook next_wipe;
  bool blind = false;            // See Reading.
  bool holders_checked = false;  // Since the last lease.
  WallTime last_used;
  std::uint64_t loads = 0;
  std::uint64_t scrubs = 0;
  Slots slots;
  std::uint64_t slot_loads = 0;
  bool ordered = false;  // An administrator chose this version, so a newer one does not take over.

  bool on_trial = false;  // It may be the first to load a new version.

  std::optional<Lease> lease;
  std::optional<Lease> lease_change;  // What the running job wants its lease to become.
  LoadKind way_of_change = LoadKind::loaded;
  std::optional<std::string> last_trip;  // The driver's mark, as the lease began.
  Strings troubles_told;                 // What has befallen it under this lease.
  std::string fault;
  std::vector<WallTime> fault_times;  // When it left service, lately.
  bool flapping = false;              // Only an administrator's reset brings it back.
  std::string holder;                 // A process that has the card open without a lease.
  std::optional<std::string> drain;   // The reason.
  std::string node_trouble;           // Why the node can serve no job at all.
  std::optional<Order> order;
  OrderResult last_order;

  bool present = false;  // At the last reading.
  bool ready = false;
  Recovery recovery = Recovery::none;  // It stays in service meanwhile, and a job waits for it.
  std::string trouble;                 // What it recovers from.
  std::optional<Instant> recovering_since;
  bool hot = false;
  Activity activity = Activity::idle;
  Sensors sensors;

  bool operator==(const Card&) const = default;
  bool in_service() const {
    return fault.empty() && holder.empty() && !drain && node_trouble.empty() &&
           custody == TakeoverState::held && (next_wipe.obstacle.empty() || scrubbed || last_user);
  }
  std::vector<DeviceFile> all_devices() const;
  bool is_own(const Lease& wanted) const { return last_user == wanted.user && !wanted.fresh; }
  bool clean_for(const Lease& wanted) const { return scrubbed || is_own(wanted); }
  // For a job that programs the card itself, and so gets whatever it holds.
  bool bare_for(const Lease& wanted) const {
    return is_own(wanted) || (scrubbed && !(image && image->is_private));
  }
  bool holds(const Image& wanted) const { return image && image->digest == wanted.digest; }
  bool in_use() const { return lease && lease->phase == Lease::Phase::granted; }
  CardState state() const;
  // What an administrator should know about the state.
  std::string reason() const;
};

}  // namespace davit::fpga
