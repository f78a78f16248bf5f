#include "sim/alveo/card.h"

#include <poll.h>

#include "sim/alveo/board_controller.h"
#include "sim/alveo/flash.h"
#include "sim/alveo/mailbox.h"
#include "sim/alveo/pci_function.h"
#include "sim/alveo/shell_blocks.h"
#include "sim/alveo/xdma.h"
#include "sim/fpga/sandbox_device.h"
#include "sim/fpga/xvc_server.h"
#include "sim/mapped_file.h"

namespace davit::sim::alveo {
namespace {

constexpr std::uint64_t kBlockSize = 0x1000;
constexpr Duration kFaultPoll = 100ms;

// How a shell without a device tree tells what it is.
std::string feature_rom(const Board& board, const BoardShell& shell) {
  constexpr std::uint64_t kUnifiedWithController = 1 | 4;
  std::string rom(0xd0, '\0');
  const auto put = [&](std::size_t at, const std::string& bytes) {
    rom.replace(at, bytes.size(), bytes);
  };
  put(0x00, "xlnx\x0a\x01");
  put(0x10, bytes_of(shell.timestamp));
  put(0x18, "xc" + board.name);
  put(0x58, shell.name);
  put(0x98, {static_cast<char>(board.bank_count), 1});  // And their size, in whole GB.
  put(0xa8, bytes_of(kUnifiedWithController));
  return rom;
}

// What the drivers must find of a device-tree shell before they have its tree.
enum class Listed : std::uint32_t { logic_uuid = 0x50, flash, stage_count, mailbox };

std::string directory(std::initializer_list<std::pair<Listed, std::uint32_t>> blocks) {
  using Row = std::array<std::uint32_t, 4>;
  const auto size = static_cast<std::uint32_t>(sizeof(Row) * (blocks.size() + 1));
  std::string table = bytes_of(Row{1, size, sizeof(Row), 0});
  for (const auto& [kind, at] : blocks) {
    table += bytes_of(Row{static_cast<std::uint32_t>(kind) | at << 16, at >> 16, 0, 0});
  }
  return table;
}

// With the lowest word first.
std::string uuid_rom(const std::string& hex) {
  std::string rom;
  for (std::size_t at = 0; at < hex.size(); at += 8) {
    rom.insert(0, bytes_of(parse_integer<std::uint32_t>(hex.substr(at, 8), 16).value_or(0)));
  }
  return rom;
}

class Card {
 public:
  Card(const Board& board, Path folder, Fd log, std::span<char> memory, std::span<char> flash)
      : board_(board),
        folder_(std::move(folder)),
        log_(std::move(log)),
        flash_(flash),
        region_(board, memory, fabric_, log_),
        management_({board.device, 128 << 10, board.has_tree() ? offset::kDirectory : 0},
                    [this] { reset(); }),
        user_({static_cast<std::uint16_t>(board.device + 1), 64 << 10,
               board.has_tree() ? offset::kDirectory : 0},
              [] {}) {}

  Result<> run() {
    boot();
    TRY(management_link_.listen(folder_ / "pf0"));
    TRY(user_link_.listen(folder_ / "pf1"));
    const auto cable = TRY(XvcServer::start(fabric_));
    TRY(replace_file(folder_ / "cable", cable->address()));
    for (Instant next_look;;) {
      std::array<pollfd, 2> links{{{management_link_.fd(), POLLIN}, {user_link_.fd(), POLLIN}}};
      ::poll(links.data(), links.size(), kFaultPoll.count());
      if (links[0].revents != 0 && !management_link_.serve(management_)) return {};
      if (links[1].revents != 0 && !user_link_.serve(user_)) return {};
      if (now() < next_look) continue;
      next_look = now() + kFaultPoll;
      apply_fault();
      if (flash_.take_written()) log_.add("flash");
    }
  }

 private:
  // An empty flash stands for the shell that the card was sold with.
  void boot() {
    const std::string stored = flash_.read(kShellInFlash, 2 * kBlockSize);
    const auto found =
        std::ranges::find(board_.shells, labelled(stored, kShellLabel), &BoardShell::in_flash);
    shell_ = found != board_.shells.end() ? *found : board_.shells[0];
    log_.add("boot {}", shell_.in_flash());
    place_blocks();
  }

  // QEMU also resets a card that it has just been given.
  void reset() {
    if (std::exchange(was_addressed_, true)) log_.add("reset");
    place_blocks();
  }

  void place_blocks() {
    region_.clear();
    place_management_blocks();
    place_user_blocks();
    place_mailboxes();
    if (board_.has_tree()) {
      place_directories();
    } else {
      for (PciFunction* function : {&management_, &user_}) {
        function->place<Rom>(kRegisterBar, offset::kFeatureRom, kBlockSize,
                             feature_rom(board_, shell_));
      }
    }
    apply_fault();
  }

  template <class Block, class... Arguments>
  Block& manage(std::uint32_t at, Arguments&&... arguments) {
    return management_.place<Block>(kRegisterBar, at, kBlockSize,
                                    std::forward<Arguments>(arguments)...);
  }

  void place_management_blocks() {
    auto& icap = manage<Icap>(offset::kIcap, std::bind_front(&Card::configure, this));
    manage<Gate>(offset::kUserGate, icap);
    manage<Gate>(offset::kShellGate, icap);
    manage<Rom>(offset::kCalibration, bytes_of(1));
    manage<FlashController>(offset::kFlash, flash_);
    for (const std::uint32_t at : offset::kClocks) manage<ClockWizard>(at);
    for (const std::uint32_t at : offset::kFirewalls) data_firewall_ = &manage<Firewall>(at);
    // xocl takes two cards with one serial number for a single board, and resets both.
    controller_ =
        &management_.place<BoardController>(kRegisterBar, offset::kController, 2 * kBlockSize,
                                            folder_.filename(), folder_ / "satellite", log_);
    manage<ControllerMutex>(offset::kControllerMutex);
    manage<ControllerReset>(offset::kControllerReset, *controller_);
    management_.place<Registers>(kRegisterBar, offset::kControllerMemory, 0x20000);
    // Its first instruction makes the scheduler idle.
    manage<Registers>(offset::kSchedulerMemory).at(0) = 0xb8000000;
  }

