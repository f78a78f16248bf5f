#include "common/ipc/calls.h"

#include "common/text.h"

namespace davit {

Result<> Call::require_administrator() const {
  if (!caller.administrator.empty()) return {};
  return fail(ErrorKind::denied, "only an administrator may do this");
}

Result<Json> dispatch(const CallTable& table, const Call& call) {
  const auto found = table.find(call.name);
  if (found == table.end()) return unknown_call(call.name);
  // A caller chooses the body, and must not be able to end a daemon with it.
  try {
    Json answer = TRY(found->second(call));
    return answer.is_null() ? Json::object() : answer;
  } catch (const Json::exception& error) {
    return fail(ErrorKind::invalid, "{}: unexpected content: {}", call.name, error.what());
  }
}

Failure unknown_call(std::string_view name) {
  return fail(ErrorKind::invalid, R"(unknown call "{}"; is the other side built without it?)",
              printable(name.substr(0, 80)));
}

}  // namespace davit
