// Files that several ranks route. Here each process is one rank, and `keeper_of` tells which of
// them see the same cache.
#pragma once

#include <set>

#include "ckpt/engine/transport.h"
#include "ckpt/scr/routing.h"
#include "ckpt/store/dataset_folder.h"

namespace davit::ckpt {

// Routing is not collective, so a rank cannot ask whether another node routes the same name. But
// programs repeat themselves: a name is taken to stay in one cache if one that differs only in its
// numbers has. All ranks know the same.
class NameHistory {
 public:
  bool is_local(const std::string& name) const;
  void note(std::uint64_t pattern, bool local);
  static std::uint64_t pattern_of(const std::string& name);

 private:
  std::map<std::uint64_t, bool> local_;
};

// With `conflict`, and the way out.
Failure refuse_shared_file(const std::string& name);

// Collective. Makes this rank's part from the files that it routed. A shared file goes to the
// lowest of its ranks. It is refused if those wrote it in different caches, since copies cannot be
// joined: a zero that was written looks like a hole. `in_prefix` has the names that all ranks see.
Result<Part> claim_files(Transport& transport, const std::vector<int>& keeper_of,
                         const Locator& locate, const std::set<std::string>& names,
                         const std::set<std::string>& in_prefix, NameHistory& history);

// Collective. Puts a copy of each shared file into every cache where a rank wants it.
Result<> lend_files(Transport& transport, const std::vector<int>& keeper_of,
                    const DatasetFolder& folder, const Part& part);

}  // namespace davit::ckpt
