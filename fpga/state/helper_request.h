// What the agent asks of davit-card-state, as JSON in its one argument. The snapshot's descriptor
// is its standard input. Its last line of output is JSON: the answer, or "error" and "kind".
#pragma once

#include <sys/types.h>

#include "common/json.h"

namespace davit::fpga {

struct HelperRequest {
  std::string action;  // "snapshot", "restore" or "selftest".
  std::string card;
  std::string cable;
  std::string profile;
  std::string image;
  std::string folder;  // The agent's, for approvals and scratch files.
  uid_t user = 0;      // Who asks.
  std::int64_t timeout_ms = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(HelperRequest, action, card, cable, profile, image, folder, user,
                                   timeout_ms)

inline Path approval_path(const Path& folder, const std::string& card) {
  return folder / "approved" / (card + ".json");
}

}  // namespace davit::fpga
