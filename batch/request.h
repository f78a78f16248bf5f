#pragma once

#include <optional>

#include "batch/batch_system.h"

namespace davit::batch {

// The cards of a request that hold one of its several firmwares.
struct FirmwareShare {
  int cards = 0;
  FirmwareId firmware;
  Strings digests;
};

// What davit.lua pinned in a job's AdminComment at submission. Users can edit a job's features
// and GRES and can forge its options, so nothing else is trusted.
struct Request {
  int cards = 0;  // On each node.
  std::string board;
  FirmwareId firmware;  // No name if the job programs its cards itself.
  Strings digests;      // The firmware's images for this board.
  std::optional<int> service_level;
  std::string service_class;
  std::optional<int> tos;  // Absent if it is the one that goes with the service level.
  bool enforced = false;   // The agent must open the service level before the job starts.
  Strings class_groups;    // If davit.lua could not tell: the user must be in one of these.
  std::string zone;        // Empty in a cluster that has only one.

  // In place of `firmware`: modules, and the firmwares that offer them all.
  Strings modules;
  std::vector<FirmwareId> from;
  // Or the user's own image, and the shells that run it. Its digest is in `digests`, unless the
  // file is to be read only when the job starts.
  std::string file;
  Strings shells;

  // Or several firmwares, in the order of the cards.
  std::vector<FirmwareShare> mix;

  int cards_per_task = 0;
  bool fresh = false;
  bool follows_current = false;  // The user named no version.

  bool programs() const {
    return !digests.empty() || !from.empty() || !file.empty() || !mix.empty();
  }
  // All that it may be given.
  std::vector<FirmwareId> firmwares() const;
  // A request for each firmware of the mix, or else this one.
  std::vector<Request> by_firmware() const;
};

// It has no board and no version yet: the node finds those.
Result<Request> request_for(const CardRequest& card_request);

// The comment, with version `to` and its `digests` in its pin in place of version `from`.
std::string repinned(std::string_view admin_comment, const FirmwareId& from, const FirmwareId& to,
                     const Strings& digests);

// Asks the name service about `class_groups`, if there are any.
Result<> check_class_access(const Request& request, uid_t user);

// Nothing if the comment has no pin.
Result<std::optional<Request>> parse_request(std::string_view admin_comment);

}  // namespace davit::batch
