#pragma once

#include "agent/fpga/images/catalog.h"
#include "agent/fpga/images/image_cache.h"
#include "agent/settings.h"
#include "batch/batch_system.h"

namespace davit::agent {

// Keeps the node from attracting jobs for an image that it cannot fetch or load, and returns to
// the manager the files that it has lost. Thread-safe.
class ImageSupply {
 public:
  using GiveBack = std::function<Result<>(const std::string& digest, const Path& file)>;

  // `on_change` runs when the node's offer has changed.
  ImageSupply(Catalog& catalog, ImageCache& cache, batch::BatchSystem& batch, GiveBack give_back,
              std::function<void()> on_change, const Shared<Settings>& settings, const Clock& clock)
      : catalog_(catalog),
        cache_(cache),
        batch_(batch),
        give_back_(std::move(give_back)),
        on_change_(std::move(on_change)),
        settings_(settings),
        clock_(clock) {}

  // Repeats `step`, which returns how long to pause.
  void start();
  Duration step();
  void catalog_changed();

  // The firmware is offered again once the file has been fetched.
  void fetch_failed(const FirmwareId& firmware, const std::string& digest, const Error& error);
  // For an image that other cards have loaded. It is offered again after `cards.recheck_interval`.
  void load_failed(const std::string& digest, const std::string& cause);

 private:
  struct Setback {
    std::string cause;
    std::optional<Instant> until;
  };

  bool is_offered_elsewhere(const FirmwareId& firmware) const;
  std::set<std::string> lost_digests() const;
  void set(const std::string& digest, std::optional<Setback> setback);
  void publish();

  Catalog& catalog_;
  ImageCache& cache_;
  batch::BatchSystem& batch_;
  const GiveBack give_back_;
  const std::function<void()> on_change_;
  const Shared<Settings>& settings_;
  const Clock& clock_;

  Mutex mutex_;
  std::map<std::string, Setback> setbacks_ DAVIT_GUARDED_BY(mutex_);  // By digest.
  PeriodicThread thread_;
};

}  // namespace davit::agent
