#include "common/clock.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <ctime>
#include <random>

namespace davit {
namespace {

struct TimeUnit {
  std::string_view suffix;
  Duration length;
};
constexpr std::array<TimeUnit, 5> kTimeUnits{
    {{"d", 24h}, {"h", 1h}, {"m", 1min}, {"s", 1s}, {"ms", 1ms}}};
constexpr Duration kLongestDuration = 24h * 36500;

}  // namespace

Duration time_left(Instant deadline) {
  return std::max(std::chrono::ceil<Duration>(deadline - now()), Duration::zero());
}

Result<Duration> parse_duration(std::string_view text) {
  double amount = 0;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), amount);
  const auto* unit =
      std::ranges::find(kTimeUnits, std::string_view(rest, text.end()), &TimeUnit::suffix);
  if (error == std::errc() && unit != kTimeUnits.end()) {
    const double ms = amount * static_cast<double>(unit->length.count());
    if (ms > static_cast<double>(kLongestDuration.count())) {
      return fail(ErrorKind::invalid, R"("{}" is too long; a duration may be at most {})", text,
                  format_duration(kLongestDuration));
    }
    if (ms >= 0) return Duration(std::llround(ms));
  }
  return fail(ErrorKind::invalid, R"("{}" is not a duration; write it as "500ms", "30s" or "2h")",
              text);
}

std::string format_duration(Duration duration) {
  for (const auto& [suffix, length] : kTimeUnits) {
    if (duration >= length && duration % length == 0ms) {
      return fmt::format("{}{}", duration / length, suffix);
    }
  }
  return fmt::format("{}ms", duration.count());
}

std::string format_time(WallTime time) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::tm parts{};
  localtime_r(&seconds, &parts);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%FT%T", &parts)};
}

Duration jittered(Duration period) {
  // Opening the device asks the CPU what it can do, which is slow in a virtual machine.
  thread_local std::minstd_rand random(std::random_device{}());
  std::uniform_int_distribution<Duration::rep> spread(period.count() * 3 / 4,
                                                      period.count() * 5 / 4);
  return Duration(spread(random));
}

}  // namespace davit
