// davit-xrt SCRATCH load|load-and-wipe|reset BDF [IMAGE]: the only code that calls XRT.

#include <experimental/xrt_ini.h>
#include <sys/prctl.h>
#include <unistd.h>
#include <xrt.h>
#include <xrt/xrt_device.h>

#include <csignal>
#include <cstdlib>
#include <memory>

#include "fpga/xclbin.h"
#include "fpga/xrt_root.h"

namespace davit::fpga {
namespace {

std::string explain_load_error(int number) {
  switch (number) {
    case EBUSY:
      return "another image is in use on the card";
    case EOPNOTSUPP:
      return "the image was built for another shell";
    case EINVAL:
      return "the driver finds the image invalid for this shell";
    case EKEYREJECTED:
      return "the image's signature was rejected";
    case E2BIG:
      return "the image needs more host memory than is reserved for the card";
    case ETIMEDOUT:
      return "the card's management function does not answer";
    case EDEADLK:
      return "a compute unit is hung";
    default:
      return std::generic_category().message(number);
  }
}

Result<> wipe_banks(const xrt::device& device, const std::vector<MemoryBank>& banks) {
  constexpr std::uint64_t kChunk = 16 << 20;
  constexpr std::size_t kDmaAlignment = 4096;
  std::vector<char> storage(kChunk + kDmaAlignment);
  void* zeros = storage.data();
  std::size_t room = storage.size();
  std::align(kDmaAlignment, kChunk, zeros, room);
  for (const MemoryBank& bank : banks) {
    for (std::uint64_t done = 0; done < bank.size; done += kChunk) {
      const std::uint64_t size = std::min(kChunk, bank.size - done);
      if (xclUnmgdPwrite(device, 0, zeros, size, bank.address + done) < 0) {
        return fail_errno("cannot wipe memory {}", bank.name);
      }
    }
  }
  return {};
}

Result<> load_card(const std::string& bdf, const Path& image, bool wipe) {
  const Xclbin checked = TRY(read_xclbin(image));
  // Otherwise XRT skips the load if the card's image claims the same UUID.
  xrt::ini::set("Runtime.force_program_xclbin", "true");
  xrt::device device(bdf);
  try {
    device.load_xclbin(image.native());
  } catch (const std::system_error& error) {
    return fail("{}", explain_load_error(std::abs(error.code().value())));
  }
  return wipe ? wipe_banks(device, checked.banks) : Result<>();
}

Result<> reset_card(const std::string& bdf) {
  const xrt::device device(bdf);
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"  // XRT offers no successor.
  const int status = xclResetDevice(device, XCL_USER_RESET);
#pragma GCC diagnostic pop
  if (status != 0) return fail("{}", std::generic_category().message(std::abs(status)));
  return {};
}

Result<> run_action(const Strings& words) try {
  if (words.size() >= 3) TRY(point_at_xrt(words[0]));
  if (words.size() == 3 && words[1] == "reset") return reset_card(words[2]);
  if (words.size() == 4 && (words[1] == "load" || words[1] == "load-and-wipe")) {
    return load_card(words[2], words[3], words[1] != "load");
  }
  return fail("davit-xrt is run by davit-agent, not by hand");
} catch (const std::exception& error) {
  return fail("XRT: {}", error.what());
}

}  // namespace
}  // namespace davit::fpga

int main(int argc, char** argv) {
  // A successor of a killed agent must not find this process still programming.
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  const auto result = davit::fpga::run_action({argv + 1, argv + argc});
  if (!result) fmt::print(stderr, "{}\n", davit::printable(result.error().message));
  return result ? 0 : 1;
}
