#pragma once

#include <optional>

#include "common/os/files.h"
#include "common/text.h"

namespace davit::cli {

// The options that every command has. Each keeps the others itself.
struct Arguments {
  bool json = false;
  bool no_header = false;
  Path config;
  Strings after_dashes;

  // A command to run as it was given, since the parser reads a word such as [a,b] as a list.
  Strings command_from(const Strings& parsed) const {
    return !after_dashes.empty() && after_dashes[0] == parsed.at(0) ? after_dashes : parsed;
  }
};

}  // namespace davit::cli
