#include "daemon/api/wire.h"

namespace davit::manager {

v1::Image to_wire(const Image& image) {
  v1::Image wire;
  wire.set_digest(image.digest);
  wire.set_size(image.size);
  wire.set_uuid(image.uuid);
  wire.set_platform(image.platform.name);
  wire.set_interface_uuid(image.platform.interface_uuid);
  wire.mutable_kernels()->Assign(image.kernels.begin(), image.kernels.end());
  wire.set_trial(image.proven            ? v1::TRIAL_PASSED
                 : image.failure.empty() ? v1::TRIAL_UNTRIED
                                         : v1::TRIAL_FAILED);
  return wire;
}

v1::Firmware to_wire(const Firmware& firmware) {
  v1::Firmware wire;
  *wire.mutable_id() = rpc::to_wire(firmware.id);
  for (const Image& image : firmware.images) *wire.add_images() = to_wire(image);
  wire.set_description(firmware.description);
  wire.set_added_by(firmware.added_by);
  wire.set_added_at(unix_ms(firmware.added_at));
  wire.set_current(firmware.current);
  *wire.mutable_contents() = rpc::to_wire(firmware.contents);
  *wire.mutable_limits() = rpc::to_wire(firmware.limits);
  wire.set_staged(firmware.staged);
  wire.set_stateless(firmware.stateless);
  wire.set_retired(firmware.retired);
  wire.set_held_back(firmware.held_back);
  wire.mutable_lost()->Assign(firmware.lost.begin(), firmware.lost.end());
  return wire;
}

v1::Card to_wire(const Card& card) {
  v1::Card wire;
  wire.set_index(card.index);
  wire.set_bdf(card.bdf);
  wire.set_shell(card.shell.name);
  wire.mutable_interface_uuids()->Assign(card.shell.interface_uuids.begin(),
                                         card.shell.interface_uuids.end());
  wire.mutable_second_stages()->Assign(card.second_stages.begin(), card.second_stages.end());
  if (!card.shell.name.empty()) wire.set_board(card.shell.board());
  wire.set_state(std::string(state_name(card.state)));
  wire.set_reason(card.reason);
  if (!card.firmware.name.empty()) *wire.mutable_firmware() = rpc::to_wire(card.firmware);
  wire.set_uuid(card.uuid);
  if (card.job) wire.set_job(*card.job);
  if (card.user) wire.set_user(*card.user);
  wire.set_loads(card.loads);
  wire.set_scrubs(card.scrubs);
  wire.set_slot_loads(card.slot_loads);
  wire.mutable_slots()->insert(card.slots.begin(), card.slots.end());
  if (card.sensors.celsius) wire.set_celsius(*card.sensors.celsius);
  if (card.sensors.watts) wire.set_watts(*card.sensors.watts);
  return wire;
}

Result<Card> from_wire(const v1::Card& wire) {
  const fpga::PciAddress address = TRY(fpga::PciAddress::parse(wire.bdf()));
  const auto state = fpga::parse_card_state(wire.state());
  if (!state) return fail(ErrorKind::invalid, R"(unknown card state "{}")", wire.state());
  Card card{.index = static_cast<int>(wire.index()),
            .bdf = address.text(),
            .shell = {printable(wire.shell())},
            .state = *state,
            .reason = printable(wire.reason()),
            .firmware = rpc::from_wire(wire.firmware()),
            .uuid = printable(wire.uuid()),
            .loads = wire.loads(),
            .scrubs = wire.scrubs(),
            .slot_loads = wire.slot_loads(),
            .keeps_version = wire.keeps_version()};
  for (const auto& [slot, module] : wire.slots()) card.slots[printable(slot)] = printable(module);
  for (const auto& uuid : wire.interface_uuids()) {
    card.shell.interface_uuids.push_back(printable(uuid));
  }
  for (const auto& stage : wire.second_stages()) card.second_stages.push_back(printable(stage));
  if (wire.has_job()) card.job = wire.job();
  if (wire.has_user()) card.user = wire.user();
  if (wire.has_celsius()) card.sensors.celsius = wire.celsius();
  if (wire.has_watts()) card.sensors.watts = wire.watts();
  return card;
}

}  // namespace davit::manager
