// A requeued job's script runs again from its top. This says what each `davit ckpt run` in it does.
#pragma once

#include "ckpt/program/model.h"

namespace davit::ckpt::program {

enum class Course {
  start,
  go_on,  // From its newest checkpoint, or else from its start.
  skip,   // It is done, and only its output and status are repeated.
};

struct Turn {
  Course course = Course::start;
  std::size_t index = 0;  // In the journal.
};

// Notes in the journal that `asked.run` has come to this command. Fails if an earlier run left
// checkpoints of another command, since neither resuming nor dropping them can be right.
Result<Turn> take_turn(Journal& journal, const Invocation& asked, bool has_checkpoints);

bool is_of_an_earlier_job(const Journal& journal, std::uint32_t restarts,
                          std::int64_t started_at_ms);

// Replaces the values of the variables that differ from node to node by their names.
Strings without_node(Strings command,
                     const std::vector<std::pair<std::string, std::string>>& values);

}  // namespace davit::ckpt::program
