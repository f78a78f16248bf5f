// Watches a running program: takes its checkpoints, passes on its signals, and sees it end.
#pragma once

#include "ckpt/program/job_link.h"
#include "ckpt/program/program.h"
#include "ckpt/program/schedule.h"

namespace davit::ckpt::program {

struct Ending {
  int status = 0;
  bool interrupted = false;  // It did not end by its own will, whatever its status says.
};

class Supervisor {
 public:
  struct Settings {
    std::string name;  // Of its checkpoints.
    Duration interval{};
    std::string how_to_resume;  // For a job that is not requeued.
  };
  // `script_end` may be empty.
  Supervisor(Program& program, JobLink& job, Fd script_end, Settings settings);

  Ending run();
  // Says so once for each cause.
  void complain(const std::string& message);

 private:
  void wait(Duration longest);
  void take_signals();
  void hear_script_end();
  bool take(Occasion occasion);
  Result<bool> try_once(Occasion occasion);
  Result<> await_idle_kernels(Occasion occasion);
  bool ends_after(Occasion occasion);

  Program& program_;
  JobLink& job_;
  const Settings settings_;
  Schedule schedule_;
  const Fd signals_;
  const Fd script_end_;
  Fd waiting_plugin_;

  Instant next_news_;
  Instant next_sizing_;
  std::uint64_t memory_bytes_ = 0;
  std::optional<int> status_;
  bool terminating_ = false;  // A SIGTERM has yet to be served.
  bool was_terminated_ = false;
  bool requeued_ = false;
  std::string last_complaint_;
};

}  // namespace davit::ckpt::program
