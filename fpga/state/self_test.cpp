#include <array>
#include <random>

#include "common/json.h"
#include "fpga/state/on_chip.h"

namespace davit::fpga {
namespace {

constexpr int kApprovalVersion = 1;

// An image can only vouch for what it has.
Result<> check_coverage(const StatePlan& plan) {
  const Profile& profile = plan.profile();
  const auto in_block_ram = [&](const FrameId& frame) {
    return is_block_ram_frame(profile.family, frame.address);
  };
  if (profile.block_ram && std::ranges::none_of(plan.frames(), in_block_ram)) {
    return fail(ErrorKind::invalid,
                "block_ram cannot be checked with this image, which keeps no state in block RAM");
  }
  const auto moved = [&](std::size_t slr) {
    return profile.slrs.at(slr).name != static_cast<int>(slr);
  };
  bool any_moved = false;
  for (std::size_t slr = 0; slr < profile.slrs.size(); ++slr) any_moved |= moved(slr);
  if (any_moved && !moved(plan.map().hold.frame.slr_name)) {
    return fail(ErrorKind::invalid,
                "slr_by cannot be checked with this image; place its clock gate in an SLR whose "
                "name differs from its place in the order of configuration");
  }
  return {};
}

// The probe is set through the gate, so it owes nothing to frames.
Result<> check_capture(const StateJob& job) {
  const auto port = TRY(open_checked_port(job));
  TRY(check_started(*port));
  ClockGate gate(*port);
  TRY(gate.stop(now() + (time_left(job.deadline) / 2)));
  // Each bit takes both values, and no two bits the same course.
  for (const auto pattern : std::array<std::uint16_t, 5>{0x5555, 0x3333, 0x0F0F, 0x00FF, 0xAAAA}) {
    TRY(gate.set_probe(pattern));
    TRY(read_state_bits(job.plan, *port, gate));
    if (TRY(gate.status()).probe != pattern) return fail("the known register cannot be set");
  }
  return gate.resume();
}

// The design stays stopped, so that it never runs from a state that it cannot have reached.
Result<> check_restore(const StateJob& job, Append append) {
  StateBits wanted = job.plan.blank();
  std::minstd_rand random(append == Append::always ? 1 : 2);
  for (char& byte : wanted) byte = static_cast<char>(random() >> 8);
  const std::uint64_t spare = (8 * wanted.size()) - job.plan.map().bit_count();
  wanted.back() = static_cast<char>(static_cast<unsigned char>(wanted.back()) & 0xFF >> spare);
  job.plan.set_hold(wanted);

  const auto port = TRY(load_state_bits(job, wanted, append));
  ClockGate gate(*port);
  if (TRY(read_state_bits(job.plan, *port, gate)) == wanted) return {};
  return fail("the state that was loaded does not read back");
}

Result<> check_profile(const StateJob& job) {
  TRY(about("capture", check_capture(job)));
  TRY(about("restore (see invert_flip_flops, block_ram and add_grestore)",
            check_restore(job, Append::if_shared)));
  return about("restore of appended frames (see flush_frames)", check_restore(job, Append::always));
}

}  // namespace

Result<> Approval::check(const Profile& profile) const {
  const auto record = read_versioned(file, kApprovalVersion);
  if (record && record->value("profile", Json()) == profile.digest &&
      record->value("cable", Json()) == cable) {
    return {};
  }
  return fail(ErrorKind::denied, "{}; an administrator must run: davit card selftest",
              record ? "the card's profile or cable has changed since its self-test"
                     : "the card has not passed a self-test");
}

Result<> Approval::grant(const Profile& profile) const {
  TRY(make_folder(file.parent_path()));
  return write_versioned(file, kApprovalVersion, {{"profile", profile.digest}, {"cable", cable}});
}

Result<> self_test(const StateJob& job) {
  TRY(check_coverage(job.plan));
  remove_file(job.approval.file);
  TRY(job.card.load(job.plan.image(), job.deadline));
  const Result<> checked = check_profile(job);
  const Result<> reloaded = job.card.load(job.plan.image(), job.deadline);
  TRY(checked);
  TRY(reloaded);
  return job.approval.grant(job.plan.profile());
}

}  // namespace davit::fpga
