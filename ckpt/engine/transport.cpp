#include "ckpt/engine/transport.h"

#include <numeric>
#include <thread>

namespace davit::ckpt {
namespace {

struct Complaint {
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
    TRY(swap_letters(*this, {{0, mine}}, {}));
    return TRY(swap_letters(*this, {}, {0}))[0];
  }
  std::vector<int> everyone(size());
  std::iota(everyone.begin(), everyone.end(), 0);
  std::string folded = fold(TRY(swap_letters(*this, {{0, mine}}, everyone)));
  for (int peer = 1; peer < size(); ++peer) TRY(swap_letters(*this, {{peer, folded}}, {}));
  return folded;
}

Result<Strings> StarTransport::all_gather(const std::string& mine) {
  return unpack<Strings>(TRY(through_root(mine, pack<Strings>)));
}

Result<std::uint64_t> StarTransport::maximum(std::uint64_t mine) {
  return unpack<std::uint64_t>(TRY(through_root(pack(mine), largest_of)));
}

Result<Strings> swap_letters(Transport& transport, std::vector<Letter> letters,
                             const std::vector<int>& senders) {
  const int self = transport.self();
  const auto exchange = [&](std::vector<Letter>& out, Strings& in) {
    std::vector<Transport::Message> sends;
    std::vector<Transport::Message> receives;
    std::size_t next_own = 0;
    for (Letter& letter : out) {
      if (letter.peer != self) {
        sends.push_back({letter.peer, letter.bytes});
        continue;
      }
      while (senders[next_own] != self) ++next_own;
      in[next_own++] = letter.bytes;
    }
    for (std::size_t i = 0; i < senders.size(); ++i) {
      if (senders[i] != self) receives.push_back({senders[i], in[i]});
    }
    return transport.exchange(sends, receives);
  };

  std::vector<Letter> lengths;
  lengths.reserve(letters.size());
  for (const Letter& letter : letters) lengths.push_back({letter.peer, pack(letter.bytes.size())});
  Strings received(senders.size(), pack(0));
  TRY(exchange(lengths, received));
  for (std::string& bytes : received) bytes.resize(TRY(unpack<std::size_t>(bytes)));
  TRY(exchange(letters, received));
  return received;
}

Result<> agree(Transport& transport, const Result<>& mine) {
  // The lowest process that failed speaks for all.
  const std::uint64_t claim = mine ? 0 : transport.size() - transport.self();
  const std::uint64_t winner = TRY(transport.maximum(claim));
  if (winner == 0) return {};
  const Strings all = TRY(transport.all_gather(
      claim == winner ? pack(Complaint{mine.error().kind, mine.error().message}) : ""));
  Complaint complaint = TRY(unpack<Complaint>(all[transport.size() - winner]));
  return fail(Error{complaint.kind, std::move(complaint.message)});
}

Result<> barrier(Transport& transport) { return outcome_of(transport.maximum(0)); }

void let_the_ranks_go() { std::this_thread::sleep_for(std::chrono::milliseconds(3)); }

}  // namespace davit::ckpt
