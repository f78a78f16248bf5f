// The trees of strings in which LLNL's SCR keeps its records.
#pragma once

#include <vector>

#include "common/os/files.h"

namespace davit::ckpt {

// A value is a node's only child.
struct KvTree {
  std::string key;
  std::vector<KvTree> children;

  // An empty tree if there is none.
  const KvTree& at(std::string_view name) const;
  std::string text(std::string_view name) const;
  // Zero if it is missing.
  std::uint64_t number(std::string_view name) const;
};

Result<KvTree> parse_kvtree(std::string_view bytes);
Result<KvTree> read_kvtree(const Path& file);

}  // namespace davit::ckpt
