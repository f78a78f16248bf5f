#include "agent/fpga/images/wipe_images.h"

#include "fpga/formats/xclbin.h"

namespace davit::agent {
namespace {

Strings not_excused(Strings banks, const Strings& unwiped) {
  std::erase_if(banks,
                [&](auto& bank) { return contains(unwiped, bank) || contains(unwiped, "*"); });
  return banks;
}

std::string obstacle_to(const fpga::WipePlan& plan, bool has_images, const Strings& unwiped) {
  if (!has_images && !contains(unwiped, "*")) {
    return "no image tells its banks; install its shell's package, or add a firmware for it";
  }
  const Strings banks = not_excused(plan.unreached, unwiped);
  if (banks.empty()) return "";
  return fmt::format(
      "no image reaches {}; add one that does to the catalog or to cards.wipe_images, such as the "
      "shell's {}.xclbin, or accept the leak in cards.unwiped",
      join(banks, ", "), banks[0].starts_with("HOST") ? "hostmemory" : "bandwidth");
}

}  // namespace

WipeImages::Wipe WipeImages::plan(const fpga::Card& card, const fpga::Image* last) {
  if (!card.host_memory) return {};
  const CardSettings settings = settings_.get().cards;
  Known known;
  add_installed(card.shell, settings, known);
  add_from_catalog(card.shell, known);

  Wipe wipe{plan_wipe(known.images, *card.host_memory, last)};
  for (const fpga::Image& image : wipe.plan.images) {
    if (!image.digest.empty()) wipe.outlook.digests.push_back(image.digest);
  }
  wipe.outlook.obstacle = obstacle_to(wipe.plan, !known.images.empty(), settings.unwiped);
  if (!wipe.outlook.obstacle.empty()) wipe.outlook.worth_fetching = known.unfetched;
  wipe.last_fell_short =
      !not_excused(banks_missed(known.images, *card.host_memory, card.wiped), settings.unwiped)
           .empty();
  return wipe;
}

void WipeImages::review(const fpga::Card& card) {
  if (card.recovery != fpga::Recovery::none || !card.present) return;
  Wipe wipe = plan(card);
  // The verdict waits until all that might help has been looked at.
  if (!wipe.outlook.worth_fetching.empty()) wipe.outlook.obstacle.clear();
  const auto is_outdated = [&](const fpga::Card& record) {
    // Until the holders are gone, `last_user` also says that they may be killed.
    return (record.scrubbed || record.last_user) && record.holders_checked &&
           (!record.lease || record.lease->phase == fpga::Lease::Phase::preparing) &&
           wipe.last_fell_short && record.wiped == card.wiped;
  };
  if (wipe.outlook == card.next_wipe && !is_outdated(card)) return;
  store_.update_card(card.index, [&](NodeState& state, fpga::Card& record) {
    if (!wipe.outlook.obstacle.empty() && wipe.outlook.obstacle != record.next_wipe.obstacle &&
        record.custody == fpga::TakeoverState::held) {
      state.note({.level = log::Level::warning,
                  .kind = "card_unwipeable",
                  .card = record.index,
                  .message = wipe.outlook.obstacle});
    }
    record.next_wipe = wipe.outlook;
    if (!is_outdated(record)) return;
    record.scrubbed = false;
    record.last_user.reset();
  });
}

Result<> WipeImages::fetch(const std::string& digest) {
  const CardSettings settings = settings_.get().cards;
  ImageCache::Pins pins(cache_);
  Result<> fetched = cache_.fetch(digest, clock_.now() + settings.load_timeout, pins);
  const MutexLock lock(mutex_);
  next_fetch_[digest] = clock_.now() + settings.poll_interval;
  return fetched;
}

void WipeImages::add_installed(const fpga::Shell& shell, const CardSettings& settings,
                               Known& known) {
  std::set<Path> paths;
  for (const Strings& patterns : {settings.wipe_images, settings.reference_images}) {
    for (const std::string& pattern : patterns) {
      std::ranges::copy(expand_glob(pattern), std::inserter(paths, paths.end()));
    }
  }
  const MutexLock lock(mutex_);
  for (const Path& path : paths) {
    std::error_code ignored;
    const auto written = std::filesystem::last_write_time(path, ignored);
    const auto [place, is_new] = installed_.try_emplace(path);
    Installed& file = place->second;
    if (is_new || file.written != written) {
      file = {written};
      if (const auto read = fpga::read_xclbin(path); read && !read->for_emulation) {
        file.image = {{.uuid = read->uuid, .platform = read->platform, .path = path},
                      read->topology};
      }
    }
    if (file.image && shell.runs(file.image->image.platform)) known.images.push_back(*file.image);
  }
}

void WipeImages::add_from_catalog(const fpga::Shell& shell, Known& known) {
  const std::map<std::string, Path> cached = cache_.files();
  const MutexLock lock(mutex_);
  for (const CatalogEntry& entry : catalog_.entries()) {
    // One that cannot be loaded would fail every wipe.
    const bool lost = contains(entry.lost, entry.digest) && !cached.contains(entry.digest);
    if (!shell.runs(entry.platform) || entry.trial == Trial::failed || lost) continue;
    if (!topologies_.contains(entry.digest) && cached.contains(entry.digest)) {
      const auto read = fpga::read_xclbin(cached.at(entry.digest));
      if (read && !read->for_emulation) topologies_[entry.digest] = read->topology;
    }
    if (const auto topology = topologies_.find(entry.digest); topology != topologies_.end()) {
      known.images.push_back(
          {{.firmware = entry.firmware, .digest = entry.digest}, topology->second});
    } else if (known.unfetched.empty() && !cached.contains(entry.digest) &&
               (!next_fetch_.contains(entry.digest) || clock_.now() >= next_fetch_[entry.digest])) {
      known.unfetched = entry.digest;
    }
  }
}

}  // namespace davit::agent
