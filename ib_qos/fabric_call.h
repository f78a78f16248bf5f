// Runs davit-fabric. Its request and its answer pass through a file, since they can be large.
#pragma once

#include "ib_qos/json.h"

namespace davit::ib {

namespace fabric_verb {
inline constexpr std::string_view kPorts = "ports";    // Gives a list of OwnPort.
inline constexpr std::string_view kState = "state";    // Gives a ManagerState.
inline constexpr std::string_view kSurvey = "survey";  // Gives a Survey.
inline constexpr std::string_view kRepair = "repair";  // Gives the PortIds that it wrote.
inline constexpr std::string_view kFence = "fence";    // Gives a list of FenceChange.
inline constexpr std::string_view kApply = "apply";    // Gives an ApplyReport.
inline constexpr std::string_view kResume =
    "resume";  // An ApplyReport, or null with nothing to do.
inline constexpr std::string_view kInstall = "install";  // Gives whether the file changed.
}  // namespace fabric_verb

struct FabricProgram {
  Strings command;  // Ends with the path of davit-fabric.
  FabricHost host;

  Result<Json> call(std::string_view verb, const FabricOrder& order, Instant deadline) const;
};

// Whether a change was begun on this host and has not ended.
bool change_is_pending(const Path& state_dir);
Path journal_path(const Path& state_dir);

}  // namespace davit::ib
