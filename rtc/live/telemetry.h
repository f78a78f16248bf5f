#pragma once

#include "common/log.h"
#include "common/periodic_thread.h"
#include "rtc/core/registration.h"
#include "rtc/io/setup.h"

namespace davit::rtc {

struct FrameFacts {
  FrameNumber frame = 0;
  Nanoseconds arrival{};
  Nanoseconds latency{};
  bool closed = false;
  std::uint32_t matrices = 0;
};

// Takes frames from the loop through a queue that never makes it wait, and writes them to FITS.
// Without a folder it only looks at some, for the residual.
class Telemetry {
 public:
  // Only rank 0 has commands to record.
  Telemetry(const Setup& setup, const Plan& plan, Shard rank);
  // Writes what is left.
  ~Telemetry();
  // Fails if the folder cannot be made.
  Result<> start();

  // For the loop's thread. If the queue is full, the frame is dropped and counted.
  void record(const FrameFacts& facts, std::span<const float> slopes,
              std::span<const float> command);

  std::uint64_t written() const { return written_; }
  std::uint64_t dropped() const { return dropped_; }
  // The RMS of the newest slopes, in pixels.
  double residual() const { return residual_; }

 private:
  struct Record {
    FrameFacts facts;
    std::vector<float> slopes, command;
  };
  void drain();
  Result<> write(const Record& record);
  Result<> close_file();

  const Plan& plan_;
  TelemetrySettings settings_;
  Registration registration_;
  std::string stem_;
  Nanoseconds to_wall_;

  std::vector<Record> queue_;
  alignas(64) std::atomic<std::uint64_t> pushed_ = 0;
  std::uint64_t offered_ = 0;
  alignas(64) std::atomic<std::uint64_t> popped_ = 0;
  std::atomic<std::uint64_t> written_ = 0;
  std::atomic<std::uint64_t> dropped_ = 0;
  std::atomic<double> residual_ = 0;

  std::vector<float> slopes_;
  std::optional<FitsTable> file_;
  int files_ = 0;
  log::Outage outage_{"telemetry"};
  PeriodicThread writer_;
};

}  // namespace davit::rtc
