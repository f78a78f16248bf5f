// What a curious or careless user can do to a card, through the real XRT. BDF may be a number too.
//
//   card-probe devices            prints the address of device 0, 1, ... for as long as they open
//   card-probe open BDF            succeeds if the card opens
//   card-probe write BDF TEXT     leaves TEXT at the start and at the end of the sandbox's memory
//   card-probe read BDF           prints what is there
//   card-probe fill BDF IMAGE     fills every bank that the image uses, and the pool of host memory
//   card-probe search BDF IMAGE   prints those of them that hold any of that, or "none"
//   card-probe load BDF IMAGE     loads an image by force
//   card-probe sum BDF IMAGE      prints what the kernel "vadd" makes of 3 and 4
//   card-probe hold BDF IMAGE     prints that too, and keeps the kernel open until it is killed
//   card-probe hang BDF IMAGE     starts a run that never ends, and exits
//   card-probe outlast BDF IMAGE  starts one too, and waits for it until the file "finish" appears
//   card-probe stray BDF IMAGE    starts one that reaches outside the memory, and exits
//   card-probe reset BDF          resets the card, and waits for it
//   card-probe count BDF IMAGE N  makes the kernel "counter" take N steps, and prints its sum

#include <unistd.h>
#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_kernel.h>
#include <xrt_ini.h>

#include <cstring>
#include <fstream>
#include <iostream>
#include <span>

#include "sim/card/designs.h"
#include "sim/card/layout.h"

int xclInternalResetDevice(xclDeviceHandle, xclResetKind);  // NOLINT(readability-identifier-naming)

namespace {

using Words = std::vector<std::string>;
constexpr std::string_view kSecret = "A-SECRET";

std::span<char> content(xrt::bo& buffer) { return {buffer.map<char*>(), buffer.size()}; }

void exchange_notes(xrt::device& device, const Words& words) {
  constexpr std::size_t kNoteSize = 64;
  xrt::bo memory(device, davit::sim::kCardMemorySize, 0);
  for (const std::size_t place : {std::size_t{0}, memory.size() - kNoteSize}) {
    char* note = &content(memory)[place];
    const bool writes = words[0] == "write";
    if (writes) std::strncpy(note, words.at(2).c_str(), kNoteSize - 1);
    memory.sync(writes ? XCL_BO_SYNC_BO_TO_DEVICE : XCL_BO_SYNC_BO_FROM_DEVICE, kNoteSize, place);
    if (!writes) std::cout << '[' << std::string(note, strnlen(note, kNoteSize)) << ']';
  }
}

void fill_or_search(xrt::device& device, const Words& words) {
  const xrt::xclbin image(words.at(2));
  device.load_xclbin(image);
  std::size_t pool = 0;
  std::ifstream("/sys/bus/pci/devices/" + words[1] + "/host_mem_size") >> pool;
  std::string found;
  for (const xrt::xclbin::mem& bank : image.get_mems()) {
    const bool is_pool = bank.get_tag().starts_with("HOST");
    const std::size_t size = is_pool ? pool : bank.get_size_kb() * 1024;
    if (!bank.get_used() || size == 0) continue;
    xrt::bo buffer(device, size, is_pool ? xrt::bo::flags::host_only : xrt::bo::flags::normal,
                   bank.get_index());
    const std::span<char> bytes = content(buffer);
    if (words[0] == "search") buffer.sync(XCL_BO_SYNC_BO_FROM_DEVICE);
    bool holds_it = false;
    // The first and the last bytes of each page stand for it, since the guest is slow.
    for (std::size_t page = 0; page < size; page += 4096) {
      for (char* place : {&bytes[page], &bytes[page + 4096 - kSecret.size()]}) {
        holds_it = holds_it || std::string_view(place, kSecret.size()) == kSecret;
        if (words[0] == "fill") kSecret.copy(place, kSecret.size());
      }
    }
    if (words[0] == "fill") buffer.sync(XCL_BO_SYNC_BO_TO_DEVICE);
    if (holds_it) found += (found.empty() ? "" : " ") + bank.get_tag();
  }
  if (words[0] == "search") std::cout << (found.empty() ? "none" : found) << '\n';
}

void run_vadd(xrt::device& device, const Words& words) {
  const std::string& action = words[0];
  xrt::kernel vadd(device, device.load_xclbin(words.at(2)), "vadd");
  std::vector<xrt::bo> buffers;
  for (const int value : {3, 4, 0}) {
    *buffers.emplace_back(device, 64, vadd.group_id(0)).map<int*>() = value;
    buffers.back().sync(XCL_BO_SYNC_BO_TO_DEVICE);
  }
  const std::uint32_t n = action == "hang" || action == "outlast" ? davit::sim::kNeverEnds
                          : action == "stray"                     ? 1 << 30
                                                                  : 1;
  xrt::run run = vadd(buffers[0], buffers[1], buffers[2], n);
  if (action == "outlast") {
    std::cout << "started\n" << std::flush;
    while (::access("finish", F_OK) != 0) run.wait(std::chrono::milliseconds(500));
    std::cout << (run.state() < ERT_CMD_STATE_COMPLETED ? "still running\n" : "ended\n")
              << std::flush;
  }
  if (n > 1) {
    run.wait(std::chrono::milliseconds(500));
    std::_Exit(0);
  }
  run.wait();
  buffers[2].sync(XCL_BO_SYNC_BO_FROM_DEVICE);
  std::cout << *buffers[2].map<int*>() << '\n' << std::flush;
  if (action == "hold") ::pause();
}

// Its window is never synced, so it carries on from what the card holds.
void run_counter(xrt::device& device, const Words& words) {
  xrt::kernel counter(device, device.load_xclbin(words.at(2)), "counter");
  const xrt::bo window(device, 4096, counter.group_id(0));
  xrt::bo report(device, 4096, counter.group_id(2));
  counter(window, window, report, std::stoi(words.at(3))).wait();
  report.sync(XCL_BO_SYNC_BO_FROM_DEVICE);
  std::cout << report.map<std::uint32_t*>()[1] << '\n';
}

void print_devices() {
  std::string addresses;
  try {
    for (unsigned index = 0;; ++index) {
      const std::string address = xrt::device(index).get_info<xrt::info::device::bdf>();
      addresses += (index > 0 ? "," : "") + address;
    }
  } catch (const std::exception&) {
    std::cout << (addresses.empty() ? "none" : addresses) + "\n";
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const Words words(argv + 1, argv + argc);
  const std::string& action = words.at(0);
  if (action == "devices") {
    print_devices();
    return 0;
  }
  if (action == "load") xrt::ini::set("Runtime.force_program_xclbin", "true");
  const std::string& card = words.at(1);
  xrt::device device =
      card.size() == 1 ? xrt::device(static_cast<unsigned>(std::stoi(card))) : xrt::device(card);
  if (action == "load") {
    device.load_xclbin(words.at(2));
  } else if (action == "write" || action == "read") {
    exchange_notes(device, words);
  } else if (action == "fill" || action == "search") {
    fill_or_search(device, words);
  } else if (action == "reset") {
    return xclInternalResetDevice(device, XCL_USER_RESET) == 0 ? 0 : 1;
  } else if (action == "count") {
    run_counter(device, words);
  } else if (action != "open") {
    run_vadd(device, words);
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "card-probe: " << error.what() << '\n';
  return 1;
}
