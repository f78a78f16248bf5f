#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <set>

#include "fpga/card.h"

namespace davit::agent {

// The catalog images that this node has fetched, by digest. Thread-safe.
class ImageCache {
 public:
  using Fetch = std::function<Result<>(const std::string& digest, StagedFile& into, Instant)>;
  // The digests that must not be evicted.
  using InUse = std::function<std::set<std::string>()>;

  ImageCache(Path folder, std::uint64_t capacity, Fetch fetch, InUse in_use);

  // Both check the digest and the format, so what they return is fit for XRT. A damaged copy is
  // deleted. Only `obtain` fetches, and once for any number of callers.
  Result<fpga::Image> find(const std::string& digest);
  Result<fpga::Image> obtain(const std::string& digest, Instant deadline);

 private:
  struct Checked {
    std::string stamp;  // Changes if anything writes to the file.
    fpga::Image image;
    Instant last_used;
  };

  Result<fpga::Image> exclusively(const std::string& digest, Instant deadline,
                                  const std::function<Result<fpga::Image>()>& work);
  Result<fpga::Image> check(const std::string& digest);
  Result<> download(const std::string& digest, Instant deadline);
  void evict(const std::string& newest);
  Path path_of(const std::string& digest) const { return folder_ / (digest + ".xclbin"); }

  const Path folder_;
  const std::uint64_t capacity_;
  const Fetch fetch_;
  const InUse in_use_;

  std::mutex mutex_;
  std::condition_variable released_;
  std::set<std::string> busy_;
  std::map<std::string, Checked> checked_;
};

}  // namespace davit::agent
