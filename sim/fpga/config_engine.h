#pragma once

#include <array>
#include <functional>
#include <span>
#include <unordered_map>

#include "sim/fpga/silicon.h"

namespace davit::sim {

// One die's configuration logic and memory.
class ConfigEngine {
 public:
  struct Wiring {
    std::function<void()> capture;  // From the flip-flops to the frames,
    std::function<void()> restore;  // and back.
    ConfigEngine* next = nullptr;
  };
  ConfigEngine(const Silicon& silicon, const Die& die, Wiring wiring);

  void put(std::uint32_t word);
  std::uint32_t get();
  // Drops the packet in hand, as a reset of the TAP does.
  void abort();
  void erase();

  bool done() const { return done_; }
  bool faulted() const { return crc_error_ || id_error_; }
  std::span<std::uint32_t> frame(std::uint32_t address);

 private:
  void decode(std::uint32_t header);
  void write(std::uint32_t word);
  void run(std::uint32_t command);
  void take_frame_word(std::uint32_t word);
  void commit_frame();
  std::uint32_t next_frame_word();

  Silicon silicon_;
  std::uint32_t idcode_;
  Wiring wiring_;
  unsigned words_;
  std::vector<std::uint32_t> sequence_;
  std::unordered_map<std::uint32_t, std::size_t> slots_;
  std::vector<std::uint32_t> memory_;

  bool synced_ = false;
  unsigned register_ = 0;
  std::uint32_t to_write_ = 0;
  std::uint32_t to_read_ = 0;
  std::array<std::uint32_t, 32> registers_{};
  std::uint32_t crc_ = 0;
  bool done_ = false;
  bool crc_error_ = false;
  bool id_error_ = false;

  std::size_t slot_ = 0;
  std::vector<std::uint32_t> incoming_;
  std::vector<std::uint32_t> buffered_;
  std::size_t words_read_ = 0;
};

}  // namespace davit::sim
