#include "agent/fpga/images/image_supply.h"

namespace davit::agent {

void ImageSupply::start() {
  thread_.start([this] { return step(); });
}

Duration ImageSupply::step() {
  const CardSettings settings = settings_.get().cards;
  ImageCache::Pins pins(cache_);
  const std::set<std::string> lost = lost_digests();
  for (const std::string& digest : lost) {
    if (!give_back_ || cache_.path_of(digest).empty()) continue;
    const Result<> given = cache_.verify(digest, pins).and_then([&] {
      return give_back_(digest, cache_.path_of(digest));
    });
    // A conflict means that another node was quicker.
    if (!given && given.error().kind != ErrorKind::conflict) log::if_failed(given);
  }

  MutexLock lock(mutex_);
  const std::map<std::string, Setback> setbacks = setbacks_;
  lock.unlock();
  for (const auto& [digest, setback] : setbacks) {
    const auto is_needed = [&wanted = digest](const CatalogEntry& entry) {
      return entry.digest == wanted || contains(entry.contents.digests(), wanted);
    };
    const bool over = std::ranges::none_of(catalog_.entries(), is_needed) ||
                      (setback.until ? clock_.now() >= *setback.until
                                     : cache_.fetch(digest, clock_.now() + 1h, pins).has_value());
    if (over) set(digest, std::nullopt);
  }
  publish();
  return lost.empty() && setbacks.empty() ? Duration(1h) : jittered(settings.poll_interval);
}

void ImageSupply::catalog_changed() {
  publish();
  thread_.wake();
}

void ImageSupply::fetch_failed(const FirmwareId& firmware, const std::string& digest,
                               const Error& error) {
  // While the manager is down, the last node keeps its offer, or Slurm would refuse submissions.
  const bool may_be_shared =
      error.kind == ErrorKind::unavailable || error.kind == ErrorKind::timeout;
  if (may_be_shared && (lost_digests().contains(digest) || !is_offered_elsewhere(firmware))) return;
  set(digest, Setback{fmt::format("cannot fetch {}: {}", firmware.text(), error.message)});
  catalog_changed();
}

void ImageSupply::load_failed(const std::string& digest, const std::string& cause) {
  set(digest, Setback{cause, clock_.now() + settings_.get().cards.recheck_interval});
  catalog_changed();
}

bool ImageSupply::is_offered_elsewhere(const FirmwareId& firmware) const {
  const std::string self = settings_.get().fixed.node;
  return std::ranges::any_of(
      batch_.nodes().value_or(std::vector<batch::Node>()), [&](const batch::Node& node) {
        return node.name != self && !node.down && !node.drained &&
               node.offer.features.contains(batch::can_run_feature(firmware));
      });
}

std::set<std::string> ImageSupply::lost_digests() const {
  std::set<std::string> digests;
  for (const CatalogEntry& entry : catalog_.entries())
    digests.insert(entry.lost.begin(), entry.lost.end());
  return digests;
}

void ImageSupply::set(const std::string& digest, std::optional<Setback> setback) {
  const MutexLock lock(mutex_);
  setbacks_.erase(digest);
  if (setback) setbacks_.emplace(digest, std::move(*setback));
}

void ImageSupply::publish() {
  const MutexLock lock(mutex_);
  Catalog::Withheld withheld;
  for (const std::string& digest : lost_digests()) {
    if (cache_.path_of(digest).empty()) withheld.emplace(digest, "");
  }
  for (const auto& [digest, setback] : setbacks_) withheld.emplace(digest, setback.cause);
  if (catalog_.withhold(withheld)) on_change_();
}

}  // namespace davit::agent
