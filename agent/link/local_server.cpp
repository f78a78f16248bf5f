#include "agent/link/local_server.h"

#include <sys/mman.h>
#include <unistd.h>

#include "common/ipc/agent_calls.h"
#include "common/log.h"

namespace davit::agent {
namespace {

// So that no user can use up the threads or descriptors that prologs need.
constexpr int kMostCallsOfOneUser = 8;
constexpr std::size_t kMostCallingUsers = 32;
constexpr Duration kExchangeTimeout = 5s;

Result<Fd> in_memory_file(std::string_view content) {
  Fd fd(::memfd_create("davit-answer", MFD_CLOEXEC));
  if (!fd) return fail_errno("cannot create a file in memory");
  TRY(write_all(fd, content));
  ::lseek(fd.get(), 0, SEEK_SET);
  return fd;
}

template <class T>
Result<T> member(const Json& request, const char* name) {
  return about(name, decode<T>(request.value(name, Json())));
}

Result<Call> named_call(const Json& request, uid_t user) {
  const auto name = TRY(member<std::string>(request, "name"));
  const Duration budget(TRY(member<std::uint32_t>(request, "budget_ms")));
  const Json body = request.value("body", Json());
  return Call{name, body.is_object() ? body : Json::object(), {.user = user}, now() + budget};
}

}  // namespace

LocalServer::LocalServer(LocalListener listener, Handlers handlers)
    : listener_(std::move(listener)), handlers_(std::move(handlers)) {
  thread_.start([this] {
    accept_one();
    return 0ms;
  });
}

LocalServer::~LocalServer() {
  listener_.hang_up();
  thread_.stop();
  std::unique_lock lock(mutex_);
  call_ended_.wait(lock, [this] { return calls_by_user_.empty(); });
}

void LocalServer::accept_one() {
  auto connection = listener_.accept(now() + 1h);
  if (!connection) {
    if (connection.error().kind != ErrorKind::timeout) std::this_thread::sleep_for(10ms);
    return;
  }
  const auto peer = connection->peer_user();
  if (!peer) return;
  const uid_t user = *peer;
  const std::scoped_lock lock(mutex_);
  const bool crowded = calls_by_user_.contains(user) ? calls_by_user_[user] >= kMostCallsOfOneUser
                                                     : calls_by_user_.size() >= kMostCallingUsers;
  const bool too_fast = user != 0 && !rate_.admit(user, now());
  if (too_fast || (user != 0 && crowded)) {
    const char* cause = too_fast ? "too many calls in a second" : "too many calls at once";
    std::ignore = connection->send_error({ErrorKind::unavailable, cause}, now());
    return;
  }
  ++calls_by_user_[user];
  std::thread([this, user, open = std::move(*connection)]() mutable {
    if (const Result<> answered = answer(open, user); !answered) {
      log::debug("call from uid {}: {}", user, answered.error().message);
      std::ignore = open.send_error(answered.error(), now() + kExchangeTimeout);
    }
    const std::scoped_lock ending(mutex_);
    if (--calls_by_user_[user] == 0) calls_by_user_.erase(user);
    call_ended_.notify_all();
  }).detach();
}

Result<> LocalServer::answer(LocalConnection& connection, uid_t user) const {
  LocalMessage received = TRY(connection.receive(now() + kExchangeTimeout));
  const Json& request = received.body;
  const auto call = TRY(member<std::string>(request, "call"));
  // This fails if the caller has given up, so that a call from before a stall is not carried out.
  TRY(connection.send({{"acknowledged", true}}, now() + kExchangeTimeout));
  LocalMessage reply{Json::object()};
  if (call == agent_call::kGetCluster) {
    const bool brief = request.value("brief", Json()) == true;
    reply.attachment = TRY(handlers_.get_cluster(brief).and_then(in_memory_file));
  } else if (call == agent_call::kRelay) {
    const Json relayed = TRY(named_call(request, user).and_then(handlers_.relay));
    reply.attachment = TRY(in_memory_file(to_text(relayed)));
  } else if (call == agent_call::kNamed) {
    reply = TRY(answer_named(request, user, std::move(received.attachment)));
  } else if (user == 0) {
    TRY(answer_root(call, request));
  } else {
    return fail(ErrorKind::denied, "only root may make this call");
  }
  return connection.send(reply.body, now() + kExchangeTimeout, reply.attachment);
}

Result<LocalMessage> LocalServer::answer_named(const Json& request, uid_t user,
                                               Fd attachment) const {
  LocalMessage reply;
  const Call call = TRY(named_call(request, user));
  if (!handlers_.prepare) {
    return fail(ErrorKind::invalid,
                "this is a login node; run this in a job, or on the job's node");
  }
  const auto handler = handlers_.named.find(call.name);
  if (handler == handlers_.named.end()) return unknown_call(call.name);
  const auto run = [&](const Call&) -> Result<Json> {
    reply = TRY(handler->second(call, std::move(attachment)));
    return reply.body;
  };
  reply.body = TRY(dispatch({{call.name, run}}, call));
  return reply;
}

Result<> LocalServer::answer_root(const std::string& call, const Json& request) const {
  if (!handlers_.prepare) return fail("this agent only relays; unset relay_only to run jobs here");
  if (call == agent_call::kPrepare) {
    const auto job = TRY(member<JobId>(request, "job"));
    const Duration budget(TRY(member<std::uint32_t>(request, "budget_ms")));
    return handlers_.prepare(job, now() + budget);
  }
  if (call == agent_call::kAbandon)
    return member<JobId>(request, "job").and_then(handlers_.abandon);
  if (call == agent_call::kRelease) {
    handlers_.release(TRY(member<JobId>(request, "job")));
  } else if (call == agent_call::kSlurmdStarted) {
    handlers_.slurmd_started();
  } else {
    return fail(ErrorKind::invalid, R"(unknown call "{}")", printable(call));
  }
  return {};
}

}  // namespace davit::agent
