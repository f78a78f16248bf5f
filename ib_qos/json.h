// The JSON forms of this library's values. Commands print them too, so they only ever grow.
#pragma once

#include "common/json.h"
#include "ib_qos/calls.h"

// Compiled once, in json.cpp. Reading takes the default for a member that is absent.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type.
#define DAVIT_IB_JSON(Type)                    \
  void to_json(Json& json, const Type& value); \
  void from_json(const Json& json, Type& value)
// NOLINTEND(bugprone-macro-parentheses)

namespace davit::ib {

NLOHMANN_JSON_SERIALIZE_ENUM(PortKind, {{PortKind::adapter, "adapter"},
                                        {PortKind::switch_port, "switch"},
                                        {PortKind::switch_management, "switch_management"},
                                        {PortKind::router, "router"},
                                        {PortKind::switch_link, "switch_link"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Severity, {{Severity::error, "error"}, {Severity::warning, "warning"}})
NLOHMANN_JSON_SERIALIZE_ENUM(ApplyOutcome, {{ApplyOutcome::inconsistent, "inconsistent"},
                                            {ApplyOutcome::unchanged, "unchanged"},
                                            {ApplyOutcome::applied, "applied"},
                                            {ApplyOutcome::rolled_back, "rolled_back"}})

DAVIT_IB_JSON(Tables);
DAVIT_IB_JSON(PortShape);
DAVIT_IB_JSON(PortId);
DAVIT_IB_JSON(PortContent);
DAVIT_IB_JSON(PortGroup);
DAVIT_IB_JSON(UnreadPort);
DAVIT_IB_JSON(OpenLevel);
DAVIT_IB_JSON(Survey);
DAVIT_IB_JSON(Difference);
DAVIT_IB_JSON(Finding);
DAVIT_IB_JSON(Forecast);
DAVIT_IB_JSON(ServiceClass);
DAVIT_IB_JSON(PlannedClass);
DAVIT_IB_JSON(Plan);
DAVIT_IB_JSON(OpensmConf);
DAVIT_IB_JSON(SlUse);
DAVIT_IB_JSON(SiteReport);
DAVIT_IB_JSON(PathVerdict);
DAVIT_IB_JSON(StorageClass);
DAVIT_IB_JSON(FabricHost);
DAVIT_IB_JSON(FabricOrder);
DAVIT_IB_JSON(FenceChange);
DAVIT_IB_JSON(LaneCounters);
DAVIT_IB_JSON(OwnPort);
DAVIT_IB_JSON(ManagerState);
DAVIT_IB_JSON(Verdict);
DAVIT_IB_JSON(ApplyReport);
DAVIT_IB_JSON(ClassList);
DAVIT_IB_JSON(NodePorts);
DAVIT_IB_JSON(Proposal);
DAVIT_IB_JSON(Verification);

}  // namespace davit::ib
