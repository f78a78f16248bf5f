#include "agent/state/node_state.h"

#include "common/model/firmware_json.h"
#include "common/model/launch_json.h"
#include "common/model/usage_json.h"

template <>
struct nlohmann::adl_serializer<davit::WallTime> {
  static void to_json(json& out, davit::WallTime time) { out = davit::unix_ms(time); }
  static void from_json(const json& in, davit::WallTime& time) { time = davit::from_unix_ms(in); }
};

template <>
struct nlohmann::adl_serializer<davit::Duration> {
  static void to_json(json& out, davit::Duration duration) { out = duration.count(); }
  static void from_json(const json& in, davit::Duration& duration) {
    duration = davit::Duration(in.get<std::int64_t>());
  }
};

namespace davit::log {
NLOHMANN_JSON_SERIALIZE_ENUM(Level, {{Level::info, "info"},
                                     {Level::warning, "warning"},
                                     {Level::error, "error"}})
}

namespace davit {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Event, id, time, level, kind, card, job, user,
                                                message)
}

namespace davit::fpga {
inline void to_json(Json& out, const PciAddress& address) { out = address.text(); }
inline void from_json(const Json& in, PciAddress& address) {
  address = PciAddress::parse(in.get<std::string>()).value_or(PciAddress());
}
NLOHMANN_JSON_SERIALIZE_ENUM(TakeoverState, {{TakeoverState::held, "held"},
                                             {TakeoverState::observed, "observed"},
                                             {TakeoverState::awaited, "awaited"}})
NLOHMANN_JSON_SERIALIZE_ENUM(MemoryBank::Kind, {{MemoryBank::Kind::on_chip, "on_chip"},
                                                {MemoryBank::Kind::card, "card"},
                                                {MemoryBank::Kind::host, "host"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MemoryBank, name, address, size, kind)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Platform, name, interface_uuid)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Shell, name, interface_uuids)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Image, firmware, digest, uuid, platform, path,
                                                is_private)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Slot, module, digest, uuid)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Lease, job, run, user, image, account, contents,
                                                modules)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(OrderResult, id, error)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Card, index, address, shell, devices, present, uuid,
                                                image, scrubbed, last_user, last_used, loads,
                                                scrubs, lease, fault, drain, last_order, slots,
                                                slot_loads, ordered, fault_times, flapping, custody,
                                                management, management_function, wiped, last_trip,
                                                troubles_told)
}  // namespace davit::fpga

namespace davit::agent {

NLOHMANN_JSON_SERIALIZE_ENUM(Trial, {{Trial::unknown, "unknown"},
                                     {Trial::untried, "untried"},
                                     {Trial::failed, "failed"},
                                     {Trial::passed, "passed"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(CatalogEntry, firmware, digest, platform, current,
                                                contents, limits, trial, retired, held_back, lost,
                                                stateless)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Zone, name, own_images, shells)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(CatalogListing, images, zone)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(UsageMeter::Running, card, user, firmware,
                                                counted_until, counted_until_uptime, account)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(UsageMeter, running, open, sealed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(NodeState, boot_id, cards, proven, prolog_limit,
                                                outbox, event_epoch, last_event, usage,
                                                enforces_accounts)

namespace {

constexpr int kStateVersion = 1;
constexpr std::size_t kMostQueuedEvents = 500;
constexpr std::size_t kMostProven = 32;

// A crash of the machine can leave a file empty, and nothing in these files outlives a boot that
// the manager or the cards cannot tell again.
template <class Content>
Result<Content> read_or_set_aside(const Path& file) {
  auto content = read_versioned_as<Content>(file, kStateVersion);
  if (content) return content;
  if (content.error().kind == ErrorKind::not_found) return Content{};
  if (content.error().kind != ErrorKind::invalid) return content;
  const std::string aside = file.native() + ".damaged";
  if (::rename(file.c_str(), aside.c_str()) != 0) return fail_errno("cannot create {}", aside);
  log::warning("{}; moved it to {}", content.error().message, aside);
  return Content{};
}

}  // namespace

fpga::Card* NodeState::find(int index) {
  const auto found = std::ranges::find(cards, index, &fpga::Card::index);
  return found == cards.end() ? nullptr : &*found;
}

void NodeState::note(Event event) {
  log::write(event.level, (event.card ? fmt::format("card {}: ", *event.card) : "") +
                              (event.job ? fmt::format("job {}: ", number(*event.job)) : "") +
                              event.message);
  for (const fpga::Card& card : cards) {
    if (card.lease && card.lease->job == event.job) event.user = card.lease->user;
  }
  event.id = ++last_event;
  outbox.push_back(std::move(event));
  if (outbox.size() > kMostQueuedEvents) outbox.pop_front();
}

void NodeState::fault(fpga::Card& card, const std::string& cause, WallTime time) {
  if (!card.in_use()) card.lease.reset();
  if (card.fault == cause) return;
  if (card.fault.empty()) card.fault_times.push_back(time);
  card.fault = cause;
  note({.level = log::Level::error, .kind = "card_faulty", .card = card.index, .message = cause});
}

void NodeState::note_failed_load(const fpga::Card& card, const fpga::Image& image,
                                 const std::string& cause, bool card_is_sound) {
  if (image.firmware.name.empty()) return;
  note({.level = log::Level::warning, .kind = "load_failed", .card = card.index, .message = cause});
  if (load_failures.size() >= kMostProven) load_failures.erase(load_failures.begin());
  load_failures[image.digest] = {last_event, card.index, cause, card_is_sound};
}

void NodeState::prove(const std::string& digest) {
  load_failures.erase(digest);
  std::erase(proven, digest);
  proven.push_back(digest);
  if (proven.size() > kMostProven) proven.erase(proven.begin());
}

Result<NodeState> load_node_state(const Path& file, const std::string& boot_id) {
  NodeState state = TRY(read_or_set_aside<NodeState>(file));
  std::erase_if(state.cards, [](const auto& card) { return card.address.text().empty(); });
  const bool rebooted = state.boot_id != boot_id;
  for (fpga::Card& card : state.cards) {
    if (card.lease) card.lease->phase = fpga::Lease::Phase::granted;
    if (!rebooted) continue;
    // The last writes before a crash may be lost, while the card's memory may not be.
    card.lease.reset();
    card.image.reset();
    card.slots.clear();
    card.last_user.reset();
    card.scrubbed = false;
    card.present = false;
    card.recovery = fpga::Recovery::wait;
  }
  if (rebooted) {
    state.event_epoch = unix_ms(wall_now());
    state.usage.running.clear();
  }
  state.boot_id = boot_id;
  return state;
}

std::string stored_form(const NodeState& state) {
  Json json = state;
  for (std::size_t i = 0; i < state.cards.size(); ++i) {
    if (!state.cards[i].in_use()) json["cards"][i]["lease"] = nullptr;
  }
  json["version"] = kStateVersion;
  return to_text(json) + "\n";
}

Result<CatalogListing> load_catalog(const Path& file) {
  return read_or_set_aside<CatalogListing>(file);
}

Result<> save_catalog(const Path& file, const CatalogListing& listing) {
  return write_versioned(file, kStateVersion, listing);
}

}  // namespace davit::agent
