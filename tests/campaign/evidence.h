// What the jobs, the simulated cards and Slurm wrote down. None of it comes from Davit.
#pragma once

#include <map>

#include "tests/campaign/stage.h"

namespace davit::test::campaign {

// A job's glance at one card of its node.
struct Look {
  int card = 0;
  std::size_t log_size = 0;  // Places the glance among the lines of the card's log.
  std::string design;
  std::string access;  // open, closed or gone
};

// One run of a job, on one node.
struct Run {
  std::string job;
  std::string slurm_id;
  std::string node;
  int uid = 0;
  std::int64_t began = 0;
  std::int64_t last_alive = 0;
  bool ended = false;
  std::vector<int> given;
  std::vector<std::pair<int, int>> marks;  // A card, and whose mark was in its memory, or -1.
  std::vector<Look> looks;
  std::map<std::string, bool> images;  // Whether it could read each in the node's cache, by digest.

  std::string card_name(int card) const { return fmt::format("{}:{}", node, card); }
  std::string title() const { return fmt::format("{} (job {})", job, slurm_id); }
};

struct CardEvent {
  std::size_t offset = 0;
  std::string what;  // load, failed-load, reset, flash or boot
  std::string design;
  std::string uuid;
  int uid = 0;
};

struct Ending {
  std::string state;
  std::string comment;
  bool end_forgotten = false;  // slurmctld logged its end, and later its time limit.
};

struct Evidence {
  std::vector<Run> runs;  // By their beginning.
  std::map<std::string, std::vector<CardEvent>> card_logs;
  std::map<std::string, std::string> outputs;
  std::multimap<std::string, Ending> endings;
  Strings controller_log;
  Strings slurmd_logs;
};

Evidence gather_evidence(const Stage& stage);

}  // namespace davit::test::campaign
