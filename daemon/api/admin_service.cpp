#include "daemon/api/administration.h"
#include "daemon/api/firmware_changes.h"
#include "daemon/api/services.h"
#include "daemon/api/wire.h"
#include "daemon/store/backup.h"
#include "daemon/store/event_log.h"
#include "davit/v1/admin.grpc.pb.h"

namespace davit::manager {
namespace {

using Context = grpc::ServerContext;
using grpc::Status;

constexpr std::size_t kMostEventsInAnAnswer = 50000;

Strings strings_of(const google::protobuf::RepeatedPtrField<std::string>& wire) {
  return {wire.begin(), wire.end()};
}

std::vector<CardId> cards_of(const google::protobuf::RepeatedPtrField<v1::CardId>& wire) {
  std::vector<CardId> cards;
  for (const v1::CardId& card : wire)
    cards.push_back({card.node(), static_cast<int>(card.index())});
  return cards;
}

Result<> answer(const Result<Strings>& warnings, v1::ChangeResponse& response) {
  if (!warnings) return fail(warnings.error());
  response.mutable_warnings()->Assign(warnings->begin(), warnings->end());
  return {};
}

Result<> answer(const Result<VersionChange>& change, v1::VersionChange& response) {
  if (!change) return fail(change.error());
  response.set_current(change->current);
  response.set_moved_jobs(change->moved_jobs);
  response.mutable_warnings()->Assign(change->warnings.begin(), change->warnings.end());
  return {};
}

Result<> answer(const Result<Operation>& operation, v1::Operation& response) {
  if (!operation) return fail(operation.error());
  response.set_id(operation->id);
  response.set_kind(operation->kind);
  response.set_state(operation->state);
  response.set_stage(operation->stage);
  response.set_subject(operation->subject);
  response.mutable_nodes()->Assign(operation->nodes.begin(), operation->nodes.end());
  response.set_actor(operation->actor);
  if (operation->job) response.set_job(number(*operation->job));
  response.set_detail(operation->detail);
  response.set_deadline(unix_ms(operation->deadline));
  for (const Step& step : operation->steps) {
    v1::Operation::Step& wire = *response.add_steps();
    wire.mutable_card()->set_node(step.card.node);
    wire.mutable_card()->set_index(step.card.index);
    wire.set_bdf(step.bdf);
    wire.set_state(step.open() ? "pending" : step.state);
    wire.set_detail(step.detail);
  }
  return {};
}

Status as_admin(const Context* context, const std::function<Result<>(const std::string&)>& work) {
  return rpc::answer(context,
                     [&](const rpc::Caller& caller) { return work(caller.administrator); });
}

class AdminService final : public v1::AdminService::Service {
 public:
  explicit AdminService(const Manager& manager) : manager_(manager) {}

  Status UploadImage(Context* context, grpc::ServerReader<v1::UploadImageRequest>* stream,
                     v1::UploadImageResponse* response) override {
    return as_admin(context, [&](const std::string&) -> Result<> {
      Upload upload = TRY(manager_.catalog.begin_upload());
      std::string digest;
      bool plain = false;
      for (v1::UploadImageRequest piece; stream->Read(&piece); digest = piece.digest()) {
        TRY(upload.append(piece.chunk()));
        plain = piece.plain();
      }
      const Image image = TRY(manager_.catalog.finish_upload(std::move(upload), digest, plain));
      *response->mutable_image() = to_wire(image);
      return {};
    });
  }

  Status Backup(Context* context, const v1::BackupRequest* /*request*/,
                grpc::ServerWriter<v1::BackupResponse>* stream) override {
    return as_admin(context, [&](const std::string& actor) {
      v1::BackupResponse piece;
      return write_backup(manager_.database, manager_.catalog, actor,
                          [&](std::string_view bytes) -> Result<> {
                            piece.set_chunk(bytes.data(), bytes.size());
                            if (stream->Write(piece)) return {};
                            return fail(ErrorKind::unavailable, "the caller hung up");
                          });
    });
  }

