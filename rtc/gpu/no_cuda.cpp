// In the place of cuda_device.cu where there is no nvcc.
#include "rtc/gpu/device.h"

namespace davit::rtc::gpu {

OpenedDevice open_cuda_device(int /*index*/) {
  return {nullptr, "this build has no CUDA; configure it again where CMake finds nvcc"};
}

}  // namespace davit::rtc::gpu
