#pragma once

#include <memory>

#include "tests/support/cluster_test.h"
#include "tests/support/test_sandbox.h"

namespace davit::test {

// Two accounts that every Linux system has, and that are not root.
inline const std::string kFirstUser = "daemon";
inline const std::string kSecondUser = "bin";
inline const std::string kBdf0 = "0000:3b:00.1";
inline const std::string kBdf1 = "0000:4b:00.1";

// Whether a sandbox can have this version here.
bool has_cgroups(int version);

// Each test has a sandbox of its own.
class Cluster : public ClusterTest {
 protected:
  void up(const std::string& options = "");
  // Also checks what must hold after every test: Davit has drained no node by accident, the site's
  // own features and GPUs are in place, and no sanitizer has spoken.
  void TearDown() override;

  using ClusterTest::sh;
  Finished sh(const std::string& command, const std::string& user) const override;
  void write(const std::string& name, const std::string& content) const override;
  std::optional<std::string> read(const std::string& name) const override;
  void await(const std::string& what, const std::function<bool()>& condition) const override;

  void sandbox(const std::string& verb, const std::string& arguments) const;
  // Replaces a file in the sandbox's etc/ by what `sed_script` makes of it.
  void edit(const std::string& name, const std::string& sed_script) const;
  void reload(const std::string& process) const;
  // As the simulated card itself has seen it.
  Strings card_log(const std::string& node, int index) const;

  Path box() const { return sandbox_->dir(); }
  Path work() const { return sandbox_->work(); }

 private:
  std::unique_ptr<TestSandbox> sandbox_;
};

}  // namespace davit::test
