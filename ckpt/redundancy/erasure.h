// Who protects whom, and with which sums. Nothing here touches a file or a peer.
#pragma once

#include <functional>

#include "ckpt/redundancy/encoder.h"

namespace davit::ckpt {

// Sets grow to just under twice the size that was asked for, and GF(2^8) has room for 255 members.
inline constexpr int kLargestSetSize = 127;

// The sets of a job, before any sizes are known.
struct Arrangement {
  std::vector<Set> sets;
  std::vector<int> process_of;  // For each part.

  std::vector<int> parts_at(int process) const;
  static auto fields(auto& self) { return std::tie(self.sets, self.process_of); }
};

// `domain_of` names each rank's failure domain, and no set has two members in one. Where a set
// would be too small for `failures`, parts without data are added in other domains. With too few
// domains the sets bear fewer failures, and with only one there are none.
Arrangement arrange(const std::vector<int>& domain_of, Scheme scheme, int set_size, int failures);

// A set of n members has n stripes. Stripe s takes chunk d of the data of member s + d, for d < k,
// and gives parity piece j to member s + k + j. A partner copy is the case k = 1.
// The plans that this makes name no processes yet.
class Stripes {
 public:
  explicit Stripes(const Set& set);

  int chunks() const { return chunks_; }
  int position_of(int part) const;
  // Counts round the set, in either direction.
  int member(int position) const { return set_.members[wrapped(position)]; }

  CodingPlan parity(int position, int slot) const;
  // Nothing if too many pieces of that chunk's stripe are gone.
  std::optional<CodingPlan> rebuild(int position, int chunk,
                                    const std::function<bool(StreamId)>& available) const;

 private:
  int wrapped(int position) const;
  // Columns below k are data, and the others parity.
  Operand cell(int stripe, int column) const;

  const Set& set_;
  int chunks_;
  std::uint64_t chunk_blocks_;
  std::vector<unsigned char> matrix_;  // A row of k weights for each column.
};

}  // namespace davit::ckpt
