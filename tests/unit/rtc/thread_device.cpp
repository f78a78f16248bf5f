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
    if (reinterpret_cast<std::uintptr_t>(at) % sizeof(T) != 0) std::abort();
    T value{};
    std::memcpy(&value, at, sizeof value);
    return value;
  }
  template <class T>
  static T shared(const T* at) {
    return fresh(at);
  }

  using Eight = std::array<float, rtc::gpu::kRowsEach>;
  template <class T>
  static Eight eight(const T* at) {
    if (reinterpret_cast<std::uintptr_t>(at) % std::min<std::size_t>(16, 8 * sizeof(T)) != 0)
      std::abort();  // As a GPU would.
    Eight values;
    for (float& value : values) {
      if constexpr (!std::is_same_v<T, rtc::Half>) {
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
  static Flag count_up_host(Flag* at) { return count_up(at); }
  static Flag read_host(Flag* at) { return read(at); }
  static void write_host(Flag* at, Flag to) { write(at, to); }
};

class ThreadDevice : public rtc::gpu::Device {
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
      ++running_;
      threads_.emplace_back([=, this] {
        rtc::gpu::Scratch scratch{};
        ThreadGroup group{index, groups, &scratch};
        run_resident(group, work);
        --running_;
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
  bool idle() override { return running_ == 0; }
  std::string id() override { return "threads"; }
  rtc::Fault fault() override { return {}; }

 private:
  static constexpr std::align_val_t kAlignment{256};
  int groups_;
  std::atomic<int> running_ = 0;
  std::vector<std::shared_ptr<void>> memory_;
  std::vector<std::jthread> threads_;
};

class HungDevice final : public ThreadDevice {
 public:
  HungDevice() : ThreadDevice(rtc::gpu::kFewestGroups) {}
  // To free a real one's memory would never return.
  ~HungDevice() override { std::abort(); }

  void start_resident(const rtc::gpu::Work& /*work*/, int /*groups*/) override {}
  void launch(const rtc::gpu::Work& /*work*/, const rtc::gpu::Launch& /*launch*/,
              int /*groups*/) override {}
  bool idle() override { return false; }
};

}  // namespace

std::unique_ptr<rtc::gpu::Device> thread_device(int groups) {
  return std::make_unique<ThreadDevice>(groups);
}

std::unique_ptr<rtc::gpu::Device> hung_device() { return std::make_unique<HungDevice>(); }

rtc::EngineMaker gpu_on_threads(rtc::gpu::Mode mode, int groups) {
  return [=](const rtc::EngineSetup& setup) {
    return rtc::gpu::make_gpu_engine(setup, {thread_device(groups), {}}, mode);
  };
}

}  // namespace davit::test
