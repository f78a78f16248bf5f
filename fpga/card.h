#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

#include "common/names.h"
#include "fpga/driver.h"

namespace davit::fpga {

// A checked image in a file that only root can change.
struct Image {
  FirmwareId firmware;  // No name for a vendor's reference image.
  std::string digest;
  std::string uuid;
  Platform platform;
  std::string path;
  bool operator==(const Image&) const = default;
};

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
  bool operator==(const Lease&) const = default;
};

// An administrator's one-time instruction for a card.
struct Order {
  enum class Kind { reprogram, reset };
  std::uint64_t id = 0;
  Kind kind = Kind::reprogram;
  FirmwareId firmware;
  std::string digest;
  bool operator==(const Order&) const = default;
};

struct OrderResult {
  std::uint64_t id = 0;
  std::string error;
  bool operator==(const OrderResult&) const = default;
};

enum class Activity { idle, programming, scrubbing };
enum class CardState { free, leased, programming, drained, faulty };

std::string_view state_name(CardState state);
std::optional<CardState> parse_card_state(std::string_view name);

struct Card {
  int index = 0;
  PciAddress address;
  Shell shell;
  std::vector<DeviceFile> devices;

  std::string uuid;            // As last read.
  std::optional<Image> image;  // Set if Davit loaded it and the UUID still agrees.
  // An image can claim any UUID, so until a scrub only the last user can trust the card.
  bool scrubbed = false;
  std::optional<uid_t> last_user;
  bool holders_checked = false;  // Since the last lease.
  WallTime last_used;
  std::uint64_t loads = 0;
  std::uint64_t scrubs = 0;

  std::optional<Lease> lease;
  std::string fault;
  std::string holder;                // A process that has the card open without a lease.
  std::optional<std::string> drain;  // The reason.
  std::optional<Order> order;
  OrderResult last_order;

  bool present = false;  // At the last reading.
  bool ready = false;
  Activity activity = Activity::idle;
  Sensors sensors;

  bool operator==(const Card&) const = default;
  bool in_service() const { return fault.empty() && holder.empty() && !drain; }
  bool clean_for(uid_t user) const { return scrubbed || last_user == user; }
  bool holds(const Image& wanted) const { return image && image->digest == wanted.digest; }
  bool in_use() const { return lease && lease->phase == Lease::Phase::granted; }
  CardState state() const;
  // What an administrator should know about the state.
  std::string reason() const;
};

}  // namespace davit::fpga