  Status AddFirmware(Context* context, const v1::AddFirmwareRequest* request,
                     v1::AddFirmwareResponse* response) override {
    return as_admin(context, [&](const std::string& actor) -> Result<> {
      Catalog::Addition addition{rpc::from_wire(request->id()), strings_of(request->digests()),
                                 request->description(), actor,
                                 rpc::from_wire(request->contents())};
      addition.platform = request->platform();
      addition.staged = request->staged();
      if (request->has_stateless()) addition.stateless = request->stateless();
      addition.synced = request->synced();
      if (request->has_limits()) addition.limits = rpc::from_wire(request->limits());
      const auto [added, warnings] = TRY(add_firmware(manager_, addition, request->more_follow()));
      *response->mutable_firmware() = to_wire(added.firmware);
      response->set_changed(added.changed);
      response->mutable_warnings()->Assign(warnings.begin(), warnings.end());
      return {};
    });
  }

  Status RemoveFirmware(Context* context, const v1::RemoveFirmwareRequest* request,
                        v1::RemoveFirmwareResponse* response) override {
    return as_admin(context, [&](const std::string& actor) -> Result<> {
      const FirmwareId removed =
          TRY(remove_firmware(manager_, rpc::from_wire(request->id()), actor));
      *response->mutable_removed() = rpc::to_wire(removed);
      return {};
    });
  }

  Status LimitFirmware(Context* context, const v1::LimitFirmwareRequest* request,
                       v1::ChangeResponse* response) override {
    return as_admin(context, [&](const std::string& actor) {
      return answer(
          limit_firmware(manager_, request->name(), rpc::from_wire(request->limits()), actor),
          *response);
    });
  }

  Status PromoteFirmware(Context* context, const v1::PromoteFirmwareRequest* request,
                         v1::VersionChange* response) override {
    return as_admin(context, [&](const std::string& actor) {
      return answer(
          promote_firmware(manager_, rpc::from_wire(request->id()), request->move_queued(), actor),
          *response);
    });
  }

  Status RetireFirmware(Context* context, const v1::RetireFirmwareRequest* request,
                        v1::VersionChange* response) override {
    return as_admin(context, [&](const std::string& actor) {
      return answer(retire_firmware(manager_, rpc::from_wire(request->id()), actor), *response);
    });
  }

  Status DrainNodes(Context* context, const v1::DrainNodesRequest* request,
                    v1::ChangeResponse* response) override {
    return change_nodes(context, strings_of(request->nodes()), request->reason(), *response);
  }

  Status ResumeNodes(Context* context, const v1::ResumeNodesRequest* request,
                     v1::ChangeResponse* response) override {
    return change_nodes(context, strings_of(request->nodes()), std::nullopt, *response);
  }

  Status ForgetNodes(Context* context, const v1::ForgetNodesRequest* request,
                     v1::ChangeResponse* response) override {
    return as_admin(context, [&](const std::string& actor) {
      return answer(forget_nodes(manager_, strings_of(request->nodes()), actor), *response);
    });
  }

  Status DrainCards(Context* context, const v1::DrainCardsRequest* request,
                    v1::ChangeResponse* response) override {
    return change_cards(context, cards_of(request->cards()), request->reason(), *response);
  }

  Status ResumeCards(Context* context, const v1::ResumeCardsRequest* request,
                     v1::ChangeResponse* response) override {
    return change_cards(context, cards_of(request->cards()), std::nullopt, *response);
  }

  Status ReprogramNodes(Context* context, const v1::ReprogramNodesRequest* request,
                        v1::Operation* response) override {
    return as_admin(context, [&](const std::string& actor) -> Result<> {
      const std::vector<Firmware> catalog = TRY(manager_.catalog.list());
      const Firmware firmware = TRY(find_firmware(catalog, rpc::from_wire(request->firmware())));
      Operations::Terms terms{Duration(request->timeout_ms()), actor, request->at_once()};
      if (request->has_max_failures()) terms.max_failures = request->max_failures();
      return answer(manager_.operations.reprogram(strings_of(request->nodes()), firmware, terms),
                    *response);
    });
  }

