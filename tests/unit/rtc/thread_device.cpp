#include "tests/unit/rtc/thread_device.h"

#include "rtc/gpu/resident.h"

namespace davit::test {
namespace {

using rtc::gpu::Flag;

struct ThreadGroup {
  int index;
  int count;
  rtc::gpu::Scratch* scratch;

  // Backwards in every other group: between two barriers, the order must not matter.
  template <class F>
  void each(const F& f) {
    for (int i = 0; i < rtc::gpu::kThreads; ++i) f(index % 2 == 0 ? i : rtc::gpu::kThreads - 1 - i);
  }
  template <class F>
  Flag one(const F& f) {
    return f();
  }
  static void pause() { std::this_thread::sleep_for(std::chrono::microseconds(100)); }

  template <class T>
  static T fresh(const T* at) {
    return *at;
  }
  static float shared(const float* at) { return *at; }

  using Eight = std::array<float, rtc::gpu::kRowsEach>;
  template <class T>
  static Eight eight(const T* at) {
    if (reinterpret_cast<std::uintptr_t>(at) % 16 != 0) std::abort();  // As a GPU would.
    Eight values;
    for (float& value : values) {
      if constexpr (std::is_same_v<T, float>) {
        value = *at++;
      } else {
        value = to_float(*at++);
      }
    }
    return values;
  }
  static void add(float* sums, const Eight& values, float x) {
    for (const float value : values) *sums++ += value * x;
  }

  static Flag read(Flag* at) { return std::atomic_ref(*at).load(std::memory_order_acquire); }
  static void write(Flag* at, Flag to) {
    std::atomic_ref(*at).store(to, std::memory_order_release);
  }
  static Flag count_up(Flag* at) {
    return std::atomic_ref(*at).fetch_add(1, std::memory_order_acq_rel) + 1;
  }
  static Flag read_host(Flag* at) { return read(at); }
  static void write_host(Flag* at, Flag to) { write(at, to); }
};

class ThreadDevice final : public rtc::gpu::Device {
 public:
  explicit ThreadDevice(int groups) : groups_(groups) {}

  // Of exactly that size, so that a sanitizer sees a step beyond it.
  void* allocate(std::size_t bytes) override {
    void* memory = ::operator new(bytes, kAlignment);
    memory_.emplace_back(memory, [](void* freed) { ::operator delete(freed, kAlignment); });
    return std::memset(memory, 0, bytes);
  }
  void* share(void* host, std::size_t /*bytes*/) override { return host; }
  void upload(void* to, const void* from, std::size_t bytes) override {
    std::memcpy(to, from, bytes);
  }

  int resident_groups() override { return groups_; }
  void start_resident(const rtc::gpu::Work& work, int groups) override {
    for (int index = 0; index < groups; ++index) {
      threads_.emplace_back([=] {
        rtc::gpu::Scratch scratch{};
        ThreadGroup group{index, groups, &scratch};
        run_resident(group, work);
      });
    }
  }
  void launch(const rtc::gpu::Work& work, const rtc::gpu::Launch& launch, int groups) override {
    for (int index = groups - 1; index >= 0; --index) {
      rtc::gpu::Scratch scratch{};
      ThreadGroup group{index, groups, &scratch};
      run_launch(group, work, launch);
    }
  }
  void wait() override { threads_.clear(); }
  rtc::Fault fault() override { return {}; }

 private:
  static constexpr std::align_val_t kAlignment{256};
  int groups_;
  std::vector<std::shared_ptr<void>> memory_;
  std::vector<std::jthread> threads_;
};

}  // namespace

rtc::EngineMaker gpu_on_threads(rtc::gpu::Mode mode, int groups) {
  return [=](const rtc::EngineSetup& setup) {
    return rtc::gpu::make_gpu_engine(setup, {std::make_unique<ThreadDevice>(groups), {}}, mode);
  };
}

}  // namespace davit::test
