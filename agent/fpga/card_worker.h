#pragma once

#include <atomic>

#include "agent/fpga/card_context.h"

namespace davit::agent {

// One card's thread. It reads the card, asks `next_action` what the node's state wants of it, and
// does that. So cards are programmed side by side, and a hung one delays no other. Only this class
// loads, wipes, resets or flashes a card; state capture goes over JTAG, for the card's own job.
//
// card_worker.cpp has the loop, card_programming.cpp the loads and wipes, and card_health.cpp the
// faults and the recovery from them.
class CardWorker {
 public:
  CardWorker(int index, fpga::PciAddress address, CardContext context);

  // Both threads call each other, so they cannot simply end in the order of the members.
  ~CardWorker() { thread_.stop(); }

  void start();
  // One turn of the loop. Returns how long to pause before the next.
  Duration step();
  void wake() { thread_.wake(); }
  // Whether reading the card has blocked for longer than a load may take.
  bool stuck() const;

 private:
  enum class Purpose { load, scrub };

  Duration act(const fpga::Card& card);
  Result<fpga::Reading> read();
  void observe();

  bool evict_holders(const fpga::Card& card);
  // Takes the card out of service if any process has it open, until that has let go.
  bool yield_to_holder(const fpga::Card& card);
  Result<> prepare_card(const fpga::Card& card, const fpga::Lease& lease);
  void change_lease(const fpga::Card& card, const fpga::Lease& lease_change);
  void prepare_lease(const fpga::Card& card, const fpga::Lease& lease);
  Result<> run_order(const fpga::Card& card, const fpga::Order& order);
  Duration upgrade(const fpga::Card& card, const CatalogEntry& newer);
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
  ImageCache::Pins pins_{context_.cache};  // For one turn.
  Instant next_recheck_;
  Instant next_upgrade_;
  bool waits_for_root_ = false;
  Duration unheld_at_{};  // Since the boot. The last search that found no holder began then.
  Instant scrub_paused_since_ = context_.clock.now();
  std::atomic<Instant> reading_since_{Instant::max()};
  std::string downloading_;  // The digest of an upgrade.
  ImageCache::Pins download_pins_{context_.cache};
  Shared<std::optional<Result<>>> downloaded_;
  PeriodicThread thread_;
  std::jthread downloader_;
};

// Copies what a reading says into the card's record.
void record_reading(NodeState& state, fpga::Card& card, const Result<fpga::Reading>& reading,
                    const CardSettings& settings, const Clock& clock);

}  // namespace davit::agent
