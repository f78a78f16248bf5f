#include "fpga/jtag/config_port.h"

namespace davit::fpga {

Result<std::uint32_t> read_register(ConfigPort& port, int slr, Register source) {
  TRY(port.send(slr, PacketWriter().sync().read(source, 1).idle(2)));
  const Words answer = TRY(port.receive(slr, 1));
  TRY(port.send(slr, PacketWriter().command(Opcode::desync).idle(1)));
  return answer.at(0);
}

Result<> check_started(ConfigPort& port) {
  constexpr std::uint32_t kCrcError = 1 << 0;
  constexpr std::uint32_t kDone = 1 << 14;
  constexpr std::uint32_t kIdError = 1 << 15;
  for (int slr = 0; slr < port.slr_count(); ++slr) {
    const std::uint32_t status = TRY(read_register(port, slr, Register::stat));
    const char* cause = (status & kIdError) != 0    ? "the bitstream is for another part"
                        : (status & kCrcError) != 0 ? "the bitstream arrived with a bad CRC"
                        : (status & kDone) == 0     ? "DONE is low"
                                                    : nullptr;
    if (cause != nullptr) {
      return fail("the FPGA did not start: {} (status {:#010x} in SLR {})", cause, status, slr);
    }
  }
  return {};
}

}  // namespace davit::fpga
