#pragma once

#include <optional>

#include "common/names.h"
#include "common/text.h"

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
};

// Nothing if the comment has no pin.
Result<std::optional<Request>> parse_request(std::string_view admin_comment);

}  // namespace davit::batch
