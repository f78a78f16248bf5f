#include "fpga/state/clock_gate.h"

#include <thread>

namespace davit::fpga {
namespace {

constexpr std::uint32_t kOrderKey = 0xD5;
constexpr std::uint32_t kGateSignature = 0xDA;
constexpr std::uint32_t kStop = 1 << 16;
constexpr std::uint32_t kRenew = 2 << 16;
constexpr std::uint32_t kRun = 3 << 16;
constexpr std::uint32_t kSetProbe = 1 << 18;

Result<> check_still_stopped(const ClockGate::Status& status) {
  if (status.stopped) return {};
  return fail(ErrorKind::timeout,
              "the design's clock started again too early; something was slower than its gate's "
              "WATCHDOG_BITS allow");
}

}  // namespace

Result<ClockGate::Status> ClockGate::order(std::uint32_t bits) {
  const std::uint32_t answer = TRY(port_.exchange_with_gate(kOrderKey << 24 | bits));
  if (answer >> 24 != kGateSignature) return fail("no davit_clock_gate answers on JTAG's USER4");
  return Status{(answer >> 16 & 1) != 0, static_cast<std::uint16_t>(answer)};
}

Result<ClockGate::Status> ClockGate::status() { return order(0); }

Result<> ClockGate::set_probe(std::uint16_t value) {
  TRY(order(kSetProbe | value));
  return {};
}

Result<ClockGate::Status> ClockGate::stop(Instant deadline) {
  // An answer tells of the time before its order.
  TRY(order(kStop));
  for (;;) {
    const Status now_is = TRY(order(kStop));
    if (now_is.stopped) return now_is;
    if (now() >= deadline) {
      return fail(ErrorKind::timeout, "the design never became idle, so its clock was not stopped");
    }
    std::this_thread::sleep_for(2ms);
  }
}

Result<> ClockGate::keep_stopped() {
  if (now() < renewed_ + 100ms) return {};
  renewed_ = now();
  return check_still_stopped(TRY(order(kRenew)));
}

Result<> ClockGate::resume() { return check_still_stopped(TRY(order(kRun))); }

}  // namespace davit::fpga
