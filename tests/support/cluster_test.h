#pragma once

#include <gmock/gmock.h>

#include "common/json.h"
#include "common/os/subprocess.h"
#include "tests/support/scratch.h"

namespace davit::test {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

// Drives a cluster through its users' commands, be it a sandbox or a guest. The helpers throw,
// which ends the test, when a step that is not under test fails.
class ClusterTest : public testing::Test {
 protected:
  // These three work in a folder where any user can write.
  virtual Finished sh(const std::string& command, const std::string& user) const = 0;
  virtual void write(const std::string& name, const std::string& content) const = 0;
  virtual std::optional<std::string> read(const std::string& name) const = 0;
  virtual void await(const std::string& what, const std::function<bool()>& condition) const = 0;

  Finished sh(const std::string& command) const { return sh(command, "root"); }
  // The trimmed output of a command that must succeed.
  std::string ok(const std::string& command, const std::string& user = "root") const;
  // The messages of a command that must fail.
  std::string refused(const std::string& command, const std::string& user = "root") const;
  Json json(const std::string& command, const std::string& user = "root") const;

  // Each run of a job appends to the job's output.
  int submit(const std::string& options, const std::string& script,
             const std::string& user = "root");
  // Returns once the job runs and `script` is done. It stays until `finish`, which runs `then`.
  int occupy(const std::string& options, const std::string& script = ":",
             const std::string& user = "root");
  std::string finish(int job, const std::string& then = ":") const;
  // Waits for the job's end, and returns its state.
  std::string outcome(int job) const;
  std::string output(int job) const;
  // The output of a job that must complete.
  std::string run(const std::string& options, const std::string& script,
                  const std::string& user = "root");
  std::string job_field(int job, const std::string& format) const;
  std::string node_field(const std::string& node, const std::string& format) const;

  Json card(const std::string& name) const;
  void await_card(const std::string& name, const std::string& state) const;
  // Until no job is left and no card is leased.
  void await_idle() const;
  // As Davit counts them.
  int total_loads() const;
  std::string events() const { return ok("davit events -n 1000"); }

 private:
  int scripts_ = 0;
};

// A command may fail until the awaited state is there, as `grep -c` does or one to a daemon that
// starts. So an exception counts as false, and the last is shown at the end of `patience`.
void await_despite_errors(const std::string& what, const std::function<bool()>& condition,
                          Duration patience, Duration pause);

}  // namespace davit::test
