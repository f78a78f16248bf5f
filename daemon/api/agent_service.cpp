#include "daemon/api/long_poll_queue.h"
#include "daemon/api/services.h"
#include "daemon/api/wire.h"
#include "daemon/store/drain_tables.h"

namespace davit::manager {
namespace {

constexpr int kMostCardsOfANode = 256;

Result<> check_speaks_for(const std::string& caller, const std::string& node) {
  if (caller == node) return {};
  return fail(ErrorKind::denied, R"(the agent of "{}" cannot speak for "{}")", caller, node);
}

Result<Report> report_from_wire(const v1::ReportRequest& wire) {
  if (wire.cards_size() > kMostCardsOfANode) return fail(ErrorKind::invalid, "too many cards");
  Report report{.node = {.name = wire.node(),
                         .agent_version = printable(wire.version()),
                         .problem = printable(wire.problem())},
                .heartbeat = std::clamp<Duration>(Duration(wire.heartbeat_ms()), 1s, 1h),
                .applied_revision = wire.applied_revision(),
                .event_epoch = wire.event_epoch()};
  for (const v1::Card& card : wire.cards()) {
    Card parsed = TRY(from_wire(card));
    report.node.cards.push_back(std::move(parsed));
  }
  for (const auto& feature : wire.features())
    report.node.published.features.insert(printable(feature));
  for (const auto& [board, count] : wire.card_counts()) {
    report.node.published.cards[board] = static_cast<int>(count);
  }
  for (const auto& feature : wire.possible_features())
    report.node.published.possible.insert(printable(feature));
  report.node.boot_id = printable(wire.boot_id());
  report.node.domain_statuses = wire.domains().SerializeAsString();
  report.node.served_calls.insert(wire.served_calls().begin(), wire.served_calls().end());
  for (const v1::Event& event : wire.events()) report.events.push_back(rpc::from_wire(event));
  return report;
}

grpc::Status as_agent(const grpc::ServerContext* context,
                      const std::function<Result<>(const std::string& node)>& work) {
  return rpc::answer(context, [&](const rpc::Caller& caller) { return work(caller.node); });
}

class AgentService final : public LongPollQueue::Service, public AsyncAgentService {
 public:
  explicit AgentService(const Manager& manager) : manager_(manager) {}
  ~AgentService() override {
    manager_.registry.listen({});
    manager_.agent_calls.listen({});
  }

  void join(grpc::ServerBuilder& builder) override {
    builder.RegisterService(this);
    // Otherwise gRPC would leave all reading to the queue's thread, which may wait for the
    // database.
    polls_.emplace(*this, builder.AddCompletionQueue(/*is_frequently_polled=*/false),
                   std::bind_front(&AgentService::tell_news, this));
  }

  void open() override {
    manager_.registry.listen(std::bind_front(&LongPollQueue::notify, &*polls_));
    manager_.agent_calls.listen(std::bind_front(&LongPollQueue::notify, &*polls_));
    polls_->open();
  }

  grpc::Status Report(grpc::ServerContext* context, const v1::ReportRequest* request,
                      v1::ReportResponse* response) override {
    return as_agent(context, [&](const std::string& caller) -> Result<> {
      TRY(check_speaks_for(caller, request->node()));
      const auto report = TRY(report_from_wire(*request));
      // First, so that it is no longer than what `take` allows for, though nodes are being added.
      const Duration heartbeat = manager_.registry.heartbeat_for(report.heartbeat);
      response->set_heartbeat_ms(static_cast<std::uint32_t>(heartbeat.count()));
      TRY(manager_.registry.take(report));
      std::vector<LoadFailure> failures;
      for (const v1::LoadFailure& failure : request->load_failures()) {
        failures.push_back({failure.id(), failure.digest(), static_cast<int>(failure.card()),
                            printable(failure.cause().substr(0, 500)), failure.card_is_sound()});
      }
      TRY(manager_.trials.take(caller, {request->proven().begin(), request->proven().end()},
                               failures));
      std::vector<fpga::OrderResult> results;
      for (const auto& result : request->order_results()) {
        results.push_back({result.id(), printable(result.error())});
      }
      return manager_.operations.take_results(caller, results);
    });
  }

