#include "ckpt/engine/transport.h"

#include <numeric>
#include <thread>

namespace davit::ckpt {
namespace {

struct PeerError {
  ErrorKind kind = ErrorKind::failed;
  std::string message;
  static auto fields(auto& self) { return std::tie(self.kind, self.message); }
};

std::string largest_of(const Strings& numbers) {
  std::uint64_t largest = 0;
  for (const auto& bytes : numbers) {
    largest = std::max(largest, unpack<std::uint64_t>(bytes).value_or(0));
  }
  return pack(largest);
}

}  // namespace

Result<std::string> StarTransport::through_root(const std::string& mine,
                                                std::string (*fold)(const Strings&)) {
  if (self() != 0) {
    TRY(exchange_addressed(*this, {{0, mine}}, {}));
    return TRY(exchange_addressed(*this, {}, {0}))[0];
  }
  std::vector<int> everyone(size());
  std::iota(everyone.begin(), everyone.end(), 0);
  std::string folded = fold(TRY(exchange_addressed(*this, {{0, mine}}, everyone)));
  for (int peer = 1; peer < size(); ++peer) TRY(exchange_addressed(*this, {{peer, folded}}, {}));
  return folded;
}

Result<Strings> StarTransport::all_gather(const std::string& mine) {
  return unpack<Strings>(TRY(through_root(mine, pack<Strings>)));
}

Result<std::uint64_t> StarTransport::maximum(std::uint64_t mine) {
  return unpack<std::uint64_t>(TRY(through_root(pack(mine), largest_of)));
}

Result<Strings> exchange_addressed(Transport& transport, std::vector<Addressed> messages,
                                   const std::vector<int>& senders) {
  const int self = transport.self();
  const auto exchange = [&](std::vector<Addressed>& out, Strings& in) {
    std::vector<Transport::Message> sends;
    std::vector<Transport::Message> receives;
    std::size_t next_own = 0;
    for (Addressed& addressed : out) {
      if (addressed.peer != self) {
        sends.push_back({addressed.peer, addressed.bytes});
        continue;
      }
      while (senders[next_own] != self) ++next_own;
      in[next_own++] = addressed.bytes;
    }
    for (std::size_t i = 0; i < senders.size(); ++i) {
      if (senders[i] != self) receives.push_back({senders[i], in[i]});
    }
    return transport.exchange(sends, receives);
  };

  std::vector<Addressed> lengths;
  lengths.reserve(messages.size());
  for (const Addressed& addressed : messages)
    lengths.push_back({addressed.peer, pack(addressed.bytes.size())});
  Strings received(senders.size(), pack(0));
  TRY(exchange(lengths, received));
  for (std::string& bytes : received) bytes.resize(TRY(unpack<std::size_t>(bytes)));
  TRY(exchange(messages, received));
  return received;
}

Result<> agree(Transport& transport, const Result<>& mine) {
  // The lowest process that failed speaks for all.
  const std::uint64_t claim = mine ? 0 : transport.size() - transport.self();
  const std::uint64_t winner = TRY(transport.maximum(claim));
  if (winner == 0) return {};
  const Strings all = TRY(transport.all_gather(
      claim == winner ? pack(PeerError{mine.error().kind, mine.error().message}) : ""));
  PeerError complaint = TRY(unpack<PeerError>(all[transport.size() - winner]));
  return fail(Error{complaint.kind, std::move(complaint.message)});
}

Result<> barrier(Transport& transport) { return outcome_of(transport.maximum(0)); }

void let_the_ranks_go() { std::this_thread::sleep_for(std::chrono::milliseconds(3)); }

}  // namespace davit::ckpt
