#pragma once

#include <functional>
#include <map>

#include "common/ipc/agent_methods.h"

namespace davit::agent {

struct LocalCall {
  uid_t user = 0;  // As the kernel vouches for it.
  Instant deadline;
  Fd attachment;
  Fd response_attachment;
};

// What the agent does for each call of common/ipc/agent_methods.h.
class LocalHandlers {
 public:
  using Handler = std::function<Result<Json>(const Json& body, LocalCall& call)>;

  // `serve(request, call)` gives a Result of the response, or a plain one where that is Nothing. It
  // runs on a thread of its own, and only for the callers that the method names.
  template <class Request, class Response, class Serve>
  void add(const local::Method<Request, Response>& method, const Serve& serve) {
    add(method.name, [serve](const Json& body, LocalCall& call) -> Result<Json> {
      const Request request = TRY(decode<Request>(body));
      if constexpr (std::is_same_v<Response, local::Nothing>) {
        TRY(serve(request, call));
        return Json::object();
      } else {
        const Response response = TRY(serve(request, call));
        return Json(response);
      }
    });
  }
  void add(std::string_view name, Handler handler) { handlers_[name] = std::move(handler); }

  const Handler* find(std::string_view name) const {
    const auto found = handlers_.find(name);
    return found == handlers_.end() ? nullptr : &found->second;
  }

 private:
  std::map<std::string_view, Handler> handlers_;
};

}  // namespace davit::agent
