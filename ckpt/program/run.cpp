#include "ckpt/program/run.h"

#include <fcntl.h>
#include <unistd.h>

#include "ckpt/program/journal.h"
#include "ckpt/program/namespaces.h"
#include "ckpt/program/supervisor.h"
#include "ckpt/store/job_folder.h"
#include "ckpt/store/run_lock.h"
#include "common/ipc/script_end.h"
#include "common/os/layout.h"

namespace davit::ckpt::program {
namespace {

constexpr std::string_view kCannotHere = "checkpoints do not work on this node";

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::optional<JobId> own_job() {
  const auto id = parse_integer<std::uint32_t>(variable("SLURM_JOB_ID"));
  return id ? std::optional(JobId{*id}) : std::nullopt;
}

// Jobs that are none of Slurm's share the number 0.
Path folder_name(const Request& request) {
  return std::to_string(number(request.continued_job.value_or(own_job().value_or(JobId{}))));
}

Strings portable(const Strings& command) {
  std::vector<std::pair<std::string, std::string>> values;
  for (const char* name : {"DAVIT_FPGA_IMAGE", "DAVIT_FPGA_FILES", "DAVIT_FPGA_BDF"}) {
    values.emplace_back(name, variable(name));
  }
  for (const std::string& address : split(variable("DAVIT_FPGA_BDF"), ","))
    values.emplace_back("CARD", address);
  values.emplace_back("HOSTNAME", short_host_name());
  return without_node(command, values);
}

void block_signals(Origin& origin) {
  const sigset_t watched = watched_signals();
  ::sigprocmask(SIG_BLOCK, &watched, &origin.blocked);
  std::ignore = std::signal(SIGCHLD, SIG_DFL);  // Or no child could be waited for.
  origin.ignores_broken_pipes = std::signal(SIGPIPE, SIG_IGN) == SIG_IGN;
}

// It runs as the first process of the namespaces, in the folder of the user's jobs.
class Run {
 public:
  Run(const Request& request, const Origin& origin, Path shown_folder)
      : request_(request),
        origin_(origin),
        folder_(folder_name(request)),
        shown_folder_(std::move(shown_folder)),
        checkpoints_(folder_),
        job_(run_dir_, own_job(), shown_folder_),
        cards_(run_dir_, own_job().value_or(JobId{})) {}

  Result<int> carry_out(const Path& working_directory, const InheritedFiles& inherited) {
    const Result<> heard = job_.refresh(false);
    if (!heard && path_exists(run_dir_.socket())) {
      fmt::print(stderr, "davit: until the agent answers, checkpoints come only by --every: {}\n",
                 heard.error().message);
    }
    TRY(read_journal());
    const auto lock =
        RunLock::take(Prefix(folder_, ""), short_host_name(), variable("SLURM_JOB_ID"));
    if (!lock) {
      return fail("another `davit ckpt run` is using {}; a job runs one at a time, as one task",
                  shown_folder_.native());
    }
    const auto turn = take_turn(
        journal_, {portable(origin_.command), working_directory, run_name()}, checkpoints_.any());
    if (!turn)
      return fail("{}; run that, or remove {}", turn.error().message, shown_folder_.native());
    TRY(open_outputs(turn->index));
    Invocation& invocation = journal_.invocations[turn->index];
    if (turn->course == Course::skip) {
      TRY(rewind_outputs(outputs_, invocation.at_end));
      TRY(write_journal());
      return invocation.status;
    }
    if (turn->course == Course::start) checkpoints_.remove_after({});
    return finish(invocation, TRY(supervise(invocation, inherited)));
  }

 private:
  static std::uint32_t restarts() {
    return parse_integer<std::uint32_t>(variable("SLURM_RESTART_COUNT")).value_or(0);
  }

  static std::string run_name() {
    return own_job() ? fmt::format("{}.{}", number(*own_job()), restarts())
                     : std::to_string(random_token());
  }

  Result<> read_journal() {
    const auto stored = load<Journal>(folder_ / "journal");
    if (!stored && stored.error().kind != ErrorKind::not_found) {
      return fail("{}; to start afresh, remove {}", stored.error().message, shown_folder_.native());
    }
    const bool is_own = !request_.continued_job || request_.continued_job == own_job();
    if (!stored && !is_own) {
      return fail(ErrorKind::not_found,
                  "job {} has left no checkpoint in {}; give its --prefix, or see: davit ckpt list",
                  folder_.native(), shown_folder_.parent_path().parent_path().native());
    }
    const std::int64_t started_at_ms = job_.news().started_at_ms;
    if (stored && is_own && is_of_an_earlier_job(*stored, restarts(), started_at_ms)) {
      TRY(move_file(folder_, fmt::format("{}.earlier.{:x}", folder_.native(), random_token())));
    } else if (stored) {
      journal_ = *stored;
    }
    if (is_own)
      std::tie(journal_.restarts, journal_.started_at_ms) = std::pair(restarts(), started_at_ms);
    return make_user_folder(folder_);
  }

  Result<> write_journal() const {
    return save(folder_ / "journal", journal_, Survives::power_loss);
  }

