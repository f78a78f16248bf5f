// All that only a real GPU can run: the Group on a thread block, and the calls into CUDA.
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cuda/atomic>
#include <vector>

#include "rtc/core/waiting.h"
#include "rtc/gpu/device.h"
#include "rtc/gpu/resident.h"

namespace davit::rtc::gpu {
namespace {

// With 128 threads, this leaves a thread 80 registers, and gives the 469 panels of an ELT's mirror
// a group each on an A100 too.
constexpr int kGroupsPerMultiprocessor = 6;

struct BlockGroup {
  int index;
  int count;
  Scratch* scratch;

  template <class F>
  __device__ void each(const F& f) {
    f(static_cast<int>(threadIdx.x));
    __syncthreads();
  }
  // The barriers also carry the one thread's acquire and release to and from the others.
  template <class F>
  __device__ Flag one(const F& f) {
    __syncthreads();
    if (threadIdx.x == 0) scratch->result = f();
    __syncthreads();
    return scratch->result;
  }
  __device__ void pause() { __nanosleep(100); }

  template <class T>
  __device__ static T fresh(const T* at) {
    return __ldcv(at);
  }
  __device__ static Words fresh(const Words* at) {
    const uint4 words = __ldcv(reinterpret_cast<const uint4*>(at));
    return {{words.x, words.y, words.z, words.w}};
  }
  template <class T>
  __device__ static T shared(const T* at) {
    return __ldcg(at);
  }
  __device__ static Words shared(const Words* at) {
    const uint4 words = __ldcg(reinterpret_cast<const uint4*>(at));
    return {{words.x, words.y, words.z, words.w}};
  }

  // A matrix is read once a frame, so it should not push the rest out of the cache.
  struct Floats {
    float4 low, high;
  };
  __device__ static uint4 eight(const Half* at) {
    return __ldcs(reinterpret_cast<const uint4*>(at));
  }
  __device__ static uint2 eight(const std::int8_t* at) {
    return __ldcs(reinterpret_cast<const uint2*>(at));
  }
  __device__ static Floats eight(const float* at) {
    const auto* fours = reinterpret_cast<const float4*>(at);
    return {__ldcs(fours), __ldcs(fours + 1)};
  }
  __device__ static void add(float* sums, const uint4& halves, float x) {
    const unsigned pairs[] = {halves.x, halves.y, halves.z, halves.w};
    for (int i = 0; i < kRowsEach; ++i) {
      const auto bits = static_cast<unsigned short>(pairs[i / 2] >> i % 2 * 16);
      sums[i] = fmaf(__half2float(__ushort_as_half(bits)), x, sums[i]);
    }
  }
  // A conversion from an integer is slow. So the byte, plus 128, becomes the low end of 2^23.
  __device__ static void add(float* sums, const uint2& bytes, float x) {
    const unsigned fours[] = {bytes.x ^ 0x80808080U, bytes.y ^ 0x80808080U};
    for (int i = 0; i < kRowsEach; ++i) {
      const float raised = __uint_as_float(__byte_perm(fours[i / 4], 0x4b000000U, 0x7440U + i % 4));
      sums[i] = fmaf(raised - (0x1p23F + 128), x, sums[i]);
    }
  }
  __device__ static void add(float* sums, const Floats& v, float x) {
    const float values[] = {v.low.x,  v.low.y,  v.low.z,  v.low.w,
                            v.high.x, v.high.y, v.high.z, v.high.w};
    for (int i = 0; i < kRowsEach; ++i) sums[i] = fmaf(values[i], x, sums[i]);
  }

  using OnDevice = cuda::atomic_ref<Flag, cuda::thread_scope_device>;
  using WithHost = cuda::atomic_ref<Flag, cuda::thread_scope_system>;
  __device__ static Flag read(Flag* at) { return OnDevice(*at).load(cuda::memory_order_acquire); }
  __device__ static void write(Flag* at, Flag value) {
    OnDevice(*at).store(value, cuda::memory_order_release);
  }
  __device__ static Flag count_up(Flag* at) {
    return OnDevice(*at).fetch_add(1, cuda::memory_order_acq_rel) + 1;
  }
  // It also releases the writes to the host that came before.
  __device__ static Flag count_up_host(Flag* at) {
    return WithHost(*at).fetch_add(1, cuda::memory_order_acq_rel) + 1;
  }
  __device__ static Flag read_host(Flag* at) {
    return WithHost(*at).load(cuda::memory_order_acquire);
  }
  __device__ static void write_host(Flag* at, Flag value) {
    WithHost(*at).store(value, cuda::memory_order_release);
  }
};

__global__ void __launch_bounds__(kThreads, kGroupsPerMultiprocessor)
    resident_kernel(const __grid_constant__ Work work) {
  __shared__ Scratch scratch;
  BlockGroup group{static_cast<int>(blockIdx.x), static_cast<int>(gridDim.x), &scratch};
  run_resident(group, work);
}

__global__ void __launch_bounds__(kThreads, kGroupsPerMultiprocessor)
    plain_kernel(const __grid_constant__ Work work, const Launch launch) {
  __shared__ Scratch scratch;
  BlockGroup group{static_cast<int>(blockIdx.x), static_cast<int>(gridDim.x), &scratch};
  run_launch(group, work, launch);
}

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(int index) : index_(index) {
    // The default stream would wait for the resident kernel.
    for (cudaStream_t* stream : {&kernels_, &uploads_}) {
      if (usable()) note(cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking));
    }
    if (usable()) note(cudaMallocHost(&staging_, kPiece));
  }

