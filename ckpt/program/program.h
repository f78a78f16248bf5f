// The user's program: how it is started, saved and brought back.
#pragma once

#include "ckpt/program/card_holders.h"
#include "ckpt/program/checkpoints.h"
#include "ckpt/program/criu.h"
#include "ckpt/program/open_files.h"
#include "ckpt/program/output.h"

namespace davit::ckpt::program {

using Outputs = std::vector<std::unique_ptr<Output>>;

Result<std::vector<OutputMark>> mark_outputs(const Outputs& outputs);
// Only warns of a damaged log, since the program's own state does not depend on it.
Result<> rewind_outputs(const Outputs& outputs, const std::vector<OutputMark>& marks);

// What the program starts with, which is what `davit ckpt run` itself was given.
struct Origin {
  Strings command;
  Fd folder;
  sigset_t blocked{};
  bool ignores_broken_pipes = false;
};

class Program {
 public:
  // The parts outlive it.
  struct Parts {
    Path job_folder;
    const Tools& tools;
    const Criu& criu;
    const InheritedFiles& inherited;
    const Outputs& outputs;
    JobCards& cards;
  };
  Program(Parts parts, TrackerLinks links)
      : parts_(std::move(parts)),
        checkpoints_(parts_.job_folder),
        holders_(std::move(links), parts_.cards) {}

  Result<> start(const Origin& origin);
  Result<> resume(const Dataset& checkpoint, const ProgramState& state);

  void signal(int number) const;
  // Its exit status, once it has ended.
  std::optional<int> poll();
  std::uint64_t memory_bytes() { return resident_bytes() + holders_.buffer_bytes(); }

  // Shortens the pause of the next checkpoint, if the program is to go on after it.
  void reserve_memory();
  // The first step of a checkpoint, to be repeated until the kernels are idle or `give_up` is
  // called.
  Result<Kernels> settle();
  void give_up();
  // With `ends`, the program stands still until the checkpoint is durable, and is then ended if
  // that says so. Returns whether it was. After a failure the program runs on.
  Result<bool> checkpoint(const std::string& name, const std::function<bool()>& ends);

 private:
  struct Draft {
    Dataset dataset;
    Spool buffers;
    ProgramState state;
  };
  Result<Draft> begin(const std::string& name, const Pages& memory) const;
  Result<> save_stopped(Draft& draft);
  Result<> make_durable(Draft& draft) const;

  Parts parts_;
  Checkpoints checkpoints_;
  CardHolders holders_;
  Pages reserved_;
  pid_t root_ = 0;
};

inline constexpr const char* kStateName = "program";
inline constexpr const char* kClocksName = "clocks";

}  // namespace davit::ckpt::program
