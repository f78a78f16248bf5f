#include "fpga/state/on_chip.h"

#include "fpga/state/readback.h"

namespace davit::fpga {

Result<std::unique_ptr<ConfigPort>> open_checked_port(const StateJob& job) {
  const Profile& profile = job.plan.profile();
  auto port = TRY(job.card.open_port(job.deadline));
  if (port->slr_count() != std::ssize(profile.slrs)) {
    return fail("the FPGA has {} SLRs, and a {} has {}", port->slr_count(), profile.board,
                profile.slrs.size());
  }
  for (int slr = 0; slr < port->slr_count(); ++slr) {
    const std::uint32_t idcode = TRY(read_register(*port, slr, Register::idcode));
    if (same_device(idcode, profile.slrs[slr].idcode)) continue;
    return fail("SLR {} gives IDCODE {:#010x} instead of {:#010x}: {}", slr, idcode,
                profile.slrs[slr].idcode,
                profile.jtag_over_pcie ? "JTAG over PCIe may not reach the configuration logic"
                                       : "the cable leads to another part");
  }
  return port;
}

Result<StateBits> read_state_bits(const StatePlan& plan, ConfigPort& port, ClockGate& gate) {
  StateBits bits = plan.blank();
  TRY(read_frames(port, plan.profile(), plan.frames(), [&](std::size_t index, const Words& frame) {
    plan.extract(index, frame, bits);
    return gate.keep_stopped();
  }));
  const ClockGate::Status status = TRY(gate.status());
  // If the clock has started, resuming will say so.
  if (!status.stopped || (plan.hold(bits) && plan.probe(bits) == status.probe)) return bits;
  return fail(
      "the known register holds {:#06x} but reads back as {:#06x}: the card holds another image, "
      "or the profile's {} is wrong",
      status.probe, plan.probe(bits),
      !plan.hold(bits) && (plan.probe(bits) ^ status.probe) == 0xFFFF
          ? "invert_flip_flops"
          : "capture, read_pad_words or slr_by");
}

Result<std::unique_ptr<ConfigPort>> load_state_bits(const StateJob& job, StateBits bits,
                                                    Append append) {
  const StatePlan& plan = job.plan;
  plan.set_hold(bits);
  Result<> loaded =
      patch_bitstream(plan.bitstream(), plan.profile(), plan.patches(bits), job.scratch, append);
  if (loaded) loaded = job.card.load(job.scratch, job.deadline);
  remove_file(job.scratch);
  if (!loaded) return fail("cannot load the patched image: {}", loaded.error().message);

  auto port = TRY(open_checked_port(job));
  TRY(check_started(*port));
  const ClockGate::Status status = TRY(ClockGate(*port).status());
  if (status.probe != plan.probe(bits)) {
    return fail("the known register was loaded with {:#06x} but holds {:#06x}", plan.probe(bits),
                status.probe);
  }
  if (!status.stopped) return fail("the design was loaded with its clock stopped, but it runs");
  return port;
}

}  // namespace davit::fpga