  ~CudaDevice() override {
    cudaSetDevice(index_);
    for (cudaStream_t stream : {kernels_, uploads_}) {
      if (stream == nullptr) continue;
      cudaStreamSynchronize(stream);
      cudaStreamDestroy(stream);
    }
    if (staging_ != nullptr) cudaFreeHost(staging_);
    for (void* memory : allocated_) cudaFree(memory);
    for (void* memory : shared_) cudaHostUnregister(memory);
  }

  void* allocate(std::size_t bytes) override {
    void* memory = nullptr;
    if (!usable() || !note(cudaMalloc(&memory, std::max<std::size_t>(bytes, 1)))) return nullptr;
    allocated_.push_back(memory);
    note(cudaMemsetAsync(memory, 0, bytes, uploads_));
    await_uploads();
    return memory;
  }

  void* share(void* host, std::size_t bytes) override {
    void* memory = nullptr;
    if (!usable() || !note(cudaHostRegister(host, bytes, cudaHostRegisterMapped))) return nullptr;
    shared_.push_back(host);
    note(cudaHostGetDevicePointer(&memory, host, 0));
    return memory;
  }

  // In pieces, which leaves the bus to the pixels in between. They come from pinned memory, since a
  // copy from any other may wait for the resident kernel.
  void upload(void* to, const void* from, std::size_t bytes) override {
    for (std::size_t at = 0; at < bytes && usable(); at += kPiece) {
      const std::size_t piece = std::min(kPiece, bytes - at);
      std::memcpy(staging_, static_cast<const char*>(from) + at, piece);
      note(cudaMemcpyAsync(static_cast<char*>(to) + at, staging_, piece, cudaMemcpyHostToDevice,
                           uploads_));
      await_uploads();
    }
  }

  int resident_groups() override {
    int each = 0;
    if (usable()) {
      note(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, resident_kernel, kThreads, 0));
    }
    // A GPU that drives a display ends kernels after some seconds.
    const bool allowed = attribute(cudaDevAttrCooperativeLaunch) != 0 &&
                         attribute(cudaDevAttrKernelExecTimeout) == 0;
    if (!allowed) return 0;
    return std::min(each, kGroupsPerMultiprocessor) * attribute(cudaDevAttrMultiProcessorCount);
  }

  // A cooperative launch fails, rather than hangs, if the groups cannot all run at once.
  void start_resident(const Work& work, int groups) override {
    void* arguments[] = {const_cast<Work*>(&work)};
    if (!usable()) return;
    note(cudaLaunchCooperativeKernel(reinterpret_cast<void*>(resident_kernel), groups, kThreads,
                                     arguments, 0, kernels_));
  }

  void launch(const Work& work, const Launch& launch, int groups) override {
    if (!usable()) return;
    plain_kernel<<<groups, kThreads, 0, kernels_>>>(work, launch);
    note(cudaGetLastError());
  }

  bool idle() override { return !usable() || note(cudaStreamQuery(kernels_)) || !usable(); }

  std::string id() override {
    cudaDeviceProp properties{};
    note(cudaGetDeviceProperties(&properties, index_));
    return {properties.uuid.bytes, sizeof properties.uuid.bytes};
  }

  Fault fault() override {
    if (usable()) note(cudaStreamQuery(kernels_));
    if (error_ == cudaSuccess) return {};
    return "GPU " + std::to_string(index_) + ": " + cudaGetErrorString(error_);
  }

 private:
  static constexpr std::size_t kPiece = 512 << 10;

  void await_uploads() {
    for (Backoff backoff(kSharedPatience); usable() && !note(cudaStreamQuery(uploads_));
         backoff.pause()) {
      if (backoff.waited() > std::chrono::seconds(10)) note(cudaErrorTimeout);
    }
  }

  // CUDA keeps the current device for each thread.
  bool usable() { return error_ == cudaSuccess && note(cudaSetDevice(index_)); }

  bool note(cudaError_t status) {
    cudaError_t none = cudaSuccess;
    if (status != cudaErrorNotReady) error_.compare_exchange_strong(none, status);
    return status == cudaSuccess;
  }

  int attribute(cudaDeviceAttr which) {
    int value = 0;
    note(cudaDeviceGetAttribute(&value, which, index_));
    return value;
  }

  int index_;
  std::atomic<cudaError_t> error_ = cudaSuccess;
  cudaStream_t kernels_ = nullptr;
  cudaStream_t uploads_ = nullptr;
  void* staging_ = nullptr;
  std::vector<void*> allocated_, shared_;
};

}  // namespace

OpenedDevice open_cuda_device(int index) {
  // To load code lazily, CUDA would wait for the resident kernel to end.
  ::setenv("CUDA_MODULE_LOADING", "EAGER", 0);
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    return {nullptr, std::string("CUDA finds no usable GPU: ") + cudaGetErrorString(status)};
  }
  if (count == 0) return {nullptr, "CUDA finds no GPU"};
  auto device = std::make_unique<CudaDevice>(index % count);
  if (Fault fault = device->fault()) return {nullptr, fault};
  return {std::move(device), {}};
}

}  // namespace davit::rtc::gpu
