// opensm's command line, which overrides its file.
#pragma once

#include "ib_qos/opensm_conf.h"

namespace davit::ib {

struct OpensmOptions {
  std::optional<std::string> conf_file;
  bool qos = false;
  std::optional<std::string> routing_engine;
  std::optional<std::string> policy_file;
  std::optional<std::string> partitions_file;
  std::optional<int> sm_sl;

  void apply_to(OpensmConf& conf) const;
};

// `arguments` start with the program. It uses getopt, so only one thread may call it.
OpensmOptions parse_opensm_options(const Strings& arguments);

}  // namespace davit::ib