  Result<> open_outputs(std::size_t index) {
    const std::size_t known = journal_.invocations[index].at_start.size();
    for (std::size_t stream = 0; stream < (known > 0 ? known : count_outputs()); ++stream) {
      const Path log = folder_ / fmt::format("output.{}.{}", index, stream + 1);
      if (known == 0) remove_file(log);
      outputs_.push_back(TRY(Output::open(stream == 0 ? STDOUT_FILENO : STDERR_FILENO, log,
                                          percent_decoded(job_.news().output))));
    }
    return {};
  }

  Result<Ending> supervise(Invocation& invocation, const InheritedFiles& inherited) {
    Strings damage;
    const std::optional<Dataset> newest = TRY(checkpoints_.newest_good(damage));
    for (const std::string& line : damage) fmt::print(stderr, "davit: {}\n", printable(line));
    const Path saved = newest ? checkpoints_.files(*newest) : Path();
    const ProgramState state =
        newest ? TRY(load<ProgramState>(saved / kStateName)) : ProgramState();
    const Tools tools = TRY(newest ? Tools::set_up(state.tools, saved)
                                   : Tools::set_up(Tools::installed(), Tools::installed()));
    const Criu criu = TRY(about(kCannotHere, Criu::find(tools)));
    Program program({folder_, tools, criu, inherited, outputs_, cards_},
                    TRY(TrackerLinks::listen(tools.folder())));
    Fd script_end;
    if (auto socket = listen_for_script_end(run_dir_, own_job().value_or(JobId{})))
      script_end = std::move(*socket);
    if (newest) {
      TRY(write_journal());
      if (const Result<> resumed = program.resume(*newest, state); !resumed) {
        return fail("cannot resume from checkpoint {}: {}. It stays in {}, for --job {}",
                    newest->key.id, resumed.error().message, shown_folder_.native(),
                    folder_.native());
      }
      if (!own_job()) fmt::print(stderr, "davit: resumed from checkpoint {}\n", newest->key.id);
    } else {
      TRY(about(kCannotHere, criu.try_out()));
      checkpoints_.remove_after({});
      TRY(rewind_outputs(outputs_, invocation.at_start));
      invocation.at_start = TRY(mark_outputs(outputs_));
      TRY(write_journal());
    }
    const Result<> movable = cards_.check_movable();
    if (!newest) TRY(program.start(origin_));
    Supervisor supervisor(
        program, job_, std::move(script_end),
        {printable(Path(origin_.command[0]).filename().native()), request_.interval,
         fmt::format("to go on in another job, add --job {}", folder_.native())});
    if (!movable)
      supervisor.complain("no checkpoint, and the program runs on: " + movable.error().message);
    return supervisor.run();
  }

  // A failure keeps the checkpoints, since its cause may be the node's, such as a broken card.
  Result<int> finish(Invocation& invocation, Ending ending) {
    kill_all();
    for (const auto& output : outputs_) TRY(output->finish());
    if (ending.interrupted) return ending.status;
    invocation.status = ending.status;
    invocation.done = ending.status == 0;
    invocation.at_end = mark_outputs(outputs_).value_or(std::vector<OutputMark>());
    if (!own_job() && !request_.continued_job) {
      remove_tree(folder_);
      return ending.status;
    }
    if (const Result<> noted = write_journal(); !noted) {
      fmt::print(stderr, "davit: a requeue would repeat the program: {}\n", noted.error().message);
    }
    if (invocation.done) checkpoints_.remove_after({});
    return ending.status;
  }

  const Request& request_;
  const Origin& origin_;
  const RunDir run_dir_ = RunDir::from_environment();
  const Path folder_;
  const Path shown_folder_;
  const Checkpoints checkpoints_;
  JobLink job_;
  JobCards cards_;
  Journal journal_;
  Outputs outputs_;
};

}  // namespace

Result<int> run_program(const Request& request, Strings command) {
  Origin origin{std::move(command)};
  block_signals(origin);
  std::error_code error;
  const Path working_directory = std::filesystem::current_path(error);
  const Path prefix = std::filesystem::canonical(request.prefix, error);
  if (error)
    return fail("cannot keep checkpoints in {}: {}", request.prefix.native(), error.message());
  const Path folder = jobs_folder(prefix) / folder_name(request);
  // They only have to be no earlier than those of the checkpoint that will be chosen.
  const auto clocks = load<Clocks>(folder / kClocksName);
  if (const auto status = TRY(
          about(kCannotHere, enter_namespaces(clocks ? std::optional(*clocks) : std::nullopt)))) {
    return *status;
  }
  const InheritedFiles inherited = TRY(InheritedFiles::adopt());
  origin.folder = TRY(open_file(".", O_PATH));
  TRY(enter_jobs_folder(prefix));
  Run run(request, origin, folder);
  Result<int> status = run.carry_out(working_directory, inherited);
  kill_all();
  return status;
}

Result<int> check_host() {
  Origin origin;
  block_signals(origin);
  if (const auto status = TRY(enter_namespaces(std::nullopt))) return *status;
  const Tools tools = TRY(Tools::set_up(Tools::installed(), Tools::installed()));
  TRY(TRY(Criu::find(tools)).try_out());
  return 0;
}

}  // namespace davit::ckpt::program
