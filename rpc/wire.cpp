#include "rpc/wire.h"

#include "common/text.h"

namespace davit::rpc {

v1::FirmwareId to_wire(const FirmwareId& id) {
  v1::FirmwareId wire;
  wire.set_name(id.name);
  wire.set_version(id.version);
  return wire;
}

FirmwareId from_wire(const v1::FirmwareId& id) {
  return {printable(id.name()), printable(id.version())};
}

v1::Contents to_wire(const Contents& contents) {
  v1::Contents wire;
  wire.mutable_slots()->insert(contents.slots.begin(), contents.slots.end());
  wire.mutable_files()->insert(contents.files.begin(), contents.files.end());
  for (const Module& module : contents.modules) {
    v1::Module& added = *wire.add_modules();
    added.set_name(module.name);
    added.set_size(module.size);
    added.mutable_digests()->Assign(module.digests.begin(), module.digests.end());
  }
  return wire;
}

Contents from_wire(const v1::Contents& wire) {
  Contents contents{.slots = {wire.slots().begin(), wire.slots().end()},
                    .files = {wire.files().begin(), wire.files().end()}};
  for (const v1::Module& module : wire.modules()) {
    contents.modules.push_back(
        {module.name(), module.size(), {module.digests().begin(), module.digests().end()}});
  }
  return contents;
}

v1::Limits to_wire(const Limits& limits) {
  v1::Limits wire;
  for (const std::string& account : limits.accounts) wire.add_accounts(printable(account));
  for (const std::string& group : limits.groups) wire.add_groups(printable(group));
  return wire;
}

Limits from_wire(const v1::Limits& wire) {
  return {{wire.accounts().begin(), wire.accounts().end()},
          {wire.groups().begin(), wire.groups().end()}};
}

v1::Event to_wire(const Event& event) {
  v1::Event wire;
  wire.set_id(event.id);
  wire.set_time(unix_ms(event.time));
  wire.set_level(std::string(log::level_name(event.level)));
  wire.set_kind(event.kind);
  wire.set_node(event.node);
  if (event.card) wire.set_card(*event.card);
  if (event.job) wire.set_job(number(*event.job));
  if (event.user) wire.set_user(*event.user);
  wire.set_actor(event.actor);
  wire.set_message(printable(event.message));
  return wire;
}

Event from_wire(const v1::Event& wire) {
  Event event{.id = wire.id(),
              .time = from_unix_ms(wire.time()),
              .level = log::parse_level(wire.level()).value_or(log::Level::info),
              .kind = printable(wire.kind()),
              .node = printable(wire.node()),
              .actor = printable(wire.actor()),
              .message = printable(wire.message())};
  if (wire.has_card()) event.card = static_cast<int>(wire.card());
  if (wire.has_job()) event.job = JobId{wire.job()};
  if (wire.has_user()) event.user = wire.user();
  return event;
}

}  // namespace davit::rpc
