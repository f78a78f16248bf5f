#pragma once

#include "rtc/core/engine.h"
#include "rtc/gpu/device.h"

namespace davit::rtc::gpu {

// Both give the same bits.
enum class Mode {
  resident,  // One kernel that stays, steered through flags. The loop makes no call into CUDA.
  plain,     // A few launches a block.
};

EngineOrFault make_gpu_engine(const EngineSetup& setup, OpenedDevice opened, Mode mode);

}  // namespace davit::rtc::gpu
