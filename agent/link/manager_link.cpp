#include "agent/link/manager_link.h"

#include "davit/v1/agent.grpc.pb.h"
#include "davit/v1/query.grpc.pb.h"
#include "rpc/transport.h"
#include "rpc/wire.h"

namespace davit::agent {
namespace {

constexpr Duration kDirectiveTimeout = 90s;  // The manager answers within 60.
constexpr Duration kRetryPause = 500ms;
// Long, to spare a manager that all agents return to at once. A new connection cuts it short.
constexpr Duration kReportRetryPause = 5s;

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
      listing.images.push_back({rpc::from_wire(firmware.id()),
                                image.digest(),
                                {image.platform(), image.interface_uuid()},
                                firmware.current(),
                                rpc::from_wire(firmware.contents()),
                                rpc::from_wire(firmware.limits())});
    }
  }
  return listing;
}

void apply_directive(const v1::Directive& directive, fpga::Card& card) {
  const auto drained = directive.drained_cards().find(card.address.text());
  card.drain.reset();
  if (drained != directive.drained_cards().end()) card.drain = drained->second;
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

void run_errand(rpc::Dialer& manager, const CallTable& errands, const v1::Errand& errand) {
  Caller caller{errand.administrator(), errand.node()};
  if (errand.has_user()) caller.user = errand.user();
  const Result<Json> answer = rpc::from_wire(errand.call(), caller).and_then([&](const Call& call) {
    return dispatch(errands, call);
  });
  const grpc::Status status = rpc::to_status(answer.map([](const Json&) {}));
  v1::AnswerErrandRequest request;
  request.set_id(errand.id());
  request.set_code(status.error_code());
  request.set_error(status.error_message());
  if (answer) request.set_body(to_text(*answer));
  // The manager's caller has a deadline for the case that this is lost.
  std::ignore = rpc::call(manager, &v1::AgentService::Stub::AnswerErrand, request);
}

}  // namespace

Result<> ManagerClient::fetch_image(const std::string& digest, StagedFile& into, Instant deadline) {
  v1::AgentService::Stub stub(TRY(dialer_.channel(std::min(deadline, now() + rpc::kCallTimeout))));
  grpc::ClientContext context;
  rpc::set_timeout(context, time_left(deadline));
  v1::FetchImageRequest request;
  request.set_digest(digest);
  const auto stream = stub.FetchImage(&context, request);
  Result<> written;
  for (v1::FetchImageResponse piece; stream->Read(&piece);) {
    if (written) written = into.append(piece.chunk());
    if (!written) context.TryCancel();
  }
  const Result<> fetched = rpc::from_status(stream->Finish());
  return written ? fetched : written;
}

Result<std::string> ManagerClient::get_cluster(bool brief) {
  v1::GetClusterRequest request;
  request.set_brief(brief);
  return TRY(rpc::call(dialer_, &v1::QueryService::Stub::GetCluster, request)).SerializeAsString();
}

Result<Json> ManagerClient::call(std::string_view name, const Json& body, Instant deadline,
                                 std::optional<uid_t> user) {
  v1::RelayedCall request;
  *request.mutable_call() = rpc::to_wire(name, body, deadline);
  if (user) request.set_user(*user);
  const v1::NamedAnswer answer = TRY(rpc::call(dialer_, &v1::AgentService::Stub::CallDomain,
                                               request, time_left(deadline) + 500ms));
  return parse_json_object(answer.body());
}

std::string describe_lone_host(const std::string& node, const NodeStore& store,
                               const Catalog& catalog) {
  v1::GetClusterResponse cluster;
  v1::Node& host = *cluster.add_nodes();
  host.set_name(node);
  host.set_agent_up(true);
  host.set_agent_version(std::string(version()));
  host.set_last_seen(unix_ms(wall_now()));
  for (const fpga::Card& card : store.cards()) {
    (*host.add_cards() = card_to_wire(card)).set_board(card.shell.board());
  }
  v1::Firmware* firmware = nullptr;
  for (const CatalogEntry& entry : catalog.entries()) {
    if (firmware == nullptr || rpc::from_wire(firmware->id()) != entry.firmware) {
      firmware = cluster.add_catalog();
      *firmware->mutable_id() = rpc::to_wire(entry.firmware);
      *firmware->mutable_contents() = rpc::to_wire(entry.contents);
      *firmware->mutable_limits() = rpc::to_wire(entry.limits);
      firmware->set_current(entry.current);
    }
    v1::Image& image = *firmware->add_images();
    image.set_digest(entry.digest);
    image.set_platform(entry.platform.name);
    image.set_interface_uuid(entry.platform.interface_uuid);
  }
  return cluster.SerializeAsString();
}