  Status ResetCards(Context* context, const v1::ResetCardsRequest* request,
                    v1::Operation* response) override {
    return as_admin(context, [&](const std::string& actor) {
      return answer(manager_.operations.reset(cards_of(request->cards()),
                                              {Duration(request->timeout_ms()), actor}),
                    *response);
    });
  }

  Status GetOperation(Context* context, const v1::GetOperationRequest* request,
                      v1::Operation* response) override {
    return as_admin(context, [&](const std::string&) {
      return answer(manager_.operations.get(static_cast<std::int64_t>(request->id())), *response);
    });
  }

  Status FlashNodes(Context* context, const v1::FlashNodesRequest* request,
                    v1::OperationList* response) override {
    return as_admin(context, [&](const std::string& actor) -> Result<> {
      for (const std::int64_t id :
           TRY(manager_.shells.flash(strings_of(request->nodes()), request->shell(), actor))) {
        TRY(answer(manager_.operations.get(id), *response->add_operations()));
      }
      return {};
    });
  }

  Status RollBackOperation(Context* context, const v1::RollBackOperationRequest* request,
                           v1::Operation* response) override {
    return as_admin(context, [&](const std::string& actor) -> Result<> {
      Strings notes;
      const auto started = roll_back_operation(manager_, static_cast<std::int64_t>(request->id()),
                                               {Duration(request->timeout_ms()), actor}, notes);
      response->mutable_notes()->Assign(notes.begin(), notes.end());
      return answer(started, *response);
    });
  }

  Status ListOperations(Context* context, const v1::ListOperationsRequest* request,
                        v1::OperationList* response) override {
    return as_admin(context, [&](const std::string&) -> Result<> {
      for (Operation& operation : TRY(manager_.operations.list())) {
        operation.steps.clear();
        if (request->all() || operation.state == "running")
          TRY(answer(operation, *response->add_operations()));
      }
      return {};
    });
  }

  Status CancelOperation(Context* context, const v1::CancelOperationRequest* request,
                         v1::Operation* response) override {
    return as_admin(context, [&](const std::string& actor) {
      return answer(cancel_operation(manager_, static_cast<std::int64_t>(request->id()), actor),
                    *response);
    });
  }

  Status ListEvents(Context* context, const v1::ListEventsRequest* request,
                    v1::ListEventsResponse* response) override {
    return rpc::answer(context, [&](const rpc::Caller& caller) -> Result<> {
      EventFilter filter{.nodes = strings_of(request->nodes()),
                         .user = caller.user,
                         .since = from_unix_ms(request->since()),
                         .limit = std::min<std::size_t>(request->limit(), kMostEventsInAnAnswer),
                         .changes = request->changes(),
                         .actor = request->actor()};
      if (request->has_job()) filter.job = JobId{request->job()};
      // Another's array is answered like one that never was.
      const auto is_callers = [&](const batch::Job& job) { return job.user == caller.user; };
      if (filter.job && request->has_array_task() &&
          (!caller.user || manager_.batch.job(*filter.job, "").map(is_callers).value_or(false)))
        filter.job = TRY(manager_.batch.array_task(*filter.job, request->array_task()));
      for (const Event& event : TRY(list_events(manager_.database, filter))) {
        *response->add_events() = rpc::to_wire(event);
      }
      return {};
    });
  }

 private:
  Status change_nodes(const Context* context, const Strings& nodes,
                      const std::optional<std::string>& reason,
                      v1::ChangeResponse& response) const {
    return as_admin(context, [&](const std::string& actor) {
      return answer(set_node_drains(manager_, nodes, {reason, actor}), response);
    });
  }

  Status change_cards(const Context* context, const std::vector<CardId>& cards,
                      const std::optional<std::string>& reason,
                      v1::ChangeResponse& response) const {
    return as_admin(context, [&](const std::string& actor) {
      return answer(set_card_drains(manager_, cards, {reason, actor}), response);
    });
  }

  const Manager manager_;
};

}  // namespace

std::unique_ptr<grpc::Service> make_admin_service(const Manager& manager) {
  return std::make_unique<AdminService>(manager);
}

}  // namespace davit::manager
