// Every call that a process can make to its host's agent, with its types and who may make it.
//
// A running job keeps the copy of libscr or libdavit that it started with, so names and members
// only ever grow.
#pragma once

#include <array>

#include "common/model/launch_json.h"

namespace davit::local {

enum class Callers {
  nobody,
  root,
  job_owner,  // The owner of the request's `job`, and root.
  anybody,
};

struct MethodName {
  std::string_view name;
  Callers callers = Callers::nobody;
};

template <class RequestType, class ResponseType>
struct Method : MethodName {
  using Request = RequestType;
  using Response = ResponseType;
};

struct Nothing {};
inline void to_json(Json& json, Nothing /*nothing*/) { json = Json::object(); }
inline void from_json(const Json& /*json*/, Nothing& /*nothing*/) {}

struct JobRequest {
  JobId job{};
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(JobRequest, job)

struct PrepareRequest {
  JobId job{};
  bool without_options = false;  // The plugin saw its submission, and none of Davit's options.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(PrepareRequest, job, without_options)

struct StepFailure {
  std::string cause;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StepFailure, cause)

struct StepEndRequest {
  JobId job{};
  bool completes_job = false;  // It is the batch script, and has succeeded.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StepEndRequest, job, completes_job)

struct StepEndResponse {
  Strings messages;  // For the step's output.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StepEndResponse, messages)

struct CardDescription {
  int index = 0;
  std::string bdf;
  std::string board;
  std::string fault;
  std::string wipe_obstacle;
  bool awaited = false;  // It stays open until the jobs from before Davit have ended.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CardDescription, index, bdf, board, fault, wipe_obstacle,
                                   awaited)

struct AgentDescription {
  std::string release;
  bool relay_only = false;
  bool observe = false;
  std::vector<CardDescription> cards;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(AgentDescription, release, relay_only, observe, cards)

struct RelayRequest {
  std::string path;     // As gRPC names the method.
  std::string message;  // Serialized, and percent-encoded.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RelayRequest, path, message)

struct RunRequest {
  JobId job{};  // The process.
  std::string firmware;
  std::string modules;
  int cards = 1;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RunRequest, job, firmware, modules, cards)

struct RunResponse {
  JobFile job;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RunResponse, job)

struct ModuleRequest {
  JobId job{};
  std::string module;
  std::string bdf;  // Empty for the job's first card.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModuleRequest, job, module, bdf)

// The members are the keys of davit_answer_get.
struct ModuleResponse {
  std::string bdf;
  std::string firmware;
  std::string image;
  std::string files;
  std::string slot;
  std::string way;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModuleResponse, bdf, firmware, image, files, slot, way)

struct CardCount {
  std::uint32_t cards = 0;
  Strings addresses;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(CardCount, cards, addresses)

struct CardStateRequest {
  JobId job{};
  std::uint32_t card = 0;             // Among the job's cards on this node,
  std::optional<std::uint32_t> step;  // or only this step's.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(CardStateRequest, job, card, step)

struct CaptureResponse {
  std::int64_t stopped_ms = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CaptureResponse, stopped_ms)

struct StartWorkerRequest {
  JobId job{};
  Strings caches;
  mode_t umask = 077;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StartWorkerRequest, job, caches, umask)

struct JobNews {
  std::int64_t ends_at_ms = 0;
  bool moving = false;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(JobNews, ends_at_ms, moving)

struct WatchProgramRequest {
  JobId job{};
  std::string folder;    // Of its checkpoints, percent-encoded.
  bool at_once = false;  // The agent is to ask the batch system, however lately it has.
  std::string obstacle;  // Why it does not move, if it was asked to.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WatchProgramRequest, job, folder, at_once, obstacle)

struct ProgramNews {
  std::int64_t started_at_ms = 0;
  std::int64_t ends_at_ms = 0;
  std::int64_t move_until_ms = 0;
  bool preempted = false;
  bool requeueable = false;
  std::string output;   // The job's output file, percent-encoded.
  bool ending = false;  // Not sent: the agent refuses the call once the job no longer runs.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProgramNews, started_at_ms, ends_at_ms, move_until_ms, preempted,
                                   requeueable, output)

enum class RequeueCause { drain, time_limit, preemption };
struct RequeueRequest {
  JobId job{};
  RequeueCause cause{};
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RequeueRequest, job, cause)

struct AttachRequest {
  JobId job{};
  std::string name;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(AttachRequest, job, name)

struct DetachRequest {
  JobId job{};
  std::string failure;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DetachRequest, job, failure)

// Success means that the job's file says what it got, which may be nothing or an error.
inline constexpr Method<PrepareRequest, Nothing> kPrepare{{"prepare", Callers::root}};
// For a job whose slurmd died during its prolog.
inline constexpr Method<JobRequest, Nothing> kAbandon{{"abandon", Callers::root}};
// Looks at the job's cards once more, so that a job whose card has just failed does not complete.
inline constexpr Method<StepEndRequest, StepEndResponse> kStepEnds{{"step_ends", Callers::root}};
// The next job would fail here too, so the node stops offering its cards for a while.
inline constexpr Method<StepFailure, Nothing> kCannotConfine{{"cannot_confine", Callers::root}};
inline constexpr Method<JobRequest, Nothing> kRelease{{"release", Callers::root}};
inline constexpr Method<Nothing, Nothing> kSlurmdStarted{{"slurmd_started", Callers::root}};
inline constexpr Method<Nothing, AgentDescription> kDescribe{{"agent.describe", Callers::anybody}};
// One of the manager's methods that are open to users. The response is the attachment.
inline constexpr Method<RelayRequest, Nothing> kRelay{{"agent.relay", Callers::anybody}};
// On a host without a batch system: cards for a process of the caller's own.
inline constexpr Method<RunRequest, RunResponse> kLeaseToProcess{{"fpga.run", Callers::anybody}};
inline constexpr Method<ModuleRequest, ModuleResponse> kLoadModule{
    {"fpga.module", Callers::job_owner}};
// How many of the job's cards have state that can be captured.
inline constexpr Method<CardStateRequest, CardCount> kCountStateCards{
    {"fpga.state", Callers::job_owner}};
// These two have the snapshot's file as their attachment.
inline constexpr Method<CardStateRequest, CaptureResponse> kSnapshotCard{
    {"fpga.snapshot", Callers::job_owner}};
inline constexpr Method<CardStateRequest, Nothing> kRestoreCard{
    {"fpga.restore", Callers::job_owner}};
inline constexpr Method<CardStateRequest, Nothing> kSelfTestCard{{"fpga.selftest", Callers::root}};
// The response's attachment is the worker's socket.
inline constexpr Method<StartWorkerRequest, Nothing> kStartWorker{
    {"ckpt.start_worker", Callers::job_owner}};
inline constexpr Method<JobRequest, JobNews> kGetJobNews{{"ckpt.news", Callers::job_owner}};
// The newest checkpoint is in the prefix, so the job can be requeued.
inline constexpr Method<JobRequest, Nothing> kReadyToMove{
    {"ckpt.ready_to_move", Callers::job_owner}};
// These two are for `davit ckpt run`.
inline constexpr Method<WatchProgramRequest, ProgramNews> kWatchProgram{
    {"ckpt.watch_program", Callers::job_owner}};
inline constexpr Method<RequeueRequest, Nothing> kRequeueProgram{
    {"ckpt.requeue_program", Callers::job_owner}};
// The attachment is the socket on which the loop takes requests.
inline constexpr Method<AttachRequest, Nothing> kAttachLoop{{"rtc.attach", Callers::job_owner}};
inline constexpr Method<DetachRequest, Nothing> kDetachLoop{{"rtc.detach", Callers::job_owner}};

// The agent serves no other.
inline constexpr auto kMethods = std::to_array<MethodName>(
    {kPrepare,         kAbandon,      kStepEnds,     kCannotConfine,  kRelease,
     kSlurmdStarted,   kDescribe,     kRelay,        kLeaseToProcess, kLoadModule,
     kCountStateCards, kSnapshotCard, kRestoreCard,  kSelfTestCard,   kStartWorker,
     kGetJobNews,      kReadyToMove,  kWatchProgram, kRequeueProgram, kAttachLoop,
     kDetachLoop});

}  // namespace davit::local
