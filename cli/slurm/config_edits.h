// What Davit needs in Slurm's files, and the edits that put it there.
#pragma once

#include <array>

#include "cli/slurm/config_reader.h"

namespace davit::cli {

struct SlurmNeed {
  const char* key;
  const char* value;
  bool is_list;
  bool confines;  // Davit works without it, but then keeps only users apart, not their jobs.

  bool met_by(const SlurmFile& file) const;
};

inline constexpr std::array<SlurmNeed, 8> kSlurmNeeds{{
    {"GresTypes", "fpga", true, false},
    {"JobSubmitPlugins", "lua", true, false},
    {"PrologFlags", "Alloc", true, false},
    {"PrologFlags", "DeferBatch", true, false},
    {"SchedulerParameters", "ignore_prefer_validation", true, false},
    {"SchedulerParameters", "nohold_on_prolog_fail", true, false},
    {"ProctrackType", "proctrack/cgroup", false, true},
    {"TaskPlugin", "task/cgroup", true, true},
}};
// Only with slurmdbd. It puts cards into sacct, sreport and quotas.
inline constexpr SlurmNeed kAccountingNeed{"AccountingStorageTRES", "gres/fpga", true, false};
inline constexpr SlurmNeed kSlurmdbd{"AccountingStorageType", "slurmdbd", false, false};
inline constexpr SlurmNeed kCgroupNeed{"ConstrainDevices", "yes", false, true};

// The cluster's plugstack.conf includes it, so that a host without Davit loads no plugin.
inline constexpr const char* kOwnPlugstack = "/etc/davit/plugstack.conf";

struct EditedFiles {
  std::map<Path, std::string> texts;  // Only of those that change.
  Strings warnings;
};
struct Resources {
  std::map<std::string, BoardCounts> cards;  // By node.
  Strings licenses;
};
// All that the site has stays, down to its comments.
Result<EditedFiles> add_davit(const SlurmFiles& files, const Resources& resources,
                              const Path& davit_lua);

// Lines for gres.conf, one for each board and set of nodes with the same cards.
Strings gres_conf_lines(const std::map<std::string, BoardCounts>& cards);
// As in slurm.conf: fpga:u250:2,fpga:u280:1.
std::string gres_list(const BoardCounts& cards);

}  // namespace davit::cli
