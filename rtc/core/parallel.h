#pragma once

#include <algorithm>
#include <future>
#include <vector>

#include "rtc/core/model.h"

namespace davit::rtc {

// Calls `work(Shard)` on up to `threads` threads, of which the caller is one, and on no more than
// there are `jobs`. It is for preparing matrices, and not for the loop.
template <class Work>
void share_out(int jobs, int threads, const Work& work) {
  const int count = std::max(std::min(jobs, threads), 1);
  std::vector<std::future<void>> others;
  for (int index = 1; index < count; ++index)
    others.push_back(std::async(std::launch::async, work, Shard{index, count}));
  work(Shard{0, count});
  for (auto& other : others) other.get();
}

}  // namespace davit::rtc
