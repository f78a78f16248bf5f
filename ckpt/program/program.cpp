#include "ckpt/program/program.h"

#include <unistd.h>

#include "ckpt/program/namespaces.h"
#include "ckpt/program/written_files.h"

namespace davit::ckpt::program {
namespace {

// First, so that it sees XRT's calls as XRT makes them.
Strings environment_for(const Tools& tools, const JobCards& cards) {
  if (cards.empty()) return environment_with({});
  const char* others = std::getenv("LD_PRELOAD");
  return environment_with(
      {fmt::format("LD_PRELOAD={}{}{}", tools.tracker().native(), others != nullptr ? ":" : "",
                   others != nullptr ? others : "")});
}

}  // namespace

Result<std::vector<OutputMark>> mark_outputs(const Outputs& outputs) {
  std::vector<OutputMark> marks;
  for (const auto& output : outputs) marks.push_back(TRY(output->mark()));
  return marks;
}

Result<> rewind_outputs(const Outputs& outputs, const std::vector<OutputMark>& marks) {
  for (std::size_t index = 0; index < std::min(outputs.size(), marks.size()); ++index) {
    Result<> rewound = outputs[index]->go_back_to(marks[index]);
    if (!rewound && rewound.error().kind != ErrorKind::invalid) return rewound;
    if (!rewound)
      fmt::print(stderr, "davit: {}, so that may be missing here\n", rewound.error().message);
  }
  return {};
}

Result<> Program::start(const Origin& origin) {
  Strings command = origin.command;
  command.insert(command.begin(), parts_.tools.parent());
  const int out = parts_.outputs.front()->pipe();
  const int err = parts_.outputs.back()->pipe();
  root_ = TRY(start_tree(command, environment_for(parts_.tools, parts_.cards), [&] {
    ::dup2(out, STDOUT_FILENO);
    ::dup2(err, STDERR_FILENO);
    if (::fchdir(origin.folder.get()) != 0) ::_exit(126);
    std::ignore = std::signal(SIGPIPE, origin.ignores_broken_pipes ? SIG_IGN : SIG_DFL);
    ::sigprocmask(SIG_SETMASK, &origin.blocked, nullptr);
  }));
  for (const auto& output : parts_.outputs) output->start();
  return {};
}

Result<> Program::resume(const Dataset& checkpoint, const ProgramState& state) {
  const Path folder = checkpoints_.files(checkpoint);
  TRY(parts_.cards.take_over(state.cards, folder));
  for (const WrittenFile& file : state.files) {
    TRY(about("cannot put back " + printable(file.path),
              put_back(file, folder, parts_.job_folder / "undone")));
  }
  std::vector<std::pair<int, std::uint64_t>> pipes;
  for (std::size_t index = 0; index < std::min(state.outputs.size(), parts_.outputs.size());
       ++index) {
    pipes.emplace_back(parts_.outputs[index]->pipe(), state.outputs[index].pipe);
  }
  TRY(parts_.criu.restore(folder, pipes));
  root_ = state.root;
  TRY(holders_.rebuild(state.holders, folder));
  // They rest on output that is about to be cut from the log.
  checkpoints_.remove_after(checkpoint.key);
  if (!path_exists(checkpoints_.end_mark(checkpoint))) {
    fmt::print(
        stderr,
        "davit: going back to checkpoint {} of {}; files that were not open then stay as the "
        "program left them later\n",
        checkpoint.key.id, format_time(from_unix_ms(checkpoint.created_ms)));
  }
  remove_file(checkpoints_.end_mark(checkpoint));
  TRY(rewind_outputs(parts_.outputs, state.outputs));
  for (const auto& output : parts_.outputs) output->start();
  TRY(set_last_pid(state.last_pid));
  continue_all_but(state.stopped);
  holders_.release();
  return {};
}

void Program::signal(int number) const { ::kill(root_, number); }

std::optional<int> Program::poll() {
  holders_.tend();
  return reap(root_);
}

Result<Kernels> Program::settle() {
  TRY(parts_.cards.check_movable());
  return holders_.hold();
}

Result<ProgramState> Program::save_stopped(const Path& folder, std::vector<pid_t> stopped) {
  const std::vector<OpenForWriting> written =
      TRY(inspect_open_files(parts_.inherited, holders_.holders()));
  ProgramState state{parts_.tools.folder(), root_, TRY(last_pid()), std::move(stopped)};
  TRY(holders_.park());
  TRY(parts_.criu.dump(root_, folder));
  TRY(holders_.save(folder));
  state.holders = holders_.holders();
  state.cards = TRY(parts_.cards.save(folder));
  state.files = TRY(save_files(written, folder));
  state.outputs = TRY(mark_outputs(parts_.outputs));
  TRY(expect_all_stopped());
  return state;
}

Result<> Program::make_durable(const Dataset& dataset, const ProgramState& state) const {
  const Path folder = checkpoints_.files(dataset);
  TRY(parts_.tools.copy_to(folder, !parts_.cards.empty()));
  TRY(save(folder / kStateName, state, Survives::kill));
  TRY(save(parts_.job_folder / kClocksName, read_clocks(), Survives::power_loss));
  TRY(sync_uncopied(state.files));
  for (const auto& output : parts_.outputs) TRY(output->sync());
  return checkpoints_.commit(dataset);
}

Result<bool> Program::checkpoint(const std::string& name, const std::function<bool()>& ends) {
  const Result<Dataset> dataset = checkpoints_.begin(name);
  const Result<std::vector<pid_t>> stopped =
      dataset.and_then([](const Dataset&) { return stop_all(); });
  const Result<ProgramState> state = stopped.and_then([&](const std::vector<pid_t>& own) {
    return save_stopped(checkpoints_.files(*dataset), own);
  });
  // Also before its end: the driver must see each card closed by the process that opened it.
  const Result<> returned = about("cannot give the program its cards back", holders_.unpark());
  const auto commit = [&] {
    return state.and_then([&](const auto& saved) { return make_durable(*dataset, saved); });
  };

  Result<> outcome = ends ? commit() : Result<>();
  if (ends && outcome && ends()) {
    std::ignore = replace_file(checkpoints_.end_mark(*dataset), "");
    kill_all();
    return true;
  }
  if (!returned) ::kill(-1, SIGKILL);
  if (stopped) continue_all_but(*stopped);
  holders_.release();
  if (!ends) outcome = commit();
  if (!outcome && dataset) checkpoints_.discard(*dataset);
  TRY(returned);
  TRY(outcome);
  return false;
}

}  // namespace davit::ckpt::program
