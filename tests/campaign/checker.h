#pragma once

#include "tests/campaign/evidence.h"
#include "tests/campaign/workload.h"

namespace davit::test::campaign {

struct Verdict {
  Strings broken;  // Each starts with the promise, as architecture.md counts them.
  std::map<std::string, int> checked;  // How much there was to judge by.
  Strings unfinished;                  // Sound jobs that a fault ended, with the cause.
  int sound_jobs = 0;
  // Of the unfinished, those whose submission or end a killed slurmctld had not saved.
  int forgotten = 0;

  template <class... Args>
  void breaks(int promise, fmt::format_string<Args...> format, Args&&... args) {
    std::string line =
        fmt::format("promise {}: {}", promise, fmt::format(format, std::forward<Args>(args)...));
    if (!contains(broken, line)) broken.push_back(std::move(line));
  }
};

// `counter_result` is the line that the checkpointing job prints when nothing disturbs it.
void judge(const Evidence& evidence, const Workload& workload, const std::string& counter_result,
           Verdict& verdict);

}  // namespace davit::test::campaign
