// Takes over the datasets that LLNL's SCR 3 has flushed. They get records of this library's, and
// neither their files nor SCR's own records change.
#pragma once

#include "ckpt/store/prefix.h"

namespace davit::ckpt {

// The newest that this library has written, in the prefix or in a cache.
struct Newest {
  std::uint64_t id = 0;
  std::int64_t created_ms = 0;
};

bool has_scr_index(const Path& prefix);

// Each is imported once, so one that is then dropped stays so. Returns what went wrong.
Strings import_from_scr(const Prefix& prefix, Newest newest);

}  // namespace davit::ckpt
