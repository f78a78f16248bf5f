#include "rpc/dialer.h"

#include "rpc/transport.h"

namespace davit::rpc {

Dialer::Dialer(Strings addresses, Credentials credentials)
    : addresses_(std::move(addresses)),
      credentials_(std::move(credentials)),
      channels_(addresses_.size()) {}

void Dialer::use(Credentials credentials) {
  const MutexLock lock(mutex_);
  credentials_ = std::move(credentials);
  std::ranges::fill(channels_, nullptr);
}

std::vector<Dialer::Channel> Dialer::candidates() {
  const MutexLock lock(mutex_);
  for (const Channel& open : channels_) {
    if (open && open->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_READY) return {open};
  }
  for (std::size_t i = 0; i < channels_.size(); ++i) {
    if (!channels_[i]) channels_[i] = connect(addresses_[i], credentials_);
  }
  return channels_;
}

// gRPC tries again only while somebody waits, so a channel could stay refused for ever.
void Dialer::forget_refusals() {
  const MutexLock lock(mutex_);
  for (Channel& open : channels_) {
    if (open && open->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_TRANSIENT_FAILURE)
      open.reset();
  }
}

void Dialer::keep_only(const Channel& chosen) {
  const MutexLock lock(mutex_);
  if (!contains(channels_, chosen)) return;
  for (Channel& open : channels_) {
    if (open != chosen) open.reset();
  }
}

Result<Dialer::Channel> Dialer::channel(Instant deadline, Patience patience) {
  if (patience == Patience::until_deadline) {
    ++patient_callers_;
    Result<Channel> found = await_channel(deadline, /*patient=*/true);
    --patient_callers_;
    return found;
  }
  // A new channel costs a TLS context, and would race the one that is waited for.
  if (patient_callers_ == 0) forget_refusals();
  // The call itself then connects, and gives gRPC's reason if it cannot.
  if (addresses_.size() == 1) return candidates().at(0);
  return await_channel(deadline, /*patient=*/false);
}

Result<Dialer::Channel> Dialer::await_channel(Instant deadline, bool patient) {
  // gRPC connects only while somebody waits, and a wait is for one channel. So they take turns.
  const Duration turn = addresses_.size() == 1 ? 1s : patient ? 500ms : 100ms;
  for (std::size_t round = 0;; ++round) {
    const std::vector<Channel> all = candidates();
    std::vector<std::pair<Channel, grpc_connectivity_state>> awaited;
    for (const Channel& one : all) {
      const grpc_connectivity_state state = one->GetState(/*try_to_connect=*/true);
      if (state == GRPC_CHANNEL_READY) {
        keep_only(one);
        return one;
      }
      if (patient || state != GRPC_CHANNEL_TRANSIENT_FAILURE) awaited.emplace_back(one, state);
    }
    if (awaited.empty() || now() >= deadline) {
      return fail(ErrorKind::unavailable, "cannot reach the manager at {}",
                  join(addresses_, " or "));
    }
    const auto& [next, state] = awaited[round % awaited.size()];
    next->WaitForStateChange(
        state, std::chrono::system_clock::now() + std::min(turn, time_left(deadline)));
  }
}

}  // namespace davit::rpc
