// The program's standard output or error, on its way to where the script has sent it.
//
// Slurm empties a requeued job's output file unless told to append, and so does a shell's `>`. So
// all output is also logged, and a resumed run makes the destination agree with its checkpoint.
#pragma once

#include <memory>
#include <thread>

#include "ckpt/program/model.h"
#include "common/mutex.h"
#include "common/os/subprocess.h"

namespace davit::ckpt::program {

class Output {
 public:
  // `job_file` is the job's output file, where a pipe such as srun's may lead.
  static Result<std::unique_ptr<Output>> open(int destination, const Path& log,
                                              const Path& job_file);
  Output(int destination, Fd log, Path job_file, Pipe pipe);
  Output(const Output&) = delete;
  ~Output() { std::ignore = finish(); }

  int pipe() const { return pipe_.write_end.get(); }

  // Before `start`. If the destination has kept its content, this removes what the program wrote
  // after `mark`. If not, it writes all before `mark` again. A damaged log fails with `invalid`,
  // and the output goes on from there.
  Result<> go_back_to(const OutputMark& mark);
  // Once the program has the pipe.
  void start();
  // For a program that stands still or has ended. Waits until all is passed on.
  Result<OutputMark> mark();
  Result<> sync() const;
  // For a program that has ended.
  Result<> finish();

 private:
  Result<Fd> open_destination_file() const;
  Result<> remove_lines(const Fd& file, const OutputMark& mark) const;
  bool has_reached(const Fd& file) const DAVIT_REQUIRES(mutex_);
  void pump();
  Result<> deliver(std::string_view piece);
  Result<> write_log() DAVIT_REQUIRES(mutex_);

  const Fd destination_;
  const Fd log_;
  const Path job_file_;
  Pipe pipe_;
  std::uint64_t pipe_inode_ = 0;

  Mutex mutex_;
  Condition changed_;
  bool passing_ DAVIT_GUARDED_BY(mutex_) = false;
  bool finishing_ DAVIT_GUARDED_BY(mutex_) = false;
  std::uint64_t logged_ DAVIT_GUARDED_BY(mutex_) = 0;
  std::uint64_t sum_ DAVIT_GUARDED_BY(mutex_) = 0;
  std::string unlogged_ DAVIT_GUARDED_BY(mutex_);  // While the disk is full.
  Result<> log_whole_ DAVIT_GUARDED_BY(mutex_);
  Result<> delivered_ DAVIT_GUARDED_BY(mutex_);
  std::thread thread_;
};

// One for both if they lead to the same place, which keeps their order.
std::size_t count_outputs();

}  // namespace davit::ckpt::program
