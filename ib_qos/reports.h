// What davit-fabric is asked, and what it answers.
#pragma once

#include "common/clock.h"
#include "ib_qos/opensm_conf.h"
#include "ib_qos/site/report.h"
#include "ib_qos/survey.h"

namespace davit::ib {

// The settings of the host that it runs on.
struct FabricHost {
  Strings ports;  // DEVICE:PORT. Empty for all InfiniBand ports.
  std::string opensm_conf;
  std::string m_key_file;
  std::string state_dir;
  bool operator==(const FabricHost&) const = default;
};

struct FabricOrder {
  TableKeys keys;
  Strings unverifiable;
  int timeout_ms = 60000;  // For opensm to program the fabric; and as long again to roll back.
  bool despite_unread = false;
  Storage storage;
  bool write_policy =
      false;  // Whether the policy is to get the rules for `storage`, and no others.
  bool ask_paths = false;
  bool clear_counters = false;
  LevelMask enforced = 0;  // The levels that may be closed at an adapter's switch port.
  LevelMask open = 0;      // Those of them that this host's switch ports are to let in.
};

// What had to be written at the switch port that one of this host's ports leads to.
struct FenceChange {
  PortId port;
  LevelMask opened = 0;
  LevelMask closed = 0;
};

// A lane's counters have 16 bits, and stay at the top until they are cleared.
inline constexpr std::uint32_t kCounterTop = 0xffff;

// Absent if the port has no such counter.
struct LaneCounters {
  std::optional<std::uint32_t> data;  // PortVLOpData.
  std::optional<std::uint32_t> wait;  // PortVLXmitWaitCounters.
};

struct OwnPort {
  std::string name;
  bool active = false;
  std::string error;  // If not empty, why the rest is not known.
  PortContent content;
  std::vector<LaneCounters> lanes;
  bool unmanaged = false;  // This host cannot read its tables, as with a virtual function.
  bool roce = false;       // It has no tables.
};

struct ManagerState {
  bool master = false;   // The subnet's ports name this host's as their manager.
  bool running = false;  // An opensm here reads this host's opensm_conf.
  OpensmConf conf;       // With what its command line overrides.
  // The master reads the fabric too, which saves a call and goes with this very file.
  std::optional<Survey> survey;
  SiteReport site;
  PathVerdict paths;  // If they were asked for, and this is the master.
};

// The fabric against what it should hold.
struct Verdict {
  std::size_t ports = 0;  // Those that were read.
  Differences differences;
  std::vector<UnreadPort> unread;
  PortIds repaired;  // Written directly, not by opensm.

  bool is_clean() const { return differences.empty() && unread.empty(); }
};

Verdict judge(const Survey& survey, const Expectation& expected, const Strings& unverifiable);
// One line that names some of the ports. `tables` is what they were held against.
std::string shortfall_text(const Verdict& verdict, std::string_view tables);

enum class ApplyOutcome { unchanged, applied, rolled_back, inconsistent };

struct ApplyReport {
  ApplyOutcome outcome = ApplyOutcome::unchanged;
  std::string cause;  // Of a rollback.
  Verdict attempt;    // Against the new tables.
  Verdict rollback;   // Against the old ones.
  PathVerdict paths;  // If the policy was to change.
};
std::string outcome_text(const ApplyReport& report);

}  // namespace davit::ib
