#pragma once

#include "ckpt/store/archive.h"
#include "common/text.h"

namespace davit::ckpt {

// How the processes that run the engine reach each other: MPI between ranks, sockets between
// workers. One thread uses it. A call fails, with `unavailable`, only if a peer is gone, and then
// so do all later calls.
class Transport {
 public:
  struct Message {
    int peer = 0;
    std::span<char> bytes;
  };

  virtual ~Transport() = default;
  virtual int self() const = 0;
  virtual int size() const = 0;

  // Sends and receives all at once. The messages of a pair match in order, and both ends know
  // their lengths. No process is its own peer.
  virtual Result<> exchange(std::span<const Message> sends, std::span<const Message> receives) = 0;
  // These two are collective.
  virtual Result<Strings> all_gather(const std::string& mine) = 0;
  virtual Result<std::uint64_t> maximum(std::uint64_t mine) = 0;
};

// Builds the collectives from `exchange`, through process 0.
class StarTransport : public Transport {
 public:
  Result<Strings> all_gather(const std::string& mine) override;
  Result<std::uint64_t> maximum(std::uint64_t mine) override;

 private:
  Result<std::string> through_root(const std::string& mine, std::string (*fold)(const Strings&));
};

class SoloTransport : public StarTransport {
 public:
  int self() const override { return 0; }
  int size() const override { return 1; }
  Result<> exchange(std::span<const Message>, std::span<const Message>) override { return {}; }
};

struct Addressed {
  int peer = 0;
  std::string bytes;
};

// For messages whose length the receiver does not know. Returns one for each of `senders`.
Result<Strings> exchange_addressed(Transport& transport, std::vector<Addressed> messages,
                                   const std::vector<int>& senders);

// Collective. Succeeds on all processes, or gives them all the same error.
Result<> agree(Transport& transport, const Result<>& mine);
Result<> barrier(Transport& transport);
// Before background work. The ranks are just leaving a collective, and to take a core from one of
// them now would hold up all.
void let_the_ranks_go();

template <class T>
Result<> outcome_of(const Result<T>& result) {
  return result ? Result<>() : fail(result.error());
}

// Keeps the first error of work that must go on, so that the other processes are not left waiting.
inline void keep_first(Result<>& first, const Result<>& next) {
  if (first) first = next;
}

template <class T>
Result<std::vector<T>> gather(Transport& transport, const T& mine) {
  std::vector<T> all;
  for (const auto& bytes : TRY(transport.all_gather(pack(mine)))) {
    all.push_back(TRY(unpack<T>(bytes)));
  }
  return all;
}

// All processes' items in one list.
template <class T>
Result<std::vector<T>> gather_lists(Transport& transport, const std::vector<T>& mine) {
  std::vector<T> all;
  for (auto& items : TRY(gather(transport, mine))) {
    std::ranges::move(items, std::back_inserter(all));
  }
  return all;
}

// Process 0's value.
template <class T>
Result<T> broadcast(Transport& transport, const T& value) {
  return unpack<T>(TRY(transport.all_gather(transport.self() == 0 ? pack(value) : ""))[0]);
}

}  // namespace davit::ckpt
