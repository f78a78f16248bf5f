// The signal that a job has asked for before its end, with --signal. Slurm shows it to nobody.
#pragma once

#include "common/result.h"
#include "common/text.h"

namespace davit::batch {

struct JobSignal {
  int number = 0;
  bool to_script = false;  // Or else to its steps.

  // As --signal takes it: [{R|B}:]SIGNAL[@SECONDS].
  static Result<JobSignal> parse(std::string_view text);
  std::string name() const;
  bool operator==(const JobSignal&) const = default;
};

// The value of --signal in a script's #SBATCH lines. Empty if they have none.
std::string signal_in_script(std::string_view script);

}  // namespace davit::batch
