#pragma once

#include <thread>

#include "common/clock.h"

namespace davit::agent {

// Repeats `call` while it fails with `unavailable`. The last try may end after `give_up`.
template <class Call>
auto retry_while_unavailable(Instant give_up, Duration pause, Call call) {
  auto result = call();
  while (!result && result.error().kind == ErrorKind::unavailable && now() < give_up) {
    std::this_thread::sleep_for(pause);
    result = call();
  }
  return result;
}

}  // namespace davit::agent