  void place_user_blocks() {
    kernel_ = &user_.place<ComputeUnit>(kRegisterBar, kKernelAddress, 0x10000,
                                        std::bind_front(&Card::run_kernel, this));
    translator_ =
        &user_.place<AddressTranslator>(kRegisterBar, offset::kTranslator, kBlockSize, user_link_);
    user_.place<ComputeUnit>(kRegisterBar, offset::kCopier, kBlockSize,
                             std::bind_front(&Card::copy, this));
  }

  // The user function's interrupts go through its DMA engine.
  void place_mailboxes() {
    constexpr unsigned kManagementLine = 11;
    constexpr unsigned kUserLine = 4;
    management_.place<Xdma>(kDmaBar, 0, 0x8000, management_link_, region_);
    Xdma& dma = user_.place<Xdma>(kDmaBar, 0, 0x8000, user_link_, region_);
    Mailbox::connect(manage<Mailbox>(offset::kManagementMailbox,
                                     [this] { management_link_.interrupt(kManagementLine); }),
                     user_.place<Mailbox>(kRegisterBar, offset::kUserMailbox, kBlockSize,
                                          [&dma] { dma.interrupt_for(kUserLine); }));
  }

  void place_directories() {
    manage<Rom>(offset::kDirectory, directory({{Listed::logic_uuid, offset::kLogicUuid},
                                               {Listed::flash, offset::kFlash},
                                               {Listed::stage_count, offset::kStageCount},
                                               {Listed::mailbox, offset::kManagementMailbox}}));
    manage<Rom>(offset::kLogicUuid, uuid_rom(logic_uuid(shell_.in_flash())));
    user_.place<Rom>(kRegisterBar, offset::kDirectory, kBlockSize,
                     directory({{Listed::stage_count, offset::kStageCount},
                                {Listed::mailbox, offset::kUserMailbox}}));
    for (PciFunction* function : {&management_, &user_}) {
      function->place<Rom>(kRegisterBar, offset::kStageCount, kBlockSize,
                           bytes_of(board_.has_two_stages() ? 2 : 1));
    }
  }

  bool configure(std::string_view bitstream) {
    kernel_->stop();
    const std::string_view stage = labelled(bitstream, kShellLabel);
    if (fault_ == "load-fails" || !stage.empty()) region_.clear();
    const bool taken = fault_ != "load-fails" && (!stage.empty() || region_.configure(bitstream));
    if (!taken) log_.add("failed-load");
    if (taken && !stage.empty()) log_.add("stage {}", stage);
    return taken;
  }

  // A kernel that reaches for memory which is not there never gets its answer.
  bool run_kernel(Registers& arguments) {
    const UserRegion::Run run =
        region_.run({arguments.pair_at(kRegisterA), arguments.pair_at(kRegisterB),
                     arguments.pair_at(kRegisterOut), arguments.at(kRegisterN)});
    if (run == UserRegion::Run::strays) {
      arguments.at(kRegisterN) = kNeverEnds;
      trip();
    }
    return run == UserRegion::Run::done;
  }

  // What a shell without DMA moves data with. It counts in lines.
  bool copy(Registers& arguments) {
    constexpr std::uint64_t kLine = 64;
    const auto line_at = [&](std::uint64_t address) {
      const std::span<char> on_card = region_.memory(address, kLine);
      return on_card.empty() ? translator_->memory(address, kLine) : on_card;
    };
    for (std::uint64_t done = 0; done < kLine * arguments.at(0x28); done += kLine) {
      const std::span<char> from = line_at(arguments.pair_at(0x10) + done);
      const std::span<char> to = line_at(arguments.pair_at(0x1c) + done);
      if (!to.empty()) std::ranges::copy(from, to.begin());
    }
    return true;
  }

  void trip() {
    data_firewall_->trip();
    log_.add("trip");
  }

  void apply_fault() {
    fault_ = trim(read_file(folder_ / "fault").value_or(""));
    controller_->set_celsius(fault_ == "overheats" ? 104 : 47);
    flash_.set_worn_out(fault_ == "flash-fails");
    if (fault_ != "trips") return;
    remove_file(folder_ / "fault");
    trip();
  }

  const Board& board_;
  const Path folder_;
  const CardLog log_;
  FlashChip flash_;
  Fabric fabric_{sandbox_silicon(), 60s};
  UserRegion region_;
  BoardShell shell_;
  std::string fault_;
  bool was_addressed_ = false;

  VfioUserServer management_link_;
  VfioUserServer user_link_;
  PciFunction management_;
  PciFunction user_;
  // Blocks of those two, which a reset replaces.
  BoardController* controller_ = nullptr;
  Firewall* data_firewall_ = nullptr;
  ComputeUnit* kernel_ = nullptr;
  AddressTranslator* translator_ = nullptr;
};

}  // namespace

Result<> run_card(const Board& board, const Path& folder) {
  TRY(make_folder(folder));
  Fd log = TRY(open_file(folder / "log", O_WRONLY | O_CREAT | O_APPEND, 0644));
  const auto memory = TRY(map_file(folder / "memory", board.bank_count * board.bank_size));
  const auto flash = TRY(map_file(folder / "flash", kFlashSize));
  return Card(board, folder, std::move(log), memory, flash).run();
}

}  // namespace davit::sim::alveo
