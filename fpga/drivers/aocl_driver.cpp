// Boards of Intel's FPGA SDK for OpenCL. `aocl diagnose` is the only way to look at them. It is
// slow, it opens every board, and it does not say what a board holds.

#include <unistd.h>

#include <map>

#include "common/mutex.h"
#include "fpga/drivers/aocl_output.h"
#include "fpga/drivers/vendors.h"
#include "fpga/formats/intel_images.h"
#include "fpga/holders.h"

namespace davit::fpga {
namespace {

class AoclDriver : public Driver {
 public:
  AoclDriver(AoclSettings settings, DriverPlaces places)
      : settings_(std::move(settings)), places_(std::move(places)) {}

  std::vector<PciAddress> discover() override {
    const MutexLock lock(mutex_);
    diagnose_if_due();
    std::vector<PciAddress> cards;
    cards.reserve(boards_.size());
    for (const auto& [card, board] : boards_) cards.push_back(card);
    return cards;
  }

  Result<Reading> read(const PciAddress& card) override {
    const MutexLock lock(mutex_);
    diagnose_if_due();
    const Board& board = *TRY(find(card));
    Reading reading{.shell = shell(),
                    .devices = devices_of(board),
                    .uuid = board.loaded,
                    .blind = true,
                    .trouble = board.trouble,
                    .sensors = board.device.sensors};
    if (reading.trouble.empty() && reading.devices.empty()) {
      reading.trouble = fmt::format("the card has no device file {}", board.device.physical_name);
    }
    return reading;
  }

  Result<> load(const PciAddress& card, const Path& image, Wipe wipe, Instant deadline) override {
    const ImageInfo info = TRY(read_image_for(shell(), ImageFormat::aocx, image));
    const std::string name = TRY(begin_programming(card));
    Result<> done = program(name, image, deadline);
    if (done) done = wipe_if_asked(settings_.tool, card, wipe, deadline);

    const MutexLock lock(mutex_);
    boards_.at(card).programming = false;
    TRY(done);
    Board& board = *TRY(check(card, deadline));
    if (board.device.status != "Passed") return fail("aocl finds the card uninitialized");
    board.loaded = info.uuid;
    return {};
  }

  // aocl has no reset, but the next load does as much.
  Result<> reset(const PciAddress& card, Instant deadline) override {
    const MutexLock lock(mutex_);
    TRY(find(card))->loaded.clear();
    TRY(check(card, deadline));
    return {};
  }

 private:
  struct Board {
    AoclDevice device;
    std::string trouble;
    std::string loaded;
    bool programming = false;
  };

  Shell shell() const { return {aocl_platform(settings_.board)}; }

  std::vector<DeviceFile> devices_of(const Board& board) const {
    return find_devices({places_.dev / board.device.physical_name});
  }
  bool busy(const Board& board) const {
    return board.programming || !find_holders(is_one_of(devices_of(board))).empty();
  }

  Result<Board*> find(const PciAddress& card) DAVIT_REQUIRES(mutex_) {
    const auto found = boards_.find(card);
    if (found != boards_.end() && path_exists(places_.sysfs / "bus/pci/devices" / card.text())) {
      return &found->second;
    }
    if (found != boards_.end()) found->second.loaded.clear();
    return fail(ErrorKind::not_found, "the card has vanished from the PCI bus");
  }

  Result<Board*> check(const PciAddress& card, Instant deadline) DAVIT_REQUIRES(mutex_) {
    TRY(diagnose(deadline));
    Board* board = TRY(find(card));
    if (!board->trouble.empty()) return fail("{}", board->trouble);
    return board;
  }

  // The names shift when a board drops out, so an old one could mean another job's board.
  Result<std::string> begin_programming(const PciAddress& card) {
    const MutexLock lock(mutex_);
    TRY(diagnose(now() + kReadPatience));
    Board& board = *TRY(find(card));
    if (board.device.name.empty()) return fail("{}", board.trouble);
    board.loaded.clear();
    board.programming = true;
    return board.device.name;
  }

  Result<> program(const std::string& name, const Path& image, Instant deadline) const {
    // Cached images are named by their digest, and board packages go by the extension.
    const Path link = places_.scratch / (name + ".aocx");
    TRY(make_folder(places_.scratch));
    remove_file(link);
    if (::symlink(absolute(image).c_str(), link.c_str()) != 0) {
      return fail_errno("cannot create {}", link.native());
    }
    const Finished finished = TRY(run_tool(settings_.tool, {"program", name, link}, deadline));
    if (finished.status == 0 && finished.out.find("Program succeed") != std::string::npos)
      return {};
    return tool_failure(settings_.tool.program, finished);
  }

  // A board takes one process at a time, so routine looks wait until all are idle.
  void diagnose_if_due() DAVIT_REQUIRES(mutex_) {
    if (now() < next_diagnosis_) return;
    next_diagnosis_ = now() + settings_.diagnose_interval;
    for (auto& [card, board] : boards_) board.device.sensors = {};
    if (std::ranges::any_of(boards_, [&](const auto& entry) { return busy(entry.second); })) return;
    const Result<> done = diagnose(now() + kReadPatience);
    if (outage_.observe(done)) return;
    for (auto& [card, board] : boards_) board.trouble = done.error().message;
  }

  // Its exit status can be 1 for healthy boards, and its last line a pass for unusable ones.
  Result<> diagnose(Instant deadline) DAVIT_REQUIRES(mutex_) {
    const Finished finished = TRY(run_tool(settings_.tool, {"diagnose"}, deadline));
    const std::vector<AoclDevice> devices = parse_aocl_diagnose(finished.out);
    if (devices.empty()) return tool_failure(settings_.tool.program, finished);
    for (const AoclDevice& device : devices) {
      if (device.address) boards_[*device.address].device.physical_name = device.physical_name;
    }
    for (auto& [card, board] : boards_) {
      // A board that could not be opened shows no address.
      const auto found = std::ranges::find_if(devices, [&](const AoclDevice& device) {
        return device.address ? device.address == card
                              : device.physical_name == board.device.physical_name;
      });
      const bool listed = found != devices.end();
      const bool usable = listed && !found->status.empty() && found->status != "Failed";
      if (!usable && busy(board)) continue;
      board.device = listed ? *found : AoclDevice{.physical_name = board.device.physical_name};
      board.trouble = usable   ? ""
                      : listed ? "the card fails aocl diagnose"
                               : "aocl diagnose no longer lists the card";
      if (board.device.status != "Passed") board.loaded.clear();
    }
    next_diagnosis_ = now() + settings_.diagnose_interval;
    return {};
  }

  AoclSettings settings_;
  DriverPlaces places_;
  Mutex mutex_;
  std::map<PciAddress, Board> boards_ DAVIT_GUARDED_BY(mutex_);
  Instant next_diagnosis_ DAVIT_GUARDED_BY(mutex_);
  log::Outage outage_{"aocl diagnose"};
};

}  // namespace

std::unique_ptr<Driver> aocl_driver(const AoclSettings& settings, const DriverPlaces& places) {
  return std::make_unique<AoclDriver>(settings, places);
}

}  // namespace davit::fpga
