#include "agent/link/local_server.h"

#include "common/log.h"
#include "common/text.h"

namespace davit::agent {
namespace {

// So that no user can use up the threads or descriptors that prologs need.
constexpr int kMostCallsOfOneUser = 8;
constexpr std::size_t kMostCallingUsers = 32;
constexpr Duration kExchangeTimeout = 5s;

template <class T>
Result<T> member(const Json& request, const char* name) {
  return about(name, decode<T>(request.value(name, Json())));
}

}  // namespace

LocalServer::LocalServer(LocalListener listener, LocalHandlers handlers, CheckOwner check_owner)
    : listener_(std::move(listener)),
      handlers_(std::move(handlers)),
      check_owner_(std::move(check_owner)) {
  thread_.start([this] {
    accept_one();
    return 0ms;
  });
}

LocalServer::~LocalServer() {
  listener_.hang_up();
  thread_.stop();
  MutexLock lock(mutex_);
  call_ended_.wait(lock, [this]() DAVIT_REQUIRES(mutex_) { return calls_by_user_.empty(); });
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
  const MutexLock lock(mutex_);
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
    const MutexLock ending(mutex_);
    if (--calls_by_user_[user] == 0) calls_by_user_.erase(user);
    call_ended_.notify_all();
  }).detach();
}

Result<> LocalServer::answer(LocalConnection& connection, uid_t user) const {
  LocalMessage received = TRY(connection.receive(now() + kExchangeTimeout));
  const Json& request = received.body;
  const auto kind = TRY(member<std::string>(request, "call"));
  const std::string name = kind == "named" ? TRY(member<std::string>(request, "name")) : kind;
  const Json body = kind == "named" ? request.value("body", Json()) : request;
  const Duration budget(member<std::uint32_t>(request, "budget_ms").value_or(0));
  // This fails if the caller has given up, so that a call from before a stall is not carried out.
  TRY(connection.send({{"acknowledged", true}}, now() + kExchangeTimeout));

  LocalCall call{user, now() + budget, std::move(received.attachment)};
  const Json response = TRY(dispatch(name, body, call));
  return connection.send(response, now() + kExchangeTimeout, call.response_attachment);
}

Result<Json> LocalServer::dispatch(const std::string& name, const Json& body, LocalCall& call) const
    try {
  const auto* method = std::ranges::find(local::kMethods, name, &local::MethodName::name);
  const LocalHandlers::Handler* handler = handlers_.find(name);
  if (method != local::kMethods.end() && handler != nullptr) {
    TRY(check_caller(*method, body, call.user));
    return (*handler)(body, call);
  }
  if (method == local::kMethods.end() || check_owner_) {
    return fail(ErrorKind::invalid,
                R"(this host's agent lacks the call "{}"; after an upgrade, restart davit-agent)",
                printable(name.substr(0, 80)));
  }
  if (method->callers == local::Callers::root)
    return fail("this agent only relays; unset relay_only to run jobs here");
  return fail(ErrorKind::invalid, "this is a login node; run this in a job, or on the job's node");
} catch (const Json::exception& error) {
  // A caller chooses the body, and must not be able to end the agent with it.
  return fail(ErrorKind::invalid, "{}: unexpected content: {}", printable(name), error.what());
}

Result<> LocalServer::check_caller(const local::MethodName& method, const Json& body,
                                   uid_t user) const {
  using enum local::Callers;
  if (method.callers == anybody || (method.callers != nobody && user == 0)) return {};
  if (method.callers == job_owner && check_owner_)
    return check_owner_(TRY(decode<local::JobRequest>(body)).job, user);
  return fail(ErrorKind::denied, "only root may make the call {}", method.name);
}

}  // namespace davit::agent