ManagerLink::ManagerLink(ManagerClient& client, NodeStore& store, Catalog& catalog,
                         FeaturePublisher& publisher, const DomainStatus& statuses,
                         const CallTable& errands, const Shared<Settings>& settings)
    : client_(client),
      store_(store),
      catalog_(catalog),
      publisher_(publisher),
      statuses_(statuses),
      errands_(errands),
      settings_(settings) {
  store_.listen([this](const auto&) { report_soon(); });
}

void ManagerLink::start(std::function<void()> on_directive) {
  reporter_.start([this] {
    const Result<Duration> pause = report();
    const bool reported = outage_.observe(pause);
    reported_ = reported;
    publisher_.set_watched(reported);
    const Duration heartbeat = settings_.get().heartbeat;
    return reported ? std::max(heartbeat, *pause)
                    : jittered(std::min(heartbeat / 2, kReportRetryPause));
  });
  follower_.start([this, on_directive = std::move(on_directive)] {
    if (follow_directive(on_directive)) return 0ms;
    report_soon();
    return jittered(kRetryPause);
  });
}

Result<Duration> ManagerLink::report() {
  const Settings settings = settings_.get();
  // In this order, so that the cards are no older than the revision that the report confirms.
  const FeaturePublisher::Status status = publisher_.status();
  const NodeState state = store_.snapshot();

  v1::ReportRequest request;
  request.set_node(settings.fixed.node);
  request.set_version(std::string(version()));
  request.set_heartbeat_ms(static_cast<std::uint32_t>(settings.heartbeat.count()));
  for (const fpga::Card& card : state.cards) {
    *request.add_cards() = card_to_wire(card);
    if (card.last_order.id == 0) continue;
    v1::OrderResult& result = *request.add_order_results();
    result.set_id(card.last_order.id);
    result.set_error(printable(card.last_order.error));
  }
  for (const std::string& feature : status.published.features) request.add_features(feature);
  for (const std::string& feature : status.published.possible)
    request.add_possible_features(feature);
  // After a boot, a card shows its stored shell until it has been read.
  const auto unread = [](const fpga::Card& card) {
    return (!card.present || card.recovery == fpga::Recovery::wait) && card.fault.empty();
  };
  if (std::ranges::none_of(state.cards, unread)) request.set_boot_id(state.boot_id);
  request.mutable_card_counts()->insert(status.published.cards.begin(),
                                        status.published.cards.end());
  for (const auto& [domain, entry] : statuses_.entries()) {
    (*request.mutable_statuses())[domain] = entry.status;
  }
  request.set_problem(printable(status.problem));
  request.set_applied_revision(status.revision);
  request.set_event_epoch(state.event_epoch);
  for (const Event& event : state.outbox) *request.add_events() = rpc::to_wire(event);

  const Duration pause(
      TRY(rpc::call(client_.dialer_, &v1::AgentService::Stub::Report, request)).heartbeat_ms());
  if (state.outbox.empty()) return pause;
  std::ignore = store_.update([&](NodeState& current) {
    std::erase_if(current.outbox, [&](const Event& event) { return event.id <= state.last_event; });
  });
  return pause;
}

Result<> ManagerLink::follow_directive(const std::function<void()>& on_directive) {
  v1::AwaitDirectiveRequest request;
  request.set_node(settings_.get().fixed.node);
  request.set_known_revision(revision_);
  request.set_last_errand(last_errand_);
  // gRPC reconnects only while somebody waits for it, or else every five seconds.
  v1::AgentService::Stub stub(TRY(
      client_.dialer_.channel(now() + kDirectiveTimeout, rpc::Dialer::Patience::until_deadline)));
  if (!reported_) report_soon();
  const v1::AwaitDirectiveResponse response =
      TRY(rpc::call(stub, &v1::AgentService::Stub::AwaitDirective, request, kDirectiveTimeout));
  for (const v1::Errand& errand : response.errands()) {
    last_errand_ = errand.id();
    std::thread(run_errand, std::ref(client_.dialer_), std::cref(errands_), errand).detach();
  }
  if (!response.has_directive()) return {};

  const v1::Directive& directive = response.directive();
  catalog_.replace(catalog_from_wire(directive));
  std::ignore = store_.update([&](NodeState& state) {
    for (fpga::Card& card : state.cards) apply_directive(directive, card);
  });
  on_directive();
  revision_ = directive.revision();
  publisher_.rewrite_for(revision_);
  return {};
}

}  // namespace davit::agent