  grpc::Status FetchImage(grpc::ServerContext* context, const v1::FetchImageRequest* request,
                          grpc::ServerWriter<v1::FetchImageResponse>* stream) override {
    return as_agent(context, [&](const std::string& caller) -> Result<> {
      TRY(check_digest(request->digest()));
      log::info("{} is fetching image {}", caller, request->digest().substr(0, 12));
      v1::FetchImageResponse piece;
      return manager_.images.send(request->digest(), [&](std::string_view bytes) -> Result<> {
        piece.set_chunk(bytes.data(), bytes.size());
        if (stream->Write(piece)) return {};
        return fail(ErrorKind::unavailable, "the agent hung up");
      });
    });
  }

  grpc::Status ReturnImage(grpc::ServerContext* context,
                           grpc::ServerReader<v1::ReturnImageRequest>* stream,
                           v1::ReturnImageResponse* /*response*/) override {
    return as_agent(context, [&](const std::string&) {
      v1::ReturnImageRequest piece;
      stream->Read(&piece);
      return manager_.images.take_back(std::string(piece.digest()),
                                       [&](const ImageAudit::Sink& sink) -> Result<> {
                                         do {
                                           TRY(sink(piece.chunk()));
                                         } while (stream->Read(&piece));
                                         return {};
                                       });
    });
  }

  grpc::Status AnswerErrand(grpc::ServerContext* context, const v1::AgentAnswer* answer,
                            v1::AnswerReceipt* /*receipt*/) override {
    return as_agent(context, [&](const std::string& node) {
      manager_.agent_calls.take_answer(node, *answer);
      return Result<>();
    });
  }

 private:
  grpc::Status tell_news(const grpc::ServerContext& context,
                         const v1::AwaitDirectiveRequest& request,
                         v1::AwaitDirectiveResponse& response) const {
    return as_agent(&context, [&](const std::string& caller) -> Result<> {
      TRY(check_speaks_for(caller, request.node()));
      manager_.agent_calls.add_news(request, response);
      const std::uint64_t revision = manager_.registry.revision(caller);
      if (revision == request.known_revision()) return {};
      response.mutable_directive()->set_revision(revision);
      return fill_directive(caller, *response.mutable_directive());
    });
  }

  Result<> fill_directive(const std::string& node, v1::Directive& directive) const {
    for (const Firmware& firmware : TRY(manager_.catalog.list())) {
      *directive.add_catalog() = to_wire(firmware);
    }
    for (const std::string& bdf : manager_.trials.cards_of(node)) directive.add_trial_cards(bdf);
    const Zones zones = manager_.settings.get().zones;
    const Zone& zone = zones.of(node);
    if (zones.fenced()) directive.set_zone(zone.name);
    directive.set_own_images(zone.own_images);
    for (const fpga::Shell& shell : zone.auto_flash ? zones.shells : std::vector<fpga::Shell>()) {
      v1::Shell& wire = *directive.add_shells();
      wire.set_name(shell.name);
      wire.mutable_interface_uuids()->Assign(shell.interface_uuids.begin(),
                                             shell.interface_uuids.end());
    }
    const auto drains = TRY(card_drains(manager_.database, node));
    directive.mutable_drained_cards()->insert(drains.begin(), drains.end());
    for (const auto& [bdf, order] : TRY(manager_.operations.orders_for(node))) {
      v1::Order& wire = *directive.add_orders();
      wire.set_id(order.id);
      wire.set_bdf(bdf);
      wire.set_kind(order.kind == fpga::Order::Kind::reset   ? v1::Order::KIND_RESET
                    : order.kind == fpga::Order::Kind::flash ? v1::Order::KIND_FLASH
                                                             : v1::Order::KIND_REPROGRAM);
      wire.set_shell(order.shell);
      *wire.mutable_firmware() = rpc::to_wire(order.firmware);
      wire.set_digest(order.digest);
    }
    return {};
  }

  const Manager manager_;
  std::optional<LongPollQueue> polls_;
};

}  // namespace

std::unique_ptr<AsyncAgentService> make_agent_service(const Manager& manager) {
  return std::make_unique<AgentService>(manager);
}

}  // namespace davit::manager
