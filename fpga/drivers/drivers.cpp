#include "fpga/drivers/drivers.h"

#include <map>

#include "common/mutex.h"
#include "fpga/drivers/vendors.h"

namespace davit::fpga {
namespace {

class Router : public Driver {
 public:
  explicit Router(std::vector<std::unique_ptr<Driver>> drivers) : drivers_(std::move(drivers)) {}

  std::vector<PciAddress> discover() override {
    std::vector<PciAddress> cards;
    for (const auto& driver : drivers_) {
      for (const PciAddress& card : driver->discover()) {
        if (contains(cards, card)) continue;
        cards.push_back(card);
        const MutexLock lock(mutex_);
        owners_[card] = driver.get();
      }
    }
    std::ranges::sort(cards);
    return cards;
  }

  Result<Reading> read(const PciAddress& card) override { return owner(card).read(card); }
  Result<> load(const PciAddress& card, const Path& image, Wipe wipe, Instant deadline) override {
    return owner(card).load(card, image, wipe, deadline);
  }
  Result<> reset(const PciAddress& card, Instant deadline) override {
    return owner(card).reset(card, deadline);
  }
  Result<std::string> last_trip(const PciAddress& card) override {
    return owner(card).last_trip(card);
  }
  Duration trip_delay(const PciAddress& card) override { return owner(card).trip_delay(card); }
  bool numbers_downwards(const PciAddress& card) override {
    return owner(card).numbers_downwards(card);
  }
  Result<> load_slot(const PciAddress& card, const Path& image, Instant deadline) override {
    return owner(card).load_slot(card, image, deadline);
  }
  Result<> load_second_stage(const PciAddress& card, Instant deadline) override {
    return owner(card).load_second_stage(card, deadline);
  }
  Result<> flash(const PciAddress& card, const std::string& shell, Instant deadline) override {
    return owner(card).flash(card, shell, deadline);
  }

 private:
  Driver* known_owner(const PciAddress& card) {
    const MutexLock lock(mutex_);
    const auto found = owners_.find(card);
    return found == owners_.end() ? nullptr : found->second;
  }

  // A card may have been missing since the agent started. The last driver then says so.
  Driver& owner(const PciAddress& card) {
    if (known_owner(card) == nullptr) discover();
    Driver* driver = known_owner(card);
    return driver != nullptr ? *driver : *drivers_.back();
  }

  std::vector<std::unique_ptr<Driver>> drivers_;
  Mutex mutex_;
  std::map<PciAddress, Driver*> owners_ DAVIT_GUARDED_BY(mutex_);
};

}  // namespace

std::unique_ptr<Driver> route_drivers(const DriverSettings& settings, std::unique_ptr<Driver> xrt,
                                      const DriverPlaces& places) {
  std::vector<std::unique_ptr<Driver>> drivers;
  drivers.reserve(settings.commands.size() + settings.jtag.size() + 3);
  for (const CommandSettings& site : settings.commands) drivers.push_back(command_driver(site));
  for (const JtagSettings& jtag : settings.jtag) drivers.push_back(jtag_driver(jtag));
  if (settings.aocl) drivers.push_back(aocl_driver(*settings.aocl, places));
  if (settings.dfl) drivers.push_back(dfl_driver(*settings.dfl, places));
  if (drivers.empty()) return xrt;
  drivers.push_back(std::move(xrt));
  return std::make_unique<Router>(std::move(drivers));
}

}  // namespace davit::fpga
