#pragma once

#include <string_view>

namespace davit {

// How an agent with `observe = true` shows: as its node's problem, and at the start of the reason
// of each of its cards, which count as drained.
inline constexpr std::string_view kOnlyObserved = "only observed (observe = true)";

}  // namespace davit
