#pragma once

#include "common/clock.h"

namespace davit::cli {

// Reads an age, such as "2h", or a local time: 2026-01-31, 2026-01-31T12:00 or 2026-01-31T12:00:30.
Result<WallTime> parse_moment(const std::string& text);

}  // namespace davit::cli
