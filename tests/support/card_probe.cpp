// What a curious or careless user can do to a card, through the real XRT.
//
//   card-probe open BDF         succeeds if the card opens
//   card-probe write BDF TEXT   leaves TEXT at the start and at the end of the card's memory
//   card-probe read BDF         prints what is there
//   card-probe load BDF IMAGE   loads an image by force
//   card-probe sum BDF IMAGE    prints what the kernel "vadd" makes of 3 and 4

#include <experimental/xrt_ini.h>
#include <xrt.h>
#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_kernel.h>

#include <array>
#include <iostream>
#include <string>
#include <vector>

namespace {

constexpr std::size_t kNoteSize = 64;
constexpr std::array<std::uint64_t, 2> kNotePlaces{0, (64 << 20) - kNoteSize};

int sum_on_card(xrt::device& device, const std::string& image) {
  xrt::kernel vadd(device, device.load_xclbin(image), "vadd");
  std::vector<xrt::bo> buffers;
  for (const int value : {3, 4, 0}) {
    buffers.emplace_back(device, sizeof value, vadd.group_id(0)).write(&value);
    buffers.back().sync(XCL_BO_SYNC_BO_TO_DEVICE);
  }
  vadd(buffers[0], buffers[1], buffers[2], 1).wait();
  buffers[2].sync(XCL_BO_SYNC_BO_FROM_DEVICE);
  return *buffers[2].map<int*>();
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const std::string& action = words.at(0);
  if (action == "load") xrt::ini::set("Runtime.force_program_xclbin", "true");
  xrt::device device(words.at(1));
  if (action == "load") device.load_xclbin(words.at(2));
  if (action == "sum") std::cout << sum_on_card(device, words.at(2)) << '\n';
  for (const std::uint64_t address : kNotePlaces) {
    std::string note = action == "write" ? words.at(2) : "";
    note.resize(kNoteSize);
    if (action == "write" && xclUnmgdPwrite(device, 0, note.data(), kNoteSize, address) < 0)
      return 1;
    if (action != "read") continue;
    if (xclUnmgdPread(device, 0, note.data(), kNoteSize, address) < 0) return 1;
    std::cout << '[' << note.substr(0, note.find('\0')) << ']';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "card-probe: " << error.what() << '\n';
  return 1;
}
