#include "fpga/drivers/xrt/driver.h"

#include <sysexits.h>

#include <thread>

#include "fpga/drivers/vendors.h"

namespace davit::fpga {

std::vector<PciAddress> XrtDriver::discover() {
  std::vector<PciAddress> cards;
  for (const Path& link : list_folder(places_.sysfs / "bus/pci/drivers/xocl")) {
    const auto address = PciAddress::parse(link.filename().native());
    if (address && path_exists(link / "user_pf")) cards.push_back(*address);
  }
  return cards;
}

Result<Path> XrtDriver::folder_of(const PciAddress& card) const {
  Path folder = places_.sysfs / "bus/pci/drivers/xocl" / card.text();
  if (path_exists(folder / "user_pf")) return folder;
  return fail(ErrorKind::not_found, "the card has vanished from the PCI bus");
}

Result<Reading> XrtDriver::read(const PciAddress& card) {
  const xocl::Function user(TRY(folder_of(card)));
  const xocl::Function management = xocl::management_of(card, places_.sysfs);
  Reading reading = xocl::read_functions(user, management, places_.dev);
  if (!reading.shell.interface_uuids.empty()) {
    const xocl::CardShells shells = shells_of(card, management);
    reading.second_stages = shells.second_stages();
    // A base calls itself ready, though it can neither take an image nor move data.
    const bool moves_data = user.has_subdevice("dma") || user.has_subdevice("m2m");
    if (reading.trouble.empty() && shells.runs_only_its_base()) {
      if (!reading.second_stages.empty()) {
        reading.trouble = "the card has no second stage yet";
        reading.recovery = Recovery::second_stage;
      } else if (!moves_data) {
        reading.trouble = "the card runs only its base; install the package of a second stage";
      }
    }
  }
  if (reading.trouble.empty()) {
    if (const Result<> fits = check_library(); !fits) reading.trouble = fits.error().message;
  }
  return reading;
}

Result<> XrtDriver::load(const PciAddress& card, const Path& image, Wipe wipe, Instant deadline) {
  return run_helper({wipe == Wipe::yes ? "load-and-wipe" : "load", card.text(), image}, deadline);
}

// After a trip the driver resets the card unasked, and may get in first.
Result<> XrtDriver::reset(const PciAddress& card, Instant deadline) {
  Result<> done = run_helper({"reset", card.text()}, deadline);
  if (!done && TRY(read(card)).recovery != Recovery::wait) return done;
  return await_online(card, deadline);
}

// The driver may reset the card and clear the status before anybody looks. The time stays.
Result<std::string> XrtDriver::last_trip(const PciAddress& card) {
  TRY(folder_of(card));
  const xocl::Function management = xocl::management_of(card, places_.sysfs);
  if (management.number("firewall/status") != 0) return "now";
  const std::uint64_t time = management.number("firewall/detected_time");
  return time != 0 ? std::to_string(time) : "";
}

// xclmgmt looks at the firewall only once in its health_interval. Until then a trip shows as a
// kernel that has outlived its program.
Duration XrtDriver::trip_delay(const PciAddress& card) {
  const xocl::Function user(folder_of(card).value_or(Path()));
  if (!xocl::a_kernel_runs(user) || xocl::image_is_locked(user)) return 0ms;
  const xocl::Function module(places_.sysfs / "module/xclmgmt/parameters");
  return 2 * std::chrono::seconds(module.number("health_interval"));
}

bool XrtDriver::numbers_downwards(const PciAddress& /*card*/) {
  const MutexLock lock(mutex_);
  const XrtRelease release =
      library_ && library_->major_number != 0 ? *library_ : driver_release(places_.sysfs);
  return release < XrtRelease{2, 15};
}

Result<> XrtDriver::load_second_stage(const PciAddress& card, Instant deadline) {
  TRY(shells_of(card).load_second_stage(deadline));
  return await_online(card, deadline);
}

Result<> XrtDriver::flash(const PciAddress& card, const std::string& shell, Instant deadline) {
  TRY(shells_of(card).change_to(shell, deadline));
  return await_online(card, deadline);
}

xocl::CardShells XrtDriver::shells_of(const PciAddress& card, xocl::Function management) const {
  return {std::move(management),
          {places_.xbmgmt, places_.shell_packages, places_.scratch / "stages" / card.text()}};
}

xocl::CardShells XrtDriver::shells_of(const PciAddress& card) const {
  return shells_of(card, xocl::management_of(card, places_.sysfs));
}

// A library that works is taken on trust until a helper fails.
Result<> XrtDriver::check_library() {
  const XrtRelease driver = driver_release(places_.sysfs);
  const auto verdict = [&]() DAVIT_REQUIRES(mutex_) {
    return library_.and_then([&](XrtRelease library) { return check_releases(library, driver); });
  };
  const MutexLock lock(mutex_);
  if (next_library_check_ == Instant() || (!verdict() && now() >= next_library_check_)) {
    library_ = library_release(places_.helper, now() + kReadPatience);
    next_library_check_ = now() + 10s;
  }
  return verdict();
}

Result<> XrtDriver::run_helper(const Strings& arguments, Instant deadline) {
  Command command{{places_.helper, places_.scratch}};
  std::ranges::copy(arguments, std::back_inserter(command.arguments));
  const Finished finished = TRY(run_command(command, deadline));
  if (finished.status == 0) return {};
  {
    const MutexLock lock(mutex_);
    next_library_check_ = {};
  }
  if (finished.status > 128) return fail("XRT crashed with signal {}", finished.status - 128);
  // XRT's own messages come first. The helper's verdict is the last line.
  const Strings lines = split(finished.err, "\n");
  return fail(finished.status == EX_TEMPFAIL ? ErrorKind::conflict : ErrorKind::failed, "{}",
              lines.empty() ? "XRT failed without a message" : printable(lines.back()));
}

Result<> XrtDriver::await_online(const PciAddress& card, Instant deadline) {
  for (;; std::this_thread::sleep_for(100ms)) {
    const Reading reading = TRY(read(card));
    if (reading.recovery != Recovery::wait) return {};
    if (now() >= deadline) return fail(ErrorKind::timeout, "{}", reading.trouble);
  }
}

}  // namespace davit::fpga
