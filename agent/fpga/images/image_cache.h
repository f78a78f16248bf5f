#pragma once

#include <functional>
#include <map>
#include <set>

#include "common/mutex.h"
#include "fpga/card.h"

namespace davit::agent {

// The images and other files that this node has fetched, by digest. Thread-safe.
class ImageCache {
 public:
  using Fetch = std::function<Result<>(const std::string& digest, StagedFile& into, Instant)>;
  // The digests that the node's state names. It runs under the cache's lock.
  using InUse = std::function<std::set<std::string>()>;
  using Readers = std::map<std::string, std::set<uid_t>>;

  // Keeps files from eviction for as long as it lives. Whoever gets a file needs one, until the
  // node's state names that file. Not thread-safe.
  class Pins {
   public:
    explicit Pins(ImageCache& cache) : cache_(cache) {}
    Pins(const Pins&) = delete;
    ~Pins() { clear(); }
    void add(const std::string& digest);
    void clear();

   private:
    ImageCache& cache_;
    std::set<std::string> digests_;
  };

  ImageCache(Path folder, std::uint64_t capacity, Fetch fetch, InUse in_use);

  // Fetches once for any number of callers. A damaged copy is replaced.
  Result<> fetch(const std::string& digest, Instant deadline, Pins& pins);
  // Always reads `source`. Returns whether what it gave has the digest.
  Result<bool> import(const std::string& digest, const Fetch& source, Instant deadline, Pins& pins);
  // Fails unless the copy that is here has its digest.
  Result<> verify(const std::string& digest, Pins& pins);
  // Checks the digest and the format, so what it returns is fit for a driver.
  Result<fpga::Image> find(const std::string& digest, Pins& pins);
  Result<fpga::Image> obtain(const std::string& digest, Instant deadline, Pins& pins);
  // Empty if it is not here.
  Path path_of(const std::string& digest) const;
  // By digest, and unchecked.
  std::map<std::string, Path> files() const;

  // A file arrives readable by root alone. This opens it to all, or to just its readers.
  Result<> share(const std::set<std::string>& for_all, const Readers& readers) const;

 private:
  struct Checked {
    std::string stamp;  // Changes if anything writes to the file.
    Result<fpga::Image> image;
    Instant last_used;
  };

  Result<> exclusively(const std::string& digest, Instant deadline,
                       const std::function<Result<>()>& work);
  Result<Checked> check(const std::string& digest);
  Result<bool> download(const std::string& digest, const Fetch& source, Instant deadline);
  void evict();

  const Path folder_;
  const std::uint64_t capacity_;
  const Fetch fetch_;
  const InUse in_use_;

  Mutex mutex_;
  Condition released_;
  std::set<std::string> busy_ DAVIT_GUARDED_BY(mutex_);
  std::multiset<std::string> pinned_ DAVIT_GUARDED_BY(mutex_);
  std::map<std::string, Checked> checked_ DAVIT_GUARDED_BY(mutex_);
};

}  // namespace davit::agent
