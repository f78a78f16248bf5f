#pragma once

#include <mpi.h>

#include "ckpt/engine/transport.h"

namespace davit::ckpt {

// Over a copy of MPI_COMM_WORLD, so that no message of the application's can be mistaken for ours.
class MpiTransport : public Transport {
 public:
  MpiTransport();
  MpiTransport(const MpiTransport&) = delete;
  ~MpiTransport() override;

  int self() const override { return self_; }
  int size() const override { return size_; }
  Result<> exchange(std::span<const Message> sends, std::span<const Message> receives) override;
  Result<Strings> all_gather(const std::string& mine) override;
  Result<std::uint64_t> maximum(std::uint64_t mine) override;

 private:
  MPI_Comm world_ = MPI_COMM_NULL;
  int self_ = 0;
  int size_ = 0;
};

}  // namespace davit::ckpt
