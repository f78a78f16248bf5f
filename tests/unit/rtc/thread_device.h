#pragma once

#include "rtc/gpu/gpu_engine.h"

namespace davit::test {

// The GPU engine, with the kernels' own code on CPU threads: a thread for each resident group.
rtc::EngineMaker gpu_on_threads(rtc::gpu::Mode mode, int groups);

}  // namespace davit::test
