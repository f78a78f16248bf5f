// Cards for a command or a job where there is no Slurm plugin to hand them out.

#include <unistd.h>

#include <thread>

#include "cli/framework/manager_call.h"
#include "cli/framework/output.h"
#include "common/ipc/agent_calls.h"
#include "common/ipc/domain_calls.h"
#include "common/model/card_environment.h"
#include "common/model/launch_json.h"
#include "common/os/subprocess.h"

namespace davit::cli {
namespace {

constexpr Duration kLeaseTimeout = 10min;

auto job_variables(const JobFile& job, std::uint32_t id, const RunDir& run_dir) {
  auto variables = card_variables(job);
  variables.emplace_back("DAVIT_JOB_ID", std::to_string(id));
  if (run_dir.path() != kDefaultRunDir) {
    variables.emplace_back("DAVIT_RUN_DIR", std::filesystem::absolute(run_dir.path()));
  }
  return variables;
}

Result<JobFile> await_cards(const Arguments& arguments, const RunDir& run_dir) {
  const Json wish{{"job", ::getpid()},
                  {"firmware", arguments.firmware},
                  {"modules", printable(arguments.modules)},
                  {"cards", arguments.card_count}};
  for (std::string told;; std::this_thread::sleep_for(500ms)) {
    const auto answer = call_agent(run_dir, "fpga.run", wish, now() + kLeaseTimeout);
    if (answer) return decode<JobFile>(answer->body.at("job"));
    const auto& [kind, message] = answer.error();
    if (kind != ErrorKind::unavailable || arguments.no_wait || !path_exists(run_dir.socket())) {
      return fail(answer.error());
    }
    if (std::exchange(told, message) != message)
      fmt::print(stderr, "davit: waiting: {}\n", printable(message));
  }
}

std::string shell_quoted(const std::string& text) {
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
  return quoted + "'";
}

Result<JobFile> given_to_job(const RunDir& run_dir, JobId id) {
  JobFile job = TRY(run_dir.read_job(id));
  if (!job.error.empty()) return fail("{}", job.error);
  return job;
}

}  // namespace

// The lease belongs to this process, so it passes to the command and ends with it.
Result<> run_with_cards(const Arguments& arguments) {
  const RunDir run_dir = TRY(agent_run_dir(arguments));
  const JobFile job = TRY(await_cards(arguments, run_dir));
  for (const auto& [name, value] : job_variables(job, ::getpid(), run_dir)) {
    value ? ::setenv(name, value->c_str(), 1) : ::unsetenv(name);
  }
  ::execvp(arguments.command.at(0).c_str(), exec_array(arguments.command).data());
  return fail_errno("cannot run {}", arguments.command[0]);
}

Result<> begin_job(const Arguments& arguments) {
  const RunDir run_dir = TRY(agent_run_dir(arguments));
  const JobId id{arguments.job.value()};
  if (::geteuid() != 0) return fail("only root may do this");
  run_dir.remove_job(id);
  TRY(ask_agent_to_prepare(run_dir, id, now() + TRY(parse_duration(arguments.prolog_timeout))));
  const JobFile job = TRY(given_to_job(run_dir, id));
  print_change(arguments,
               fmt::format("job {} has {}", number(id), counted(job.cards.size(), "card")),
               {{"cards", job.cards}});
  return {};
}

Result<> end_job(const Arguments& arguments) {
  const RunDir run_dir = TRY(agent_run_dir(arguments));
  const JobId id{arguments.job.value()};
  TRY(ask_agent_to_release(run_dir, id, now() + 10s));
  run_dir.remove_job(id);
  return {};
}

Result<> print_job_environment(const Arguments& arguments) {
  const RunDir run_dir = TRY(agent_run_dir(arguments));
  const JobFile job = TRY(given_to_job(run_dir, JobId{arguments.job.value()}));
  if (job.cards.empty()) return fail("job {} has no card on this host", *arguments.job);
  Json json;
  std::string text;
  for (const auto& [name, value] : job_variables(job, *arguments.job, run_dir)) {
    json[name] = value;
    text += value ? fmt::format("export {}={}\n", name, shell_quoted(*value))
                  : fmt::format("unset {}\n", name);
  }
  arguments.json ? print_json(json) : fmt::print("{}", text);
  return {};
}

}  // namespace davit::cli
