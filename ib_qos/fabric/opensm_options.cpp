#include "ib_qos/fabric/opensm_options.h"

#include <getopt.h>

#include "common/os/subprocess.h"

namespace davit::ib {

void OpensmOptions::apply_to(OpensmConf& conf) const {
  conf.enabled |= qos;
  if (routing_engine) conf.routing_engine = printable(*routing_engine);
  conf.policy_file = policy_file.value_or(conf.policy_file);
  conf.partitions_file = partitions_file.value_or(conf.partitions_file);
  conf.sm_sl = sm_sl.value_or(conf.sm_sl);
}

// opensm calls getopt_long_only too, so -QR lash, -routing=lash and --routing_engine lash all work.
OpensmOptions parse_opensm_options(const Strings& arguments) {
  constexpr int kSmSl = 256;
  // All the letters, since it takes those to tell an option from another's value.
  constexpr const char* kLetters =
      "-a:c:d:f:g:i:k:l:m:n:p:q:s:t:u:w:C:D:F:G:H:L:M:O:P:R:S:U:X:Y:Z:ehorvxyzABINQVW";
  constexpr std::array<option, 7> kWords{{{"config", required_argument, nullptr, 'F'},
                                          {"qos", no_argument, nullptr, 'Q'},
                                          {"routing_engine", required_argument, nullptr, 'R'},
                                          {"qos_policy_file", required_argument, nullptr, 'Y'},
                                          {"Pconfig", required_argument, nullptr, 'P'},
                                          {"sm_sl", required_argument, nullptr, kSmSl},
                                          {}}};
  const std::vector<char*> words = exec_array(arguments);
  const auto next = [&] {
    return ::getopt_long_only(static_cast<int>(arguments.size()), words.data(), kLetters,
                              kWords.data(), nullptr);
  };
  OpensmOptions options;
  ::optind = 0;
  ::opterr = 0;
  for (int found = next(); found != -1; found = next()) {
    if (found == 'F') options.conf_file = ::optarg;
    if (found == 'Q') options.qos = true;
    if (found == 'R') options.routing_engine = ::optarg;
    if (found == 'Y') options.policy_file = ::optarg;
    if (found == 'P') options.partitions_file = ::optarg;
    if (found == kSmSl)
      options.sm_sl = static_cast<int>(std::strtoul(::optarg, nullptr, 0) % kServiceLevels);
  }
  return options;
}

}  // namespace davit::ib
