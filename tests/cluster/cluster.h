#pragma once

#include <gmock/gmock.h>

#include <memory>

#include "common/json.h"
#include "tests/support/test_sandbox.h"

namespace davit::test {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

// Two accounts that every Linux system has, and that are not root.
inline const std::string kFirstUser = "daemon";
inline const std::string kSecondUser = "bin";
inline const std::string kBdf0 = "0000:3b:00.1";
inline const std::string kBdf1 = "0000:4b:00.1";

// Each test has a sandbox of its own. The helpers throw, which ends the test, when a step that is
// not under test fails.
class Cluster : public testing::Test {
 protected:
  void up(const std::string& options = "");
  // Also checks what must hold after every test: Davit has drained no node by accident, the site's
  // own features and GPUs are in place, and no sanitizer has spoken.
  void TearDown() override;

  Finished sh(const std::string& command, const std::string& user = "root") const;
  // The trimmed output of a command that must succeed.
  std::string ok(const std::string& command, const std::string& user = "root") const;
  // The messages of a command that must fail.
  std::string refused(const std::string& command, const std::string& user = "root") const;
  Json json(const std::string& command, const std::string& user = "root") const;
  void sandbox(const std::string& verb, const std::string& arguments) const;
  void write(const std::string& name, const std::string& content) const;
  // Replaces a file in the sandbox's etc/ by what `sed_script` makes of it.
  void edit(const std::string& name, const std::string& sed_script) const;
  void reload(const std::string& process) const;
  void await(const std::string& what, const std::function<bool()>& condition) const;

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
  // As Davit counts them, and as the simulated card itself has seen them.
  int total_loads() const;
  Strings card_log(const std::string& node, int index) const;
  std::string events() const { return ok("davit events -n 1000"); }

  Path box() const { return sandbox_->dir(); }
  Path work() const { return sandbox_->work(); }

 private:
  std::unique_ptr<TestSandbox> sandbox_;
  int scripts_ = 0;
};

}  // namespace davit::test
