#include "ckpt/redundancy/erasure.h"

#include <isa-l/erasure_code.h>

#include <set>

namespace davit::ckpt {

std::vector<int> Arrangement::parts_at(int process) const {
  std::vector<int> parts;
  for (int part = 0; part < std::ssize(process_of); ++part) {
    if (process_of[part] == process) parts.push_back(part);
  }
  return parts;
}

Arrangement arrange(const std::vector<int>& domain_of, Scheme scheme, int set_size, int failures) {
  Arrangement arrangement;
  std::map<int, std::vector<int>> ranks_in;
  for (int rank = 0; rank < std::ssize(domain_of); ++rank) {
    arrangement.process_of.push_back(rank);
    ranks_in[domain_of[rank]].push_back(rank);
  }
  failures = std::min(scheme == Scheme::reed_solomon ? failures : 1,
                      static_cast<int>(ranks_in.size()) - 1);
  if (scheme == Scheme::single || failures == 0) return arrangement;

  // Dealt out in turn to at least as many sets as a domain has ranks, no two of those meet.
  std::size_t count = domain_of.size() / set_size;
  for (const auto& [domain, ranks] : ranks_in) count = std::max(count, ranks.size());
  arrangement.sets.assign(count, {scheme, failures});
  std::size_t dealt = 0;
  for (const auto& [domain, ranks] : ranks_in) {
    for (const int rank : ranks) arrangement.sets[dealt++ % count].members.push_back(rank);
  }

  std::size_t host = 0;
  for (Set& set : arrangement.sets) {
    std::set<int> taken;
    for (const int rank : set.members) taken.insert(domain_of[rank]);
    for (; std::ssize(set.members) <= failures; host = (host + 1) % domain_of.size()) {
      if (!taken.insert(domain_of[host]).second) continue;
      set.members.push_back(static_cast<int>(arrangement.process_of.size()));
      arrangement.process_of.push_back(static_cast<int>(host));
    }
  }
  return arrangement;
}

Stripes::Stripes(const Set& set)
    : set_(set),
      chunks_(set.scheme == Scheme::partner ? 1
                                            : static_cast<int>(set.members.size()) - set.failures),
      chunk_blocks_(divide_up(blocks_in(std::ranges::max(set.sizes)), chunks_)),
      matrix_((chunks_ + set.failures) * chunks_) {
  gf_gen_cauchy1_matrix(matrix_.data(), chunks_ + set.failures, chunks_);
  if (set.scheme != Scheme::reed_solomon) std::fill(matrix_.end() - chunks_, matrix_.end(), 1);
}

int Stripes::wrapped(int position) const {
  const int count = static_cast<int>(set_.members.size());
  return (position % count + count) % count;
}

int Stripes::position_of(int part) const {
  return static_cast<int>(std::ranges::find(set_.members, part) - set_.members.begin());
}

Operand Stripes::cell(int stripe, int column) const {
  const int part = member(stripe + column);
  if (column >= chunks_) {
    Operand parity{.stream = {part, column - chunks_}};
    for (int chunk = 0; chunk < chunks_; ++chunk) {
      parity.length = std::max(parity.length, cell(stripe, chunk).length);
    }
    return parity;
  }
  const std::uint64_t size = set_.sizes[wrapped(stripe + column)];
  const std::uint64_t first = column * chunk_blocks_;
  return {
      .stream = {part},
      .first_block = first,
      .length = std::min(size - std::min(size, first * kBlockSize), chunk_blocks_ * kBlockSize)};
}

CodingPlan Stripes::parity(int position, int slot) const {
  const int column = chunks_ + slot;
  CodingPlan coding{cell(position - column, column)};
  for (int chunk = 0; chunk < chunks_; ++chunk) {
    coding.inputs.push_back(cell(position - column, chunk));
    coding.inputs.back().weight = matrix_[column * chunks_ + chunk];
  }
  return coding;
}

std::optional<CodingPlan> Stripes::rebuild(int position, int chunk,
                                           const std::function<bool(StreamId)>& available) const {
  const int stripe = position - chunk;
  CodingPlan coding{cell(stripe, chunk)};
  if (coding.output.length == 0) return coding;

  std::vector<unsigned char> rows;
  for (int column = 0; column < chunks_ + set_.failures; ++column) {
    const Operand input = cell(stripe, column);
    if (std::ssize(coding.inputs) == chunks_) break;
    if (column == chunk || (input.length > 0 && !available(input.stream))) continue;
    coding.inputs.push_back(input);
    std::copy_n(&matrix_[column * chunks_], chunks_, std::back_inserter(rows));
  }
  std::vector<unsigned char> inverse(rows.size());
  if (std::ssize(coding.inputs) < chunks_ ||
      gf_invert_matrix(rows.data(), inverse.data(), chunks_) != 0) {
    return std::nullopt;
  }
  for (int i = 0; i < chunks_; ++i) coding.inputs[i].weight = inverse[chunk * chunks_ + i];
  std::erase_if(coding.inputs,
                [](const Operand& input) { return input.length == 0 || input.weight == 0; });
  return coding;
}

}  // namespace davit::ckpt
