#pragma once

#include <atomic>
#include <memory>

#include "common/mutex.h"
#include "rpc/settings.h"

namespace grpc {
class Channel;
}

namespace davit::rpc {

// Finds the manager among the addresses where it may run. All are tried at once, since a host that
// was fenced does not even refuse. Only the connection that succeeds is kept. Thread-safe.
class Dialer {
 public:
  using Channel = std::shared_ptr<grpc::Channel>;
  enum class Patience { until_all_refuse, until_deadline };

  Dialer(Strings addresses, Credentials credentials);

  Result<Channel> channel(Instant deadline, Patience patience = Patience::until_all_refuse);
  // Later calls get a new connection. Those under way end on the old one.
  void use(Credentials credentials);

 private:
  Result<Channel> await_channel(Instant deadline, bool patient);
  std::vector<Channel> candidates();
  void forget_refusals();
  void keep_only(const Channel& chosen);

  const Strings addresses_;
  Mutex mutex_;
  Credentials credentials_ DAVIT_GUARDED_BY(mutex_);
  std::vector<Channel> channels_ DAVIT_GUARDED_BY(mutex_);  // By address. Null where none is open.
  std::atomic<int> patient_callers_ = 0;
};

}  // namespace davit::rpc
