// A job whose ranks are threads. Each host has a cache folder of its own.
#pragma once

#include <gmock/gmock.h>

#include "ckpt/scr/session.h"
#include "tests/support/scratch.h"

namespace davit::ckpt::testing {

using test::error_of;
using test::must;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

// The sizes of each rank's files.
using Shape = std::vector<std::vector<std::size_t>>;

class Rank {
 public:
  Rank(Session& session, int rank, Path prefix, const Shape& shape, bool same_names)
      : session_(session),
        rank_(rank),
        prefix_(std::move(prefix)),
        shape_(shape),
        same_names_(same_names) {}

  Session* operator->() const { return &session_; }
  int number() const { return rank_; }
  Result<Path> route(const std::string& name) const { return session_.route(name, prefix_); }

  // Writes the files of `step` as the dataset "step.N".
  Result<> checkpoint(int step, bool is_checkpoint = true, bool is_output = false) const;
  // Returns the step that it restarts from, or 0. Throws if it is given a wrong byte.
  int restart() const;

 private:
  std::string file_name(int step, std::size_t file) const;
  Session& session_;
  int rank_;
  Path prefix_;
  const Shape& shape_;
  bool same_names_;
};

std::string content_of(int step, int rank, std::size_t file, std::size_t size);
// With the library's own calls, so that faults reach it.
bool write_file(const Path& path, std::string_view bytes);
// With its folders.
void put_file(const Path& path, std::string_view bytes);
std::vector<Path> files_under(const Path& folder);
Strings flushed_names(const Prefix& prefix);
void flip_bit(const Path& file, std::size_t offset);

class FakeJob {
 public:
  // One letter for each rank's host.
  explicit FakeJob(std::string hosts, Environment settings = {});
  FakeJob(const FakeJob&) = delete;
  ~FakeJob() { remove_tree(scratch_); }

  std::string hosts;
  std::map<char, char> cache_of;  // For hosts that use another's.
  Environment settings;
  Mode mode;
  Shape shape;
  bool names_cache = true;  // By SCR_CACHE_BASE.
  bool same_names = false;  // In every checkpoint.
  std::function<NodeAgent*(char host)> agent = [](char) { return nullptr; };

  // Fails if the session cannot be opened. It ends like a crash, unless `body` closes it.
  Result<> try_run(const std::function<void(Rank&)>& body);
  void run(const std::function<void(Rank&)>& body) { must(try_run(body)); }
  void checkpoint(const std::vector<int>& steps);
  int restart();
  // What the library has said in the last run.
  const std::string& said() const { return said_; }

  Path root() const { return scratch_ / "live"; }
  Path prefix() const { return root() / "prefix"; }
  Path system_root() const { return root() / "system"; }
  Path base(char host) const { return root() / std::string(1, host); }
  Path cache(char host) const;
  void lose(char host) const { remove_tree(base(host)); }
  // Keeps and brings back all files.
  void remember() const;
  void recall() const;

 private:
  Path scratch_;
  std::string said_;
};

inline Strings flushed_names(const FakeJob& job) { return flushed_names(Prefix(job.prefix())); }

}  // namespace davit::ckpt::testing
