#include "ckpt/program/program.h"

#include <fcntl.h>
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

void Program::reserve_memory() {
  if (auto pages = Pages::allocate(std::min(holders_.buffer_bytes(), spare_memory())))
    reserved_ = std::move(*pages);
}

void Program::give_up() {
  holders_.release();
  reserved_ = Pages();
}

Result<Kernels> Program::settle() {
  TRY(parts_.cards.check_movable());
  return holders_.hold();
}

Result<Program::Draft> Program::begin(const std::string& name, const Pages& memory) const {
  const Dataset dataset = TRY(checkpoints_.begin(name));
  Result<Fd> buffers =
      open_file(checkpoints_.files(dataset) / kBuffersName, O_WRONLY | O_CREAT, 0600);
  if (!buffers) checkpoints_.discard(dataset);
  return Draft{
      dataset, Spool(TRY(std::move(buffers)), memory.bytes()), {parts_.tools.folder(), root_}};
}

Result<> Program::save_stopped(Draft& draft) {
  const Path folder = checkpoints_.files(draft.dataset);
  ProgramState& state = draft.state;
  const std::vector<OpenForWriting> written =
      TRY(inspect_open_files(parts_.inherited, holders_.holders()));
  state.last_pid = TRY(last_pid());
  TRY(holders_.park());
  TRY(parts_.criu.dump(root_, folder));
  TRY(holders_.save(draft.buffers));
  state.holders = holders_.holders();
  state.cards = TRY(parts_.cards.save(folder));
  state.files = TRY(save_files(written, folder));
  state.outputs = TRY(mark_outputs(parts_.outputs));
  return expect_all_stopped();
}

Result<> Program::make_durable(Draft& draft) const {
  const Path folder = checkpoints_.files(draft.dataset);
  TRY(draft.buffers.flush());
  TRY(parts_.tools.copy_to(folder, !parts_.cards.empty()));
  TRY(save(folder / kStateName, draft.state, Survives::kill));
  TRY(save(parts_.job_folder / kClocksName, read_clocks(), Survives::power_loss));
  TRY(sync_uncopied(draft.state.files));
  for (const auto& output : parts_.outputs) TRY(output->sync());
  return checkpoints_.commit(draft.dataset);
}

Result<bool> Program::checkpoint(const std::string& name, const std::function<bool()>& ends) {
  const Pages memory = std::move(reserved_);
  Result<Draft> draft = begin(name, memory);
  if (!draft) {
    holders_.release();
    return fail(draft.error());
  }
  const Result<std::vector<pid_t>> stopped = stop_all();
  Result<> outcome = stopped.and_then([&](const std::vector<pid_t>& by_itself) {
    draft->state.stopped = by_itself;
    return save_stopped(*draft);
  });
  // Also before its end: the driver must see each card closed by the process that opened it.
  const Result<> returned = about("cannot give the program its cards back", holders_.unpark());

  if (outcome && ends) outcome = make_durable(*draft);
  if (outcome && ends && ends()) {
    std::ignore = replace_file(checkpoints_.end_mark(draft->dataset), "");
    kill_all();
    return true;
  }
  if (!returned) ::kill(-1, SIGKILL);
  if (stopped) continue_all_but(*stopped);
  holders_.release();
  if (outcome && !ends) outcome = make_durable(*draft);
  if (!outcome) checkpoints_.discard(draft->dataset);
  TRY(returned);
  TRY(outcome);
  return false;
}

}  // namespace davit::ckpt::program
