#include "cli/framework/time_argument.h"

#include <ctime>

#include "common/text.h"

namespace davit::cli {

Result<WallTime> parse_moment(const std::string& text) {
  if (const auto age = parse_duration(text)) return std::max(wall_now() - *age, WallTime());
  for (const char* format : {"%F", "%FT%R", "%FT%T"}) {
    std::tm parts{.tm_isdst = -1};
    if (::strptime(text.c_str(), format, &parts) != text.c_str() + text.size()) continue;
    const int day = parts.tm_mday;
    const std::time_t seconds = std::mktime(&parts);
    // mktime takes February 30 for a day in March.
    if (parts.tm_mday != day) continue;
    const auto latest = std::chrono::floor<std::chrono::seconds>(WallTime::duration::max()).count();
    return WallTime(std::chrono::seconds(std::clamp(seconds, 0L, latest)));
  }
  return fail(ErrorKind::invalid,
              R"("{}" is not a time; write it as "2h" (ago), "2026-01-31" or "2026-01-31T12:00")",
              printable(text));
}

}  // namespace davit::cli
