#pragma once

#include "sim/alveo/boards.h"
#include "sim/alveo/card_log.h"
#include "sim/fpga/fabric.h"

namespace davit::sim::alveo {

// The part of the FPGA that images are loaded into, and the card's memory behind it.
class UserRegion {
 public:
  UserRegion(const Board& board, std::span<char> memory, Fabric& fabric, const CardLog& log)
      : board_(board), memory_(memory), fabric_(fabric), log_(log) {}

  // Returns whether the bitstream is one that the card can run. The memory keeps its content.
  bool configure(std::string_view bitstream);
  void clear();

  // Empty unless the loaded image reaches all of it: a bank's controller is part of the image.
  std::span<char> memory(std::uint64_t address, std::uint64_t size) const;

  enum class Run { done, waits, hangs, strays };
  Run run(KernelCall call);

 private:
  const Board& board_;
  std::span<char> memory_;
  Fabric& fabric_;
  const CardLog& log_;
  std::string design_;
  std::string used_banks_;  // A 0 or 1 for each.
};

}  // namespace davit::sim::alveo
