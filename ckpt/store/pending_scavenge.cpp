#include "ckpt/store/pending_scavenge.h"

#include "common/os/layout.h"

namespace davit::ckpt {
namespace {

constexpr std::string_view kNoticeStem = "scavenging.";
constexpr Duration kHeartbeat = 1s;
constexpr Duration kSilenceOfTheDead = 15s;

}  // namespace

PendingScavenge::PendingScavenge(const Prefix& prefix)
    : path_(prefix.own() /
            fmt::format("{}{}.{:08x}", kNoticeStem, short_host_name(), random_token())) {
  // If the prefix cannot be written, the scavenge itself will say so.
  const auto beat = [this] {
    std::ignore = replace_file(path_, fmt::format("{}\n", unix_ms(wall_now())));
    return kHeartbeat;
  };
  std::ignore = make_user_folder(prefix.own());
  beat();
  heartbeat_.start(beat);
}

PendingScavenge::~PendingScavenge() {
  heartbeat_.stop();
  remove_file(path_);
}

bool await_scavengers(const Prefix& prefix, Instant deadline) {
  // Only this clock is trusted, since the nodes' may differ.
  std::map<Path, std::pair<std::string, Instant>> last_change;
  while (true) {
    bool busy = false;
    for (const Path& notice : list_folder(prefix.own())) {
      if (!notice.filename().native().starts_with(kNoticeStem)) continue;
      const std::string beat = read_file(notice).value_or("");
      auto& [content, time] = last_change.try_emplace(notice, beat, now()).first->second;
      if (std::exchange(content, beat) != beat) time = now();
      if (now() - time > kSilenceOfTheDead) remove_file(notice);
      busy = busy || now() - time <= kSilenceOfTheDead;
    }
    if (!busy || now() >= deadline) return !busy;
    std::this_thread::sleep_for(100ms);
  }
}

}  // namespace davit::ckpt
