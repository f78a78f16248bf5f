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
};

}  // namespace davit::cli
