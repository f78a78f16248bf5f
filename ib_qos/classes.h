// Service classes: what an administrator asks of the fabric.
#pragma once

#include "common/config.h"
#include "ib_qos/site/report.h"
#include "ib_qos/tables.h"

namespace davit::ib {

struct ServiceClass {
  std::string name;
  int sl = 0;
  bool priority = false;
  int share = 0;  // Percent of what priority classes leave. Zero for a part of the remainder.
  bool is_default = false;
  int max_jobs = 0;  // Zero for no limit.
  // If both are absent, the class is open to all.
  std::optional<Strings> users;
  std::optional<Strings> groups;
  Strings storage;  // The traffic that opensm's policy is to put in it. See StorageClass.
  bool allow_site_traffic =
      false;  // Whether the site's own rules may use it, despite its priority.
  int tos = 0;
  bool enforce = false;  // Whether its SL is closed to the nodes that run no job of it.
  bool operator==(const ServiceClass&) const = default;
};
using Classes = std::vector<ServiceClass>;

// Slurm enforces max_jobs with a license of this size for each limited class, of which a job takes
// its part. So the limit stands only here, and changes without a change of slurm.conf. Rounding
// down lets in no job too many while the square of the limit is within the size.
inline constexpr int kLicenseSize = 1000000;
inline constexpr int kMostJobsInAClass = 1000;
std::string license_name(int sl);
// The entries of slurm.conf's Licenses that the classes' limits need.
Strings licenses_for(const Classes& classes);

// Reads the tables [[class]] of `qos`. Names and SLs are checked by the manager's own settings.
Classes read_classes(ConfigTable& qos);

Storage storage_of(const Classes& classes);
LevelMask enforced_levels(const Classes& classes);

// Why a port with these tables does not give `wanted` what it promises, or nothing.
std::optional<std::string> why_not_carried(const ServiceClass& wanted, const Classes& all,
                                           const Tables& programmed, const PortShape& shape);

}  // namespace davit::ib
