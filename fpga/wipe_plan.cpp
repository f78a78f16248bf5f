#include "fpga/wipe_plan.h"

#include <numeric>

namespace davit::fpga {
namespace {

using BankKind = MemoryBank::Kind;

// What is left of `banks` after a wipe through an image with this topology.
std::vector<MemoryBank> left_after(std::vector<MemoryBank> banks, const MemoryTopology& topology) {
  for (const MemoryBank& wiped : topology) {
    if (!wiped.used) continue;
    std::vector<MemoryBank> left;
    for (const MemoryBank& bank : banks) {
      if (bank.kind != wiped.kind) {
        left.push_back(bank);
      } else if (bank.kind == BankKind::host || bank.size == 0) {
        // Neither has an address to go by.
        const bool same = bank.kind == BankKind::host || bank.name == wiped.name;
        if (!same || wiped.size < bank.size) left.push_back(bank);
      } else {
        const std::uint64_t end = bank.address + bank.size;
        const std::uint64_t before = std::clamp(wiped.address, bank.address, end);
        const std::uint64_t after = std::clamp(wiped.address + wiped.size, bank.address, end);
        if (before > bank.address) left.push_back({bank.name, bank.address, before - bank.address});
        if (after < end) left.push_back({bank.name, after, end - after});
      }
    }
    banks = std::move(left);
  }
  return banks;
}

std::uint64_t weight(const std::vector<MemoryBank>& banks) {
  return std::transform_reduce(
      banks.begin(), banks.end(), std::uint64_t{0}, std::plus(),
      [](const auto& bank) { return std::max<std::uint64_t>(bank.size, 1); });
}

std::vector<MemoryBank> all_banks(std::span<const WipeImage> known, std::uint64_t host_memory) {
  std::map<std::tuple<std::uint64_t, std::uint64_t, std::string>, MemoryBank> distinct;
  for (const WipeImage& one : known) {
    for (const MemoryBank& bank : one.topology) {
      if (bank.kind == BankKind::card) distinct[{bank.address, bank.size, bank.name}] = bank;
    }
  }
  std::vector<MemoryBank> banks;
  banks.reserve(distinct.size() + 1);
  for (const auto& [key, bank] : distinct) banks.push_back(bank);
  if (host_memory > 0) banks.push_back({"HOST[0]", 0, host_memory, BankKind::host});
  return banks;
}

Strings names_of(const std::vector<MemoryBank>& banks) {
  Strings names;
  for (const MemoryBank& bank : banks) {
    if (!contains(names, bank.name)) names.push_back(bank.name);
  }
  return names;
}

}  // namespace

WipePlan plan_wipe(std::span<const WipeImage> known, std::uint64_t host_memory, const Image* last) {
  std::vector<MemoryBank> left = all_banks(known, host_memory);
  WipePlan plan;
  const auto wipe_through = [&](const WipeImage& one) {
    left = left_after(left, one.topology);
    for (MemoryBank bank : one.topology) {
      if (bank.kind == BankKind::host) bank.size = std::min(bank.size, host_memory);
      if (bank.used && bank.kind != BankKind::on_chip) plan.reached.push_back(bank);
    }
  };
  const auto trusted_last = std::ranges::find_if(known, [&](const WipeImage& one) {
    return last != nullptr && one.image.digest == last->digest &&
           (!last->digest.empty() || one.image.path == last->path);
  });
  if (trusted_last != known.end()) wipe_through(*trusted_last);
  // Each time the image that reaches the most of what is left, and the first of those.
  const auto left_by = [&](const WipeImage& one) { return weight(left_after(left, one.topology)); };
  while (!left.empty()) {
    const auto best = std::ranges::min_element(known, {}, left_by);
    if (best == known.end() || left_by(*best) >= weight(left)) break;
    wipe_through(*best);
    plan.images.push_back(best->image);
  }
  plan.unreached = names_of(left);
  return plan;
}

Strings banks_missed(std::span<const WipeImage> known, std::uint64_t host_memory,
                     const MemoryTopology& reached) {
  return names_of(left_after(all_banks(known, host_memory), reached));
}

}  // namespace davit::fpga
