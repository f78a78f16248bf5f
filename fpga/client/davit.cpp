#include "fpga/client/davit.h"

#include <unistd.h>

#include <cstdlib>
#include <map>

#include "common/ipc/agent_calls.h"

// NOLINTNEXTLINE(readability-identifier-naming): C's spelling.
struct davit_answer {
  std::map<std::string, std::string, std::less<>> fields;
};

namespace davit {
namespace {

constexpr Duration kModuleTimeout = 10min;

// Outside any job, the process stands for itself.
std::uint32_t own_job() {
  for (const char* name : {"SLURM_JOB_ID", "DAVIT_JOB_ID"}) {
    const char* text = std::getenv(name);
    if (const auto id = parse_integer<std::uint32_t>(text != nullptr ? text : "")) return *id;
  }
  return ::getpid();
}

int status_for(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::conflict:
      return DAVIT_NEEDS_REBOOT;
    case ErrorKind::not_found:
      return DAVIT_UNKNOWN_MODULE;
    case ErrorKind::denied:
      return DAVIT_NO_CARD;
    case ErrorKind::unavailable:
      return DAVIT_UNAVAILABLE;
    default:
      return DAVIT_FAILED;
  }
}

// A step may have only some of its job's cards.
std::string first_own_card() {
  const char* listed = std::getenv("DAVIT_FPGA_BDF");
  const std::string cards = listed != nullptr ? listed : "";
  return cards.substr(0, cards.find(','));
}

int request_module(const char* module, const char* bdf, davit_answer& answer) {
  const auto reply = call_agent(RunDir::from_environment(), local::kLoadModule,
                                {JobId{own_job()}, printable(module != nullptr ? module : ""),
                                 printable(bdf != nullptr ? bdf : first_own_card())},
                                now() + kModuleTimeout);
  if (!reply) {
    answer.fields["message"] = reply.error().message;
    return status_for(reply.error().kind);
  }
  const Json members = *reply;
  for (const auto& [key, value] : members.items()) answer.fields[key] = value;
  return DAVIT_OK;
}

}  // namespace
}  // namespace davit

int davit_request_module(const char* module, const char* bdf, davit_answer** answer) try {
  if (answer != nullptr) *answer = nullptr;
  auto made = std::make_unique<davit_answer>();
  const int status = davit::request_module(module, bdf, *made);
  if (answer != nullptr) *answer = made.release();
  return status;
} catch (const std::exception&) {
  return DAVIT_FAILED;
}

const char* davit_answer_get(const davit_answer* answer, const char* key) {
  if (answer == nullptr || key == nullptr) return "";
  const auto found = answer->fields.find(key);
  return found == answer->fields.end() ? "" : found->second.c_str();
}

void davit_answer_free(davit_answer* answer) { delete answer; }
