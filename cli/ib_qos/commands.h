#pragma once

#include "cli/framework/arguments.h"

namespace davit::cli {

struct QosArguments {
  std::string file;
  std::string policy;
  std::string partitions;
  int lanes = 8;
  int entries = 0;  // Zero for 8, or as many as there are lanes if that is more.
  bool dry_run = false;
  bool force = false;
  bool verify_only = false;
  bool repair = false;
  Strings names;  // Hostlists for `ports`, classes for `probe`.
  std::string time = "2s";
};

Result<> check_opensm_conf(const Arguments& arguments, const QosArguments& qos);
Result<> plan_tables(const Arguments& arguments, const QosArguments& qos);
Result<> apply_tables(const Arguments& arguments, const QosArguments& qos);
Result<> verify_tables(const Arguments& arguments, const QosArguments& qos);
Result<> list_ports(const Arguments& arguments, const QosArguments& qos);
Result<> probe_classes(const Arguments& arguments, const QosArguments& qos);

}  // namespace davit::cli
