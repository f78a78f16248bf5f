#pragma once

#include <fcntl.h>

#include <cstring>

#include "common/os/files.h"

namespace davit::fpga {

inline Failure at_line(const Path& file, std::uint64_t line, std::string_view message) {
  return fail(ErrorKind::invalid, "{}:{}: {}", file.native(), line, message);
}

// Calls `take(text, number)` for each line of a file of any size, or of a pipe, in one pass. A
// failure of `take` gets the file and the line in front. Carriage returns are left to it.
template <class Take>
Result<> for_each_line(const Path& file, Take take) {
  const Fd fd = TRY(open_file(file, O_RDONLY));
  std::vector<char> buffer(1 << 18);
  std::size_t kept = 0;
  std::uint64_t number = 0;
  for (bool more = true; more;) {
    if (kept == buffer.size()) return at_line(file, number + 1, "the line is too long");
    const auto fresh = TRY(about(file.native(), read_some(fd, std::span(buffer).subspan(kept))));
    more = !fresh.empty();
    std::string_view rest(buffer.data(), kept + fresh.size());
    while (!rest.empty()) {
      const std::size_t end = rest.find('\n');
      if (end == std::string_view::npos && more) break;
      std::string_view line = rest.substr(0, end);
      rest.remove_prefix(std::min(line.size() + 1, rest.size()));
      if (++number == 1) line = TRY(about(file.native(), plain_text(line)));
      if (const Result<> taken = take(line, number); !taken) {
        return at_line(file, number, taken.error().message);
      }
    }
    kept = rest.size();
    std::memmove(buffer.data(), rest.data(), kept);
  }
  return {};
}

}  // namespace davit::fpga
