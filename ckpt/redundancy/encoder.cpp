#include "ckpt/redundancy/encoder.h"

#include <isa-l/erasure_code.h>
#include <isa-l/raid.h>

#include <array>
#include <memory>

namespace davit::ckpt {
namespace {

// Buffers that are lent out anew in each round.
class BlockPool {
 public:
  char* take() {
    if (used_ == blocks_.size()) blocks_.push_back(std::make_unique<Block>());
    return blocks_[used_++]->bytes.data();
  }
  void take_back() { used_ = 0; }

 private:
  struct alignas(4096) Block {
    std::array<char, kBlockSize> bytes;
  };
  std::vector<std::unique_ptr<Block>> blocks_;
  std::size_t used_ = 0;
};

std::size_t length_in_round(const Operand& operand, std::uint64_t round) {
  const std::uint64_t done = round * kBlockSize;
  return operand.length > done ? std::min(kBlockSize, operand.length - done) : 0;
}

// One block of one output.
struct BlockSum {
  const CodingPlan* coding = nullptr;
  std::vector<std::span<char>> inputs;
  std::vector<unsigned char> weights;
};

// Returns where the result is: in `spare`, or in an input that needs no change.
char* mix_blocks(BlockSum& mix, std::size_t length, char* spare) {
  std::vector<unsigned char*> blocks;
  for (const std::span<char> input : mix.inputs) {
    if (input.size() < length) std::memset(input.data() + input.size(), 0, length - input.size());
    blocks.push_back(reinterpret_cast<unsigned char*>(input.data()));
  }
  auto* out = reinterpret_cast<unsigned char*>(spare);
  const int count = static_cast<int>(blocks.size());
  const bool plain = std::ranges::count(mix.weights, 1) == count;
  if (count == 1 && plain) return mix.inputs[0].data();
  if (count == 0) {
    std::memset(spare, 0, length);
  } else if (plain) {
    // It is fastest on whole vectors, and what lies beyond `length` is not used.
    constexpr std::size_t kVector = 128;
    blocks.push_back(out);
    xor_gen(count + 1, static_cast<int>(divide_up(length, kVector) * kVector),
            reinterpret_cast<void**>(blocks.data()));
  } else {
    std::vector<unsigned char> tables(32 * blocks.size());
    ec_init_tables(count, 1, mix.weights.data(), tables.data());
    ec_encode_data(static_cast<int>(length), count, 1, tables.data(), blocks.data(), &out);
  }
  return spare;
}

class Encoder {
 public:
  Encoder(Transport& transport, Streams& streams) : transport_(transport), streams_(streams) {}

  Result<> run(const std::vector<CodingPlan>& codings) {
    for (round_ = 0;; ++round_) {
      pool_.take_back();
      loaded_.clear();
      sends_.clear();
      receives_.clear();
      mixes_.clear();
      for (const CodingPlan& coding : codings) prepare(coding);
      if (sends_.empty() && mixes_.empty()) return outcome_;
      TRY(transport_.exchange(sends_, receives_));
      char* spare = pool_.take();
      for (BlockSum& mix : mixes_) {
        if (outcome_) outcome_ = finish(mix, spare);
      }
    }
  }

 private:
  void prepare(const CodingPlan& coding) {
    if (length_in_round(coding.output, round_) == 0) return;
    const int self = transport_.self();
    BlockSum* mix =
        coding.output.process == self ? &mixes_.emplace_back(BlockSum{&coding}) : nullptr;
    for (const Operand& input : coding.inputs) {
      const std::size_t length = length_in_round(input, round_);
      if (length == 0 || (input.process != self && mix == nullptr)) continue;
      const std::span<char> bytes(input.process == self ? block_of(input) : pool_.take(), length);
      if (mix == nullptr) {
        sends_.push_back({coding.output.process, bytes});
        continue;
      }
      if (input.process != self) receives_.push_back({input.process, bytes});
      mix->inputs.push_back(bytes);
      mix->weights.push_back(input.weight);
    }
  }

  // A block that goes into several outputs is read once.
  char* block_of(const Operand& input) {
    char*& buffer = loaded_[{input.stream, input.first_block}];
    if (buffer != nullptr) return buffer;
    buffer = pool_.take();
    if (outcome_) {
      outcome_ = streams_.inputs.at(input.stream).read(input.first_block + round_, buffer);
    }
    return buffer;
  }

  Result<> finish(BlockSum& mix, char* spare) {
    const Operand& output = mix.coding->output;
    char* block = mix_blocks(mix, length_in_round(output, round_), spare);
    return streams_.outputs.at(output.stream).write(output.first_block + round_, block);
  }

  Transport& transport_;
  Streams& streams_;
  Result<> outcome_;
  std::uint64_t round_ = 0;
  BlockPool pool_;
  std::map<std::pair<StreamId, std::uint64_t>, char*> loaded_;
  std::vector<Transport::Message> sends_;
  std::vector<Transport::Message> receives_;
  std::vector<BlockSum> mixes_;
};

}  // namespace

Result<> run_coding_plans(Transport& transport, const std::vector<CodingPlan>& codings,
                          Streams& streams) {
  const int self = transport.self();
  std::vector<CodingPlan> mine;
  std::ranges::copy_if(codings, std::back_inserter(mine), [&](const CodingPlan& coding) {
    return coding.output.process == self ||
           std::ranges::count(coding.inputs, self, &Operand::process) > 0;
  });
  return Encoder(transport, streams).run(mine);
}

}  // namespace davit::ckpt
