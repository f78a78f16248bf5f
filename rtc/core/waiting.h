#pragma once

#include <chrono>
#include <thread>

namespace davit::rtc {

using Nanoseconds = std::chrono::nanoseconds;

// CLOCK_MONOTONIC, which all processes of a host share.
inline Nanoseconds monotonic() { return std::chrono::steady_clock::now().time_since_epoch(); }

inline double microseconds(Nanoseconds time) { return static_cast<double>(time.count()) / 1e3; }
inline Nanoseconds period_of(double rate) { return Nanoseconds(static_cast<long>(1e9 / rate)); }

// How long a waiting thread keeps its core before it starts to nap.
inline constexpr Nanoseconds kDedicatedPatience = std::chrono::seconds(1);
inline constexpr Nanoseconds kSharedPatience = std::chrono::microseconds(20);

// One wait for another thread: it spins, then naps. To yield instead would cost a whole time
// slice on a busy host.
class Backoff {
 public:
  explicit Backoff(Nanoseconds patience) : patience_(patience) {}

  void pause() {
    if (spins_ == kSpins - 1) since_ = monotonic();
    if (spins_ < kSpins) ++spins_;
    if (waited() >= patience_) return std::this_thread::sleep_for(std::chrono::microseconds(50));
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
  }
  Nanoseconds waited() const { return spins_ < kSpins ? Nanoseconds(0) : monotonic() - since_; }
  void reset() { spins_ = 0; }

 private:
  static constexpr int kSpins = 64;
  Nanoseconds patience_;
  Nanoseconds since_{};
  int spins_ = 0;
};

}  // namespace davit::rtc
