#pragma once

#include "rtc/core/engine.h"
#include "rtc/cpu/team.h"

namespace davit::rtc {

// One thread sums a row, always in the same order, so the bits do not depend on how many there are.
std::unique_ptr<Engine> make_cpu_engine(const EngineSetup& setup,
                                        const ThreadOptions& thread_options = {});

}  // namespace davit::rtc
