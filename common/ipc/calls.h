// Named calls with a JSON body. They are how a domain's parts in the CLI, the agent and the manager
// talk to each other without knowing gRPC. A name is DOMAIN.VERB, such as "qos.apply".
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>

#include "common/clock.h"
#include "common/json.h"

namespace davit {

// As certificates and the kernel vouch for it. The manager's own calls have none of the three.
struct Caller {
  std::string administrator;  // The name in an administrator's certificate.
  std::string node;           // The agent that made the call, or relayed it.
  std::optional<uid_t> user;  // The local user who made it. Root is no administrator by that alone.
};

struct Call {
  std::string name;
  Json body;
  Caller caller;
  Instant deadline;

  // Fails if the body lacks it, or has another type there.
  template <class T>
  Result<T> member(const char* key) const {
    return about(key, decode<T>(body.value(key, Json())));
  }
  Result<> require_administrator() const;
};

// Bodies and answers are JSON objects. Each handler checks its own caller.
using CallHandler = std::function<Result<Json>(const Call&)>;
using CallTable = std::map<std::string, CallHandler, std::less<>>;

Result<Json> dispatch(const CallTable& table, const Call& call);
Failure unknown_call(std::string_view name);

}  // namespace davit
