#pragma once

#include <bitset>

#include "sim/alveo/registers.h"
#include "sim/alveo/user_region.h"
#include "sim/alveo/vfio_user.h"

namespace davit::sim::alveo {

// The DMA engine, with two channels each way. A transfer is over when the write that starts it is.
class Xdma : public Registers {
 public:
  Xdma(PciHost& host, const UserRegion& card) : host_(host), card_(card) {}
  std::uint32_t read(std::uint32_t offset) override;
  void write(std::uint32_t offset, std::uint32_t value) override;
  // Passes on the interrupt of another block.
  void interrupt_for(unsigned line);

 private:
  void transfer(std::uint32_t channel);
  void update_interrupts();

  PciHost& host_;
  const UserRegion& card_;
  std::bitset<4> raised_;
};

}  // namespace davit::sim::alveo
