#pragma once

#include <gmock/gmock.h>

#include "common/json.h"
#include "common/os/subprocess.h"
#include "fpga/state/jtag_access.h"
#include "sim/fpga/xvc_server.h"
#include "tests/support/intel_images.h"
#include "tests/support/scratch.h"

namespace davit::test {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

inline Instant soon() { return now() + 5min; }
// The standard output of a command that must succeed.
std::string shell(const std::string& command);
Finished run_davit(Strings arguments);

// One of the bitstreams in Debian's openfpgaloader package.
Path debian_bitstream(const Scratch& scratch, const std::string& part);

// Real devices, from the outside data.
sim::Silicon artix_silicon(std::uint32_t idcode);
sim::Silicon ultrascale_plus_silicon(const std::string& geometry);

// A profile for `silicon`. Without `geometry`, the simulator describes the device.
Path write_profile(const Scratch& scratch, const sim::Silicon& silicon,
                   const std::string& settings = "", const Path& geometry = {});

// A simulated FPGA on its cable, with memory beside it.
class Board : public fpga::JtagAccess {
 public:
  static std::unique_ptr<Board> make(const sim::Silicon& silicon, Duration watchdog = 10min);
  Board(std::unique_ptr<sim::Fabric> device, std::unique_ptr<sim::XvcServer> server);

  Result<> read_memory(std::uint64_t address, std::span<char> bytes) override;
  Result<> write_memory(std::uint64_t address, std::string_view bytes) override;

  // These take the fabric's lock.
  bool run(std::uint32_t cycles);
  sim::Counter counter() const;
  bool stopped() const;

  std::unique_ptr<sim::Fabric> fabric;
  std::unique_ptr<sim::XvcServer> cable;
  std::vector<std::uint32_t> memory = std::vector<std::uint32_t>(4096);
  std::function<Result<>()> before_memory = [] { return Result<>(); };
};

}  // namespace davit::test
