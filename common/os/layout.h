// Where the parts of this installation are, found from the running program's own path.
#pragma once

#include <string_view>

#include "common/os/files.h"

namespace davit {

std::string_view version();

class Layout {
 public:
  // For programs in PREFIX/bin.
  static Layout of_this_program();
  explicit Layout(Path prefix) : prefix_(std::move(prefix)) {}

  Path program(std::string_view name) const { return prefix_ / "bin" / name; }
  Path private_file(std::string_view name) const { return prefix_ / "lib/davit" / name; }
  Path data_file(std::string_view name) const { return prefix_ / "share/davit" / name; }

 private:
  Path prefix_;
};

std::string short_host_name();
// The login name, or the number if it has none.
std::string user_name(uid_t user);

}  // namespace davit
