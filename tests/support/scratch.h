#pragma once

#include <functional>

#include "common/clock.h"
#include "common/os/files.h"

// The only reason to skip: once the variable is set, a file that is missing fails the test.
#define SKIP_WITHOUT_OUTSIDE_DATA() \
  if (::davit::test::outside_data().empty()) GTEST_SKIP() << "DAVIT_TEST_DATA is not set"

namespace davit::test {

// A temporary folder that every user can enter.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  ~Scratch();

  const Path& path() const { return path_; }
  Path operator/(const Path& name) const { return path_ / name; }
  // Creates the folders above it too.
  Path write(const Path& name, std::string_view content) const;

 private:
  Path path_;
};

Path source_dir();
Path build_dir();
// The variable that keeps a program such as mpirun from listening on every address.
std::string loopback_only();
// $DAVIT_TEST_DATA, which has the files of tests/data/outside.sha256. Empty if it is not set.
Path outside_data();

// Polls. The timeout is only there to end a failing test.
bool eventually(const std::function<bool()>& condition, Duration timeout = 60s);

// The value of a result that the test cannot go on without.
template <class T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return detail::unwrap(result);
}

template <class T>
std::string error_of(const Result<T>& result) {
  return result ? "(no error)" : result.error().message;
}

}  // namespace davit::test
