#pragma once

#include <optional>

#include "batch/batch_system.h"

namespace davit::batch {

// What davit.lua pinned in a job's AdminComment at submission. Users can edit a job's features
// and GRES and can forge its options, so nothing else is trusted.
struct Request {
  int cards = 0;  // On each node.
  std::string board;
  FirmwareId firmware;  // No name if the job programs its cards itself.
  Strings digests;      // The firmware's images for this board.
  std::optional<int> service_level;
  std::string service_class;
  Strings class_groups;  // If davit.lua could not tell: the user must be in one of these.
  std::string zone;      // Empty in a cluster that has only one.

  // In place of `firmware`: modules, and the firmwares that offer them all.
  Strings modules;
  std::vector<FirmwareId> from;
  // Or the user's own image, whose digest is in `digests`, and the shells that run it.
  std::string file;
  Strings shells;

  bool programs() const { return !digests.empty() || !from.empty(); }
  // Any one of them serves it.
  std::vector<FirmwareId> firmwares() const {
    return firmware.name.empty() ? from : std::vector{firmware};
  }
};

// It has no board and no version yet: the node finds those.
Result<Request> request_for(const CardRequest& card_request);

// Asks the name service about `class_groups`, if there are any.
Result<> check_class_access(const Request& request, uid_t user);

// Nothing if the comment has no pin.
Result<std::optional<Request>> parse_request(std::string_view admin_comment);

}  // namespace davit::batch
