#include "agent/link/manager_link.h"

#include <fcntl.h>
#include "agent/link/wire.h"
#include "davit/v1/agent.grpc.pb.h"
#include "rpc/transport.h"
#include "rpc/wire.h"

namespace davit::agent {
namespace {

constexpr Duration kDirectiveTimeout = 90s;  // The manager answers within 60.
constexpr Duration kRetryPause = 500ms;
// Long, to spare a manager that all agents return to at once. A new connection cuts it short.
constexpr Duration kReportRetryPause = 5s;

void add_trial_results(const NodeState& state, std::span<const CatalogEntry> catalog,
                       v1::ReportRequest& request) {
  for (const CatalogEntry& entry : catalog) {
    if (entry.trial == Trial::passed) continue;
    if (contains(state.proven, entry.digest)) request.add_proven(entry.digest);
    const auto failure = state.load_failures.find(entry.digest);
    if (failure == state.load_failures.end()) continue;
    v1::LoadFailure& wire = *request.add_load_failures();
    wire.set_id(failure->second.id);
    wire.set_digest(entry.digest);
    wire.set_card(failure->second.card);
    wire.set_cause(printable(failure->second.cause));
    wire.set_card_is_sound(failure->second.card_is_sound);
  }
}

}  // namespace

Result<> fetch_image(rpc::Dialer& manager, const std::string& digest, StagedFile& into,
                     Instant deadline) {
  v1::AgentService::Stub stub(TRY(manager.channel(std::min(deadline, now() + rpc::kCallTimeout))));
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
  const Result<> fetched = rpc::from_status(stream->Finish(), "FetchImage");
  return written ? fetched : written;
}

Result<> return_image(rpc::Dialer& manager, const std::string& digest, const Path& file) {
  const Fd fd = TRY(open_file(file, O_RDONLY));
  v1::AgentService::Stub stub(TRY(manager.channel(now() + rpc::kCallTimeout)));
  grpc::ClientContext context;
  rpc::set_timeout(context, rpc::kTransferTimeout);
  v1::ReturnImageResponse response;
  const auto stream = stub.ReturnImage(&context, &response);
  v1::ReturnImageRequest piece;
  piece.set_digest(digest);
  std::vector<char> buffer(rpc::kChunkSize);
  while (stream->Write(piece)) {
    // After an error the manager finds that the digest is wrong.
    const std::string_view bytes = read_some(fd, buffer).value_or("");
    if (bytes.empty()) break;
    piece.set_chunk(bytes.data(), bytes.size());
  }
  stream->WritesDone();
  return rpc::from_status(stream->Finish(), "ReturnImage");
}

ManagerLink::ManagerLink(rpc::Dialer& manager, NodeStore& store, Catalog& catalog,
                         FeaturePublisher& publisher, const DomainStatus& statuses,
                         const CallHandlers& handlers, const Shared<Settings>& settings)
    : manager_(manager),
      store_(store),
      catalog_(catalog),
      publisher_(publisher),
      statuses_(statuses),
      settings_(settings),
      calls_(handlers, [&manager](const v1::AgentAnswer& answer) {
        return rpc::call(manager, &v1::AgentService::Stub::AnswerErrand, answer)
            .map([](const auto&) {});
      }) {
  store_.listen([this](const auto&) { report_soon(); });
}

void ManagerLink::start(std::function<void()> on_directive) {
  reporter_.start([this] {
    keep_pace();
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

// A job changes the state five times, and the manager syncs each report to disk. So in a stream of
// short jobs, once the time saved up is spent, one report carries several changes.
void ManagerLink::keep_pace() {
  constexpr Duration kSteadyPause = 250ms;
  constexpr Duration kMostSavedUp = 10s;
  next_report_ = std::max(next_report_, now() - kMostSavedUp) + kSteadyPause;
  std::this_thread::sleep_until(next_report_);
}

Result<Duration> ManagerLink::report() {
  const Settings settings = settings_.get();
  // In this order, so that the cards are no older than the revision that the report confirms.
  const FeaturePublisher::Status status = publisher_.status();
  const NodeState state = store_.state();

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
    request.mutable_domains()->MergeFromString(entry.status);
  }
  for (const int served : calls_.served()) request.add_served_calls(served);
  add_trial_results(state, catalog_.entries(), request);
  request.set_problem(printable(status.problem));
  request.set_applied_revision(status.revision);
  request.set_event_epoch(state.event_epoch);
  for (const Event& event : state.outbox) *request.add_events() = rpc::to_wire(event);

  const Duration pause(
      TRY(rpc::call(manager_, &v1::AgentService::Stub::Report, request)).heartbeat_ms());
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
  calls_.list_open(request);
  // gRPC reconnects only while somebody waits for it, or else every five seconds.
  v1::AgentService::Stub stub(
      TRY(manager_.channel(now() + kDirectiveTimeout, rpc::Dialer::Patience::until_deadline)));
  if (!reported_) report_soon();
  const v1::AwaitDirectiveResponse response =
      TRY(rpc::call(stub, &v1::AgentService::Stub::AwaitDirective, request, kDirectiveTimeout));
  for (const v1::AgentCall& call : response.calls()) calls_.take(call);
  if (!response.has_directive()) return {};

  const v1::Directive& directive = response.directive();
  const CatalogListing listing = catalog_from_wire(directive);
  catalog_.replace(listing);
  std::ignore = store_.update([&](NodeState& state) {
    for (fpga::Card& card : state.cards) apply_directive(directive, card);
    // The manager has heard of these, and will say if they are to be tried again.
    for (const CatalogEntry& entry : listing.images) {
      if (entry.trial == Trial::failed) state.load_failures.erase(entry.digest);
    }
  });
  on_directive();
  revision_ = directive.revision();
  publisher_.rewrite_for(revision_);
  return {};
}

}  // namespace davit::agent
