#pragma once

#include <atomic>

#include "agent/fpga/images/catalog.h"
#include "agent/fpga/images/image_cache.h"
#include "agent/fpga/images/wipe_images.h"
#include "agent/settings.h"
#include "agent/state/node_store.h"

namespace davit::agent {

struct CardContext {
  NodeStore& store;
  fpga::Driver& driver;
  ImageCache& cache;
  const Catalog& catalog;
  WipeImages& wipe_images;
  const Shared<Settings>& settings;
};

// The only code that touches one card. It reads the card, asks `next_action` what the store wants
// of it, and does that. With a thread for each card, cards are programmed side by side and a hung
// one delays no other.
class CardWorker {
 public:
  CardWorker(int index, fpga::PciAddress address, CardContext context);

  void wake() { thread_.wake(); }
  // Whether reading the card has blocked for longer than a load may take.
  bool stuck() const;

 private:
  enum class Purpose { load, scrub };

  Duration step();
  Result<fpga::Reading> read();
  void observe();

  bool evict_holders(const fpga::Card& card);
  // Takes the card out of service if any process has it open, until that has let go.
  bool yield_to_holder(const fpga::Card& card);
  Result<> prepare_card(const fpga::Card& card, const fpga::Lease& lease);
  void change_lease(const fpga::Card& card, const fpga::Lease& lease_change);
  void prepare_lease(const fpga::Card& card, const fpga::Lease& lease);
  Result<> run_order(const fpga::Card& card, const fpga::Order& order);
  Result<> reprogram(const fpga::Card& card, const FirmwareId& firmware, const std::string& digest);
  Result<> flash(const std::string& shell);
  // For a card that Davit may not touch.
  void follow_unmanaged();
  void recover(const fpga::Card& card);
  void recheck(const fpga::Card& card);
  Result<> scrub(const fpga::Card& card);

  // Also decides whether a failure is the card's fault, and faults it if so.
  Result<> load_or_blame(const fpga::Card& card, const fpga::Image& image, fpga::Wipe wipe,
                         Purpose purpose);
  Result<> self_test(const fpga::Image& known_good, bool reset_first);
  Result<> program(const fpga::Image& image, fpga::Wipe wipe, Purpose purpose);
  // One load, proved by the UUID that the card reads back.
  Result<> load(const fpga::Image& image, fpga::Wipe wipe);
  Result<> wipe_through(const std::vector<fpga::Image>& images);
  Result<> fill_slots(const fpga::Lease& lease);
  Result<> reset();
  std::optional<fpga::Image> known_good(const fpga::Shell& shell);
  Result<fpga::Image> scrub_image(const fpga::Card& card);
  void fault(const std::string& cause);
  void clear_fault();

  CardSettings settings() const { return context_.settings.get().cards; }
  void update(const std::function<void(NodeState&, fpga::Card&)>& change) const {
    context_.store.update_card(index_, change);
  }

  const int index_;
  const fpga::PciAddress address_;
  const CardContext context_;
  Instant next_recheck_;
  Instant next_upgrade_;
  bool waits_for_root_ = false;
  Instant scrub_paused_since_ = now();
  std::atomic<Instant> reading_since_{Instant::max()};
  PeriodicThread thread_;
};

// Copies what a reading says into the card's record.
void record_reading(NodeState& state, fpga::Card& card, const Result<fpga::Reading>& reading,
                    const CardSettings& settings);

}  // namespace davit::agent
