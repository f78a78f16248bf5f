// davit-xrt SCRATCH load|load-and-wipe BDF IMAGE
// davit-xrt SCRATCH reset BDF
// davit-xrt release

#include <sys/prctl.h>
#include <sysexits.h>

#include <csignal>

#include "fpga/drivers/xrt/device.h"
#include "fpga/formats/xclbin.h"

namespace davit::fpga {
namespace {

Result<> run_action(const Strings& words) try {
  if (words == Strings{"release"}) {
    fmt::print("{}\n", linked_xrt_release().text());
    return {};
  }
  const bool resets = words.size() == 3 && words[1] == "reset";
  const bool loads = words.size() == 4 && (words[1] == "load" || words[1] == "load-and-wipe");
  if (!resets && !loads) return fail("davit-xrt is run by davit-agent, not by hand");
  XrtDevice card = TRY(XrtDevice::open(words[2], words[0]));
  if (resets) return card.reset();
  const Xclbin checked = TRY(read_xclbin(words[3]));
  TRY(card.load(words[3]));
  return words[1] == "load" ? Result<>() : card.wipe(checked.topology);
} catch (const std::exception& error) {
  return fail("XRT: {}", error.what());
}

}  // namespace
}  // namespace davit::fpga

int main(int argc, char** argv) {
  // A successor of a killed agent must not find this process still programming.
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  const auto result = davit::fpga::run_action({argv + 1, argv + argc});
  if (result) return 0;
  fmt::print(stderr, "{}\n", davit::printable(result.error().message));
  return result.error().kind == davit::ErrorKind::conflict ? EX_TEMPFAIL : 1;
}
