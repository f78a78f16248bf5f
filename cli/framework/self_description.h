// A program's man page and completions, made from its own tree of commands.
#pragma once

#include "common/text.h"

namespace CLI {
class App;
}  // namespace CLI

namespace davit::cli {

// Prints the man page for `__manual`, and for `__complete WORD...` what the last word may become.
// Returns false for any other arguments.
bool describe_if_asked(const CLI::App& program, const Strings& arguments);

}  // namespace davit::cli
