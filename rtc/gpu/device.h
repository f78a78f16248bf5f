#pragma once

#include <memory>

#include "rtc/gpu/products.h"

namespace davit::rtc::gpu {

// What the GPU engine needs of CUDA. The first failure sticks: from then on calls do nothing and
// pointers are null, and `fault` tells. Memory lasts as long as the device, since to free any would
// wait for the resident kernel.
class Device {
 public:
  virtual ~Device() = default;

  // Zeroed.
  virtual void* allocate(std::size_t bytes) = 0;
  // Lets the GPU reach page-aligned host memory, and returns the GPU's address for it.
  virtual void* share(void* host, std::size_t bytes) = 0;
  // Returns when it is done, or fails after some seconds. It may run on a second thread, beside a
  // kernel.
  virtual void upload(void* to, const void* from, std::size_t bytes) = 0;

  // How many groups can stay on the GPU together, for ever. 0 if it allows no such kernel.
  virtual int resident_groups() = 0;
  virtual void start_resident(const Work& work, int groups) = 0;
  // Launches run in order.
  virtual void launch(const Work& work, const Launch& launch, int groups) = 0;
  // Whether all kernels have ended, or the device has failed. It never waits.
  virtual bool idle() = 0;
  // The same for all processes that use this GPU.
  virtual std::string id() = 0;

  virtual Fault fault() = 0;
};

struct OpenedDevice {
  std::unique_ptr<Device> device;
  Fault fault;
};

// The `index`th of the visible GPUs, counted round.
OpenedDevice open_cuda_device(int index);

}  // namespace davit::rtc::gpu
