#include "ckpt/engine/cache_budget.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "ckpt/store/cache.h"

namespace davit::ckpt {
namespace {

// Zero if there is none.
std::uint64_t number_after(const Strings& words, std::string_view label) {
  const auto found = std::ranges::find(words, label);
  return words.end() - found < 2 ? 0 : parse_integer<std::uint64_t>(found[1]).value_or(0);
}

Strings words_in(const Path& file) { return split(read_file(file).value_or(""), " \t\n"); }

// Page cache is given up on demand, so only anonymous memory and tmpfs count.
std::optional<std::uint64_t> free_in_cgroup(const Path& group, bool version1) {
  constexpr std::uint64_t kNoLimit = std::uint64_t{1} << 62;
  const Strings text = words_in(group / (version1 ? "memory.limit_in_bytes" : "memory.max"));
  const auto limit = text.empty() ? std::nullopt : parse_integer<std::uint64_t>(text[0]);
  if (!limit || *limit >= kNoLimit) return std::nullopt;
  const Strings stat = words_in(group / "memory.stat");
  const std::uint64_t used = number_after(stat, version1 ? "total_rss" : "anon") +
                             number_after(stat, version1 ? "total_shmem" : "shmem");
  return *limit - std::min(used, *limit);
}

}  // namespace

std::vector<Allowance> memory_limits(const Path& root) {
  std::vector<Allowance> limits;
  for (const std::string& line : split(read_file(root / "proc/self/cgroup").value_or(""), "\n")) {
    const bool version1 = line.find(":memory:") != std::string::npos;
    const std::size_t slash = line.find('/');
    if ((!version1 && !line.starts_with("0::")) || slash == std::string::npos) continue;
    const Path mount = root / (version1 ? "sys/fs/cgroup/memory" : "sys/fs/cgroup");
    for (Path group = line.substr(slash);; group = group.parent_path()) {
      if (const auto free = free_in_cgroup(mount / group.relative_path(), version1)) {
        limits.push_back({group, *free});
      }
      if (!group.has_relative_path()) break;
    }
  }
  return limits;
}

void CacheBudget::note_size(const Dataset& dataset, std::uint64_t bytes) {
  last_size_[dataset.is_checkpoint()] = bytes;
}

Result<std::uint64_t> CacheBudget::parity_for(int level, std::uint64_t bytes) {
  const std::uint64_t largest = TRY(transport_.maximum(bytes));
  const Arrangement& arrangement = layout_.config.levels[level].arrangement;
  std::uint64_t parity = 0;
  for (const Set& set : arrangement.sets) {
    const std::size_t chunks =
        set.scheme == Scheme::partner ? 1 : set.members.size() - set.failures;
    for (const int part : set.members) {
      if (arrangement.process_of[part] == transport_.self())
        parity += largest / chunks * set.failures;
    }
  }
  return parity;
}

Result<> CacheBudget::admit_next(const Dataset& dataset, int level) {
  const auto last = last_size_.find(dataset.is_checkpoint());
  const bool known = last != last_size_.end();
  // A program seldom writes more than it has in memory, and its datasets may grow.
  const std::uint64_t bytes = known ? last->second + (last->second / 4)
                                    : number_after(words_in(root_ / "proc/self/status"), "VmHWM:")
                                          << 10;
  return admit(level, bytes + TRY(parity_for(level, bytes)), known ? Size::known : Size::guessed);
}

Result<> CacheBudget::admit_parity(int level, std::uint64_t bytes) {
  return admit(level, TRY(parity_for(level, bytes)), Size::known);
}

Result<> CacheBudget::admit_fetch(int level, std::uint64_t bytes) {
  // The program has yet to read it into memory of its own.
  return admit(level, (2 * bytes) + TRY(parity_for(level, bytes)), Size::known);
}

Result<> CacheBudget::admit(int level, std::uint64_t bytes, Size size) {
  constexpr std::uint64_t kLeastGuess = 1 << 30;
  const int self = transport_.self();
  const int store = layout_.config.levels[level].store;
  const Path cache = layout_.config.stores[store].cache;
  struct statfs disk{};
  const bool seen = ::statfs(cache.c_str(), &disk) == 0;
  std::vector<Allowance> mine;
  if (seen && (disk.f_type == TMPFS_MAGIC || disk.f_type == RAMFS_MAGIC)) {
    // The program must still be able to return to its peak.
    const Strings status = words_in(root_ / "proc/self/status");
    const std::uint64_t peak = number_after(status, "VmHWM:");
    const std::uint64_t reserve = (peak - std::min(peak, number_after(status, "VmRSS:"))) << 10;
    for (const Allowance& limit : memory_limits(root_)) {
      mine.push_back({fmt::format("the memory limit of {} on {}", limit.name, layout_.hosts[self]),
                      limit.free, bytes + reserve, size == Size::guessed ? kLeastGuess : 0});
    }
  }
  // A full cache kills nobody, so that is not worth a guess.
  if (seen && disk.f_blocks > 0 && size == Size::known) {
    const std::uint64_t free = disk.f_bavail * static_cast<std::uint64_t>(disk.f_bsize);
    const std::string& host = layout_.hosts[layout_.keeper_of[store][self]];
    mine.push_back(
        {fmt::format("{} on {}", cache.native(), host), free + spare_bytes(cache), bytes});
  }
  std::map<std::string, std::uint64_t> wanted;
  for (const Allowance& each : TRY(gather_lists(transport_, mine))) {
    const std::uint64_t total = std::max(wanted[each.name] += each.wanted, each.least);
    if (total <= each.free) continue;
    return fail(ErrorKind::unavailable, "{} leaves {}, and it may need {}", each.name,
                format_bytes(each.free), format_bytes(total));
  }
  return {};
}

}  // namespace davit::ckpt
