// Something that is wrong with a configuration.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace davit::ib {

enum class Severity { warning, error };

struct Finding {
  Severity severity = Severity::warning;
  std::string code;  // For scripts. The manual lists them.
  std::string message;
  std::optional<int> line;
};
using Findings = std::vector<Finding>;

bool has_error(const Findings& findings);
// Keeps errors before warnings.
void append(Findings& findings, const Findings& more);

}  // namespace davit::ib
