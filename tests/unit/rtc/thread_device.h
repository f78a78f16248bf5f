#pragma once

#include "rtc/gpu/gpu_engine.h"

namespace davit::test {

std::unique_ptr<rtc::gpu::Device> thread_device(int groups);
// Its kernels neither run nor end.
std::unique_ptr<rtc::gpu::Device> hung_device();

// The GPU engine, with the kernels' own code on CPU threads: a thread for each resident group.
rtc::EngineMaker gpu_on_threads(rtc::gpu::Mode mode, int groups);

}  // namespace davit::test
