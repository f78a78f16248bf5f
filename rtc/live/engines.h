#pragma once

#include "common/text.h"
#include "rtc/core/engine.h"
#include "rtc/cpu/team.h"
#include "rtc/io/setup.h"
#include "rtc/live/ranks.h"

namespace davit::rtc {

// `gpu` counts round the GPUs that this process sees. A GPU that is not there is a fault: nothing
// falls back to the CPU.
EngineMaker engine_maker(EngineKind kind, const ThreadOptions& thread_options, int gpu = 0);
Result<std::unique_ptr<Engine>> start_engine(const EngineMaker& make, const EngineSetup& setup);

Result<> check_rank_count(const Model& model, Shard ranks);

// All ranks call this together, with their engine's `device_id`.
Result<> check_own_gpus(const Ranks& ranks, const std::string& id);
// The same, given each rank's.
Result<> check_distinct_gpus(const Strings& ids);

}  // namespace davit::rtc
