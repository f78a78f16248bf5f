#include "ckpt/program/job_cards.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <map>

#include "ckpt/program/file_parts.h"
#include "ckpt/program/namespaces.h"
#include "common/ipc/agent_calls.h"
#include "common/model/card_environment.h"

namespace davit::ckpt::program {
namespace {

constexpr const char* kPciDevices = "/sys/bus/pci/devices";
constexpr const char* kPciDriver = "/sys/bus/pci/drivers/xocl";
constexpr std::uint64_t kUuidInXclbin = 416;
constexpr Duration kCapturePatience = 1h;

using Links = std::map<Path, Path>;

Path sysfs_folder(const std::string& address) { return Path(kPciDevices) / address; }

std::string uuid_of(const Path& image) {
  const auto read = [](const Fd& file) { return read_part(file, kUuidInXclbin, 16); };
  return to_hex(open_file(image, O_RDONLY).and_then(read).value_or(""));
}

Result<> check_holds_its_firmware(const Card& card) {
  std::string loaded = read_file(sysfs_folder(card.address) / "xclbinuuid").value_or("");
  std::erase(loaded, '-');
  if (loaded.empty() || card.uuid.empty()) {
    return fail(ErrorKind::invalid, "only cards under XRT can move, and {} is none", card.address);
  }
  if (loaded.find(card.uuid) != std::string::npos) return {};
  return fail(ErrorKind::invalid, "card {} holds other firmware than its job's {}", card.address,
              card.firmware);
}

Result<> check_driver_release() {
  const Strings numbers = split(read_file("/sys/module/xocl/version").value_or(""), ".,");
  const auto number = [&](std::size_t place) {
    return parse_integer<int>(numbers[place]).value_or(0);
  };
  if (numbers.size() < 2 || std::pair(number(0), number(1)) >= std::pair(2, 16)) return {};
  return fail(ErrorKind::invalid, "cards move only under the driver of XRT 2.16 or later");
}

Result<> cover_with_links(const Path& folder, const Links& links) {
  TRY(cover(folder));
  for (const auto& [name, target] : links) {
    if (::symlink(target.c_str(), (folder / name).c_str()) != 0) {
      return fail_errno("cannot create {}", (folder / name).native());
    }
  }
  return {};
}

Result<> bind_device(const Fd& device, const Path& place) {
  TRY(open_file(place, O_WRONLY | O_CREAT, 0600));
  const std::string source = fmt::format("/proc/self/fd/{}", device.get());
  if (::mount(source.c_str(), place.c_str(), nullptr, MS_BIND, nullptr) == 0) return {};
  return fail_errno("cannot mount {}", place.native());
}

}  // namespace

JobCards::JobCards(RunDir run_dir, JobId job) : run_dir_(std::move(run_dir)), job_(job) {
  const JobFile given = run_dir_.read_job(job).value_or(JobFile());
  const char* addresses = std::getenv("DAVIT_FPGA_BDF");
  for (const std::string& address : split(addresses != nullptr ? addresses : "", ",")) {
    const auto position = std::ranges::find(given.cards, address);
    const CardImage held = position == given.cards.end()
                               ? CardImage()
                               : image_on(given, position - given.cards.begin());
    const std::vector<Path> devices = expand_glob(sysfs_folder(address) / "drm/renderD*");
    cards_.push_back({{address, devices.empty() ? "" : devices[0].filename(),
                       held.firmware.name.empty() ? "" : held.firmware.text(), uuid_of(held.image)},
                      address,
                      held.image,
                      contains(given.stateless, address)});
  }
}

Result<std::size_t> JobCards::card_behind(const Fd& file) const {
  struct stat open{};
  struct stat listed{};
  for (std::size_t card = 0; card < cards_.size() && ::fstat(file.get(), &open) == 0; ++card) {
    if (::stat(device(card).c_str(), &listed) == 0 && S_ISCHR(open.st_mode) &&
        listed.st_rdev == open.st_rdev) {
      return card;
    }
  }
  return fail(ErrorKind::invalid,
              "it has a card open that is not its job's, or that has been reset");
}

Result<> JobCards::find_state_maps() {
  const auto is_settled = [](const Leased& card) { return card.stateless || card.with_state; };
  if (std::ranges::all_of(cards_, is_settled)) return {};
  const Strings mapped =
      TRY(call_agent(run_dir_, local::kCountStateCards, {job_, 0, own_step(job_)}, now() + 1min))
          .addresses;
  for (Leased& card : cards_) {
    const auto found = std::ranges::find(mapped, card.real_address);
    if (found != mapped.end()) card.with_state = static_cast<std::uint32_t>(found - mapped.begin());
  }
  return {};
}

Result<> JobCards::check_movable() {
  TRY(find_state_maps());
  for (const Leased& card : cards_) {
    if (!card.stateless && !card.with_state) {
      return fail(ErrorKind::invalid,
                  "{} may keep state on the chip; a card moves only with firmware that was added "
                  "as --stateless, or has a state map",
                  card.known.firmware.empty() ? "card " + card.known.address
                                              : "firmware " + card.known.firmware);
    }
    TRY(check_driver_release());
    TRY(check_holds_its_firmware(card.known));
  }
  return {};
}

Result<std::vector<Card>> JobCards::save(const Path& checkpoint) const {
  std::vector<Card> saved;
  for (const Leased& card : cards_) {
    TRY(check_holds_its_firmware(card.known));
    saved.push_back(card.known);
    if (card.stateless) continue;
    saved.back().snapshot = fmt::format("chip.{}", saved.size() - 1);
    const Fd file = TRY(open_file(checkpoint / saved.back().snapshot, O_WRONLY | O_CREAT, 0600));
    TRY(call_agent(run_dir_, local::kSnapshotCard, {job_, card.with_state.value(), own_step(job_)},
                   now() + kCapturePatience, file));
  }
  return saved;
}

// XRT remembers a card's address and device, and a script has the address in its variables. So
// rather than correct those, this makes the old names lead to the new cards.
Result<> JobCards::show_as(const std::vector<Card>& earlier) const {
  Links devices;
  std::error_code error;
  for (const Path& link : list_folder(kPciDevices)) {
    devices[link.filename()] = std::filesystem::canonical(link, error);
  }
  Links own;
  std::vector<Fd> files;
  for (std::size_t card = 0; card < cards_.size(); ++card) {
    own[earlier[card].address] = devices[cards_[card].real_address];
    files.push_back(TRY(open_file(device(card), O_PATH)));
  }
  for (const auto& [address, folder] : own) devices[address] = folder;
  TRY(cover_with_links(kPciDevices, devices));
  TRY(cover_with_links(kPciDriver, own));
  TRY(cover("/dev/dri"));
  for (std::size_t card = 0; card < cards_.size(); ++card) {
    const Path drm = own[earlier[card].address] / "drm";
    TRY(cover(drm));
    TRY(make_folder(drm / earlier[card].device));
    TRY(bind_device(files[card], Path("/dev/dri") / earlier[card].device));
  }
  return {};
}

Result<> JobCards::take_over(const std::vector<Card>& earlier, const Path& checkpoint) {
  TRY(find_state_maps());
  bool renamed = false;
  for (std::size_t card = 0; card < earlier.size(); ++card) {
    const Card& wanted = earlier[card];
    const auto rest = std::span(cards_).subspan(card);
    const auto found = std::ranges::find_if(rest, [&](const Leased& one) {
      return one.known.uuid == wanted.uuid && (wanted.snapshot.empty() || one.with_state);
    });
    if (found == rest.end()) {
      return fail("it needs {}, one of them with the image of {} that it had; ask for --fpga-fw={}",
                  counted(earlier.size(), "card"), wanted.firmware, wanted.firmware);
    }
    std::swap(*found, cards_[card]);
    const Card& here = cards_[card].known;
    TRY(check_holds_its_firmware(here));
    renamed = renamed || here.address != wanted.address || here.device != wanted.device;
  }
  cards_.resize(earlier.size());
  if (renamed) TRY(show_as(earlier));
  for (std::size_t card = 0; card < earlier.size(); ++card) {
    cards_[card].known = earlier[card];
    cards_[card].known.snapshot.clear();
    if (earlier[card].snapshot.empty()) continue;
    TRY(call_agent(
        run_dir_, local::kRestoreCard, {job_, cards_[card].with_state.value(), own_step(job_)},
        now() + kCapturePatience, TRY(open_file(checkpoint / earlier[card].snapshot, O_RDONLY))));
  }
  return {};
}

}  // namespace davit::ckpt::program
