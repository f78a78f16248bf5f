// Encoding, rebuilding and moving are one operation: each output is a weighted sum of inputs that
// lie with other processes. Planning makes coding plans, and this carries them out.
#pragma once

#include "ckpt/engine/transport.h"
#include "ckpt/store/block_stream.h"

namespace davit::ckpt {

struct StreamId {
  static constexpr int kData = -1;
  int part = 0;
  int slot = kData;  // Or which of the part's pieces of parity.
  auto operator<=>(const StreamId&) const = default;
};

// A range of a piece, which counts as zeros beyond its length.
struct Operand {
  StreamId stream;
  std::uint64_t first_block = 0;
  std::uint64_t length = 0;
  std::uint8_t weight = 1;  // In GF(2^8).
  int process = 0;
};

struct CodingPlan {
  Operand output;
  std::vector<Operand> inputs;
};

// This process's pieces.
struct Streams {
  std::map<StreamId, BlockStream> inputs;
  std::map<StreamId, BlockStream> outputs;
};

// Every process that a plan names must call this with that plan, in the same order. It works a
// block at a time, with one buffer for each operand that concerns it. After an error in its own
// files it still plays its part, so the outputs are good only once all have agreed.
Result<> run_coding_plans(Transport& transport, const std::vector<CodingPlan>& codings,
                          Streams& streams);

}  // namespace davit::ckpt
