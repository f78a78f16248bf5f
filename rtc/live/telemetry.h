#pragma once

#include <deque>
#include <map>

#include "common/log.h"
#include "common/periodic_thread.h"
#include "rtc/core/engine.h"
#include "rtc/core/registration.h"
#include "rtc/io/setup.h"
#include "rtc/io/telemetry_file.h"

namespace davit::rtc {

// Takes frames from the loop through a queue that never makes it wait, and writes them to FITS.
// With or without a folder, it keeps a few of the last seconds' frames in memory.
class Telemetry {
 public:
  // What changes with a load.
  struct Generation {
    Registration registration;
    MatrixFiles files;
    LawKind law = LawKind::pseudo_open_loop;
  };

  // Only rank 0 has commands to record.
  Telemetry(const Setup& setup, const Plan& plan, Shard rank);
  // Writes what is left.
  ~Telemetry();

  // Fails if the folder cannot be made.
  Result<> start();
  // Before the generation's first frame.
  void announce(std::uint32_t number, Generation generation);
  // For the loop's thread. If the queue is full, the frame is dropped and counted.
  void record(const FrameFacts& facts, const Engine& engine, std::span<const float> command);
  // Writes the frames in memory to a new file.
  Result<> dump(const Path& path) const;

  std::uint64_t written() const { return written_; }
  std::uint64_t dropped() const { return dropped_; }
  // The RMS of the newest slopes, in pixels.
  double residual() const { return residual_; }

 private:
  std::shared_ptr<const Generation> generation_of(std::uint32_t number) const;
  void drain();
  void remember();
  Result<> write();
  Result<> close(TelemetryFile& file, std::uint32_t matrices) const;
  Result<> close_file();

  const Setup& setup_;
  const Plan& plan_;
  TelemetrySettings settings_;
  std::string stem_;
  Nanoseconds to_wall_;

  std::vector<TelemetryRow> queue_;  // In the plan's order.
  alignas(64) std::atomic<std::uint64_t> pushed_ = 0;
  std::uint64_t offered_ = 0;
  alignas(64) std::atomic<std::uint64_t> popped_ = 0;
  std::atomic<std::uint64_t> written_ = 0;
  std::atomic<std::uint64_t> dropped_ = 0;
  std::atomic<double> residual_ = 0;

  mutable Mutex mutex_;
  std::map<std::uint32_t, std::shared_ptr<const Generation>> generations_ DAVIT_GUARDED_BY(mutex_);
  std::deque<TelemetryRow> recent_ DAVIT_GUARDED_BY(mutex_);

  TelemetryRow row_;  // The newest, as it is written.
  std::optional<TelemetryFile> file_;
  std::uint32_t file_matrices_ = 0;
  int files_ = 0;
  log::Outage outage_{"telemetry"};
  PeriodicThread writer_;
};

}  // namespace davit::rtc
