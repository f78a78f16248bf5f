#pragma once

#include "rtc/core/engine.h"
#include "rtc/cpu/team.h"
#include "rtc/io/setup.h"

namespace davit::rtc {

// `gpu` counts round the GPUs that this process sees. A GPU that is not there is a fault: nothing
// falls back to the CPU.
EngineMaker engine_maker(EngineKind kind, const ThreadOptions& thread_options, int gpu = 0);
Result<std::unique_ptr<Engine>> start_engine(const EngineMaker& make, const EngineSetup& setup);

Result<> check_rank_count(const Model& model, Shard ranks);

// Reads, checks and folds matrices on `threads` threads, and puts them in one of the engine's
// banks.
Result<Terms> load_matrices(const Setup& setup, const Plan& plan, const MatrixFiles& files,
                            int threads, Engine& engine, int bank);

// The streams of one rank's sensors.
class Inputs {
 public:
  static Result<Inputs> open(const Setup& setup, const Plan& plan, PacketCounts& counts);

  std::vector<Ring> rings() const;
  void receive(std::optional<FrameNumber> last) const {
    for (const auto& receiver : receivers_) receiver->receive(last);
  }

 private:
  std::vector<std::unique_ptr<Receiver>> receivers_;
};

// Numbers commands and sends them.
class Output {
 public:
  static Result<Output> open(const Setup& setup);
  bool is_open() const { return sender_ != nullptr; }
  bool send(std::span<const float> command, Origin origin);

 private:
  std::unique_ptr<Sender> sender_;
  FrameNumber number_ = 0;
};

}  // namespace davit::rtc
