#include "agent/link/wire.h"

#include "rpc/wire.h"

namespace davit::agent {

v1::Card card_to_wire(const fpga::Card& card) {
  v1::Card wire;
  wire.set_index(card.index);
  wire.set_bdf(card.address.text());
  wire.set_shell(card.shell.name);
  for (const auto& uuid : card.shell.interface_uuids) wire.add_interface_uuids(printable(uuid));
  wire.mutable_second_stages()->Assign(card.second_stages.begin(), card.second_stages.end());
  wire.set_state(std::string(state_name(card.state())));
  wire.set_reason(printable(card.reason()));
  if (card.image && !card.image->firmware.name.empty()) {
    *wire.mutable_firmware() = rpc::to_wire(card.image->firmware);
  }
  wire.set_uuid(printable(card.uuid));
  if (card.lease) {
    wire.set_job(number(card.lease->job));
    wire.set_user(card.lease->user);
  }
  wire.set_loads(card.loads);
  wire.set_scrubs(card.scrubs);
  wire.set_slot_loads(card.slot_loads);
  wire.set_keeps_version(card.ordered || !card.next_wipe.obstacle.empty());
  for (const auto& [name, slot] : card.slots) (*wire.mutable_slots())[name] = slot.module;
  if (card.sensors.celsius) wire.set_celsius(*card.sensors.celsius);
  if (card.sensors.watts) wire.set_watts(*card.sensors.watts);
  return wire;
}

CatalogListing catalog_from_wire(const v1::Directive& directive) {
  CatalogListing listing{.zone = {directive.zone(), directive.own_images()}};
  for (const v1::Shell& shell : directive.shells()) {
    listing.zone.shells.push_back(
        {shell.name(), {shell.interface_uuids().begin(), shell.interface_uuids().end()}});
  }
  for (const v1::Firmware& firmware : directive.catalog()) {
    for (const v1::Image& image : firmware.images()) {
      listing.images.push_back(
          {rpc::from_wire(firmware.id()),
           image.digest(),
           {image.platform(), image.interface_uuid()},
           firmware.current(),
           rpc::from_wire(firmware.contents()),
           rpc::from_wire(firmware.limits()),
           v1::Trial_IsValid(image.trial()) ? static_cast<Trial>(image.trial()) : Trial::untried,
           firmware.retired(),
           firmware.held_back(),
           {firmware.lost().begin(), firmware.lost().end()},
           firmware.stateless()});
    }
  }
  return listing;
}

void apply_directive(const v1::Directive& directive, fpga::Card& card) {
  const auto drained = directive.drained_cards().find(card.address.text());
  card.drain.reset();
  if (drained != directive.drained_cards().end()) card.drain = drained->second;
  card.on_trial = contains(directive.trial_cards(), card.address.text());
  card.order.reset();
  using Kind = fpga::Order::Kind;
  const std::map<int, Kind> kinds{{v1::Order::KIND_REPROGRAM, Kind::reprogram},
                                  {v1::Order::KIND_RESET, Kind::reset},
                                  {v1::Order::KIND_FLASH, Kind::flash}};
  for (const v1::Order& order : directive.orders()) {
    if (order.bdf() != card.address.text() || !kinds.contains(order.kind())) continue;
    card.order = {order.id(), kinds.at(order.kind()), rpc::from_wire(order.firmware()),
                  order.digest(), order.shell()};
  }
}

}  // namespace davit::agent
