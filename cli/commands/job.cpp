// Cards for a command or a job where there is no Slurm plugin to hand them out.

#include <unistd.h>

#include <thread>

#include "cli/commands/commands.h"
#include "cli/commands/shared_options.h"
#include "cli/framework/client.h"
#include "cli/framework/output.h"
#include "common/ipc/agent_calls.h"
#include "common/model/card_environment.h"
#include "common/os/card_view.h"
#include "common/os/subprocess.h"

namespace davit::cli {
namespace {

constexpr Duration kLeaseTimeout = 10min;

auto job_variables(const JobFile& job, std::uint32_t id, const RunDir& run_dir) {
  auto variables = card_variables(job, job.cards);
  variables.emplace_back("DAVIT_JOB_ID", std::to_string(id));
  if (run_dir.path() != kDefaultRunDir) {
    variables.emplace_back("DAVIT_RUN_DIR", std::filesystem::absolute(run_dir.path()));
  }
  return variables;
}

Result<JobFile> await_cards(const RunDir& run_dir, const local::RunRequest& request, bool no_wait) {
  for (std::string told;; std::this_thread::sleep_for(500ms)) {
    const auto answer = call_agent(run_dir, local::kLeaseToProcess, request, now() + kLeaseTimeout);
    if (answer) return answer->job;
    const auto& [kind, message] = answer.error();
    if (kind != ErrorKind::unavailable || no_wait || !path_exists(run_dir.socket())) {
      return fail(answer.error());
    }
    if (std::exchange(told, message) != message)
      fmt::print(stderr, "davit: waiting: {}\n", printable(message));
  }
}

// The cards are the command's even if it must then open them by address.
void hide_other_cards(const JobFile& job) {
  Strings others = cards_in_view();
  std::erase_if(others, [&](const std::string& card) { return contains(job.cards, card); });
  if (others.empty()) return;
  if (const Result<> hidden = hide_cards_from_self(others); !hidden) {
    fmt::print(stderr, "davit: warning: device 0 may not be yours, so open $DAVIT_FPGA_BDF: {}\n",
               hidden.error().message);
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

// The lease belongs to this process, so it passes to the command and ends with it.
struct RunWithCards {
  std::string firmware;
  std::string modules;
  int cards = 1;
  bool no_wait = false;
  Strings words;

  void declare(const CommandSpec& command) {
    take_job_firmware(command, firmware, modules);
    command.option("--cards", cards, "How many").within(1, 256).shows_default();
    command.flag("--no-wait", no_wait, "Fail if they are taken");
    command.option("command", words, "Put -- before it").required();
  }

  Result<> run(const Arguments& arguments) const {
    const RunDir run_dir = TRY(agent_run_dir(arguments));
    const JobFile job = TRY(await_cards(
        run_dir, {static_cast<JobId>(::getpid()), firmware, printable(modules), cards}, no_wait));
    for (const auto& [name, value] : job_variables(job, ::getpid(), run_dir)) {
      value ? ::setenv(name, value->c_str(), 1) : ::unsetenv(name);
    }
    hide_other_cards(job);
    const Strings command = arguments.command_from(words);
    ::execvp(command[0].c_str(), exec_array(command).data());
    return fail_errno("cannot run {}", command[0]);
  }
};

struct BeginJob {
  std::uint32_t job_number = 0;
  std::string timeout = "10m";

  void declare(const CommandSpec& command) {
    command.option("--timeout", timeout, "Send the job back after this long")
        .parses_as(parse_duration)
        .shows_default();
    command.option("id", job_number, "The job's number").required();
  }

  Result<> run(const Arguments& arguments) const {
    const RunDir run_dir = TRY(agent_run_dir(arguments));
    const JobId id{job_number};
    if (::geteuid() != 0) return fail("only root may do this");
    run_dir.remove_job(id);
    TRY(ask_agent_to_prepare(run_dir, id, now() + TRY(parse_duration(timeout))));
    const JobFile job = TRY(given_to_job(run_dir, id));
    print_change(arguments,
                 fmt::format("job {} has {}", number(id), counted(job.cards.size(), "card")),
                 {{"cards", job.cards}});
    return {};
  }
};

struct EndJob {
  std::uint32_t job_number = 0;

  void declare(const CommandSpec& command) {
    command.option("id", job_number, "The job's number").required();
  }

  Result<> run(const Arguments& arguments) const {
    const RunDir run_dir = TRY(agent_run_dir(arguments));
    const JobId id{job_number};
    TRY(ask_agent_to_release(run_dir, id, now() + 10s));
    run_dir.remove_job(id);
    return {};
  }
};

struct PrintJobEnvironment {
  std::uint32_t job_number = 0;

  void declare(const CommandSpec& command) {
    command.option("id", job_number, "The job's number").required();
  }

  Result<> run(const Arguments& arguments) const {
    const RunDir run_dir = TRY(agent_run_dir(arguments));
    const JobFile job = TRY(given_to_job(run_dir, JobId{job_number}));
    if (job.cards.empty()) return fail("job {} has no card on this host", job_number);
    Json json;
    std::string text;
    for (const auto& [name, value] : job_variables(job, job_number, run_dir)) {
      json[name] = value;
      text += value ? fmt::format("export {}={}\n", name, shell_quoted(*value))
                    : fmt::format("unset {}\n", name);
    }
    arguments.json ? print_json(json) : fmt::print("{}", text);
    return {};
  }
};

}  // namespace

void add_job_commands(const CommandSpec& root) {
  add_command<RunWithCards>(root, "run",
                            "Run a command with cards, on a host without a batch system");
  const CommandSpec job = root.group("job", "For the scripts of a batch system other than Slurm");
  add_command<BeginJob>(job, "begin", "Lease and program a job's cards");
  add_command<EndJob>(job, "end", "Release them");
  add_command<PrintJobEnvironment>(job, "env", "Print the job's variables, for eval");
}

}  // namespace davit::cli
