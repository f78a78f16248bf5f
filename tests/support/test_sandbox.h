#pragma once

#include "common/os/subprocess.h"
#include "tests/support/scratch.h"

namespace davit::test {

// A sandbox that is up for as long as this lives, driven as a user would: through `davit sandbox`
// and its env file. $DAVIT_TEST_PREFIX names another installation to test than the build tree.
class TestSandbox {
 public:
  explicit TestSandbox(const std::string& options);
  ~TestSandbox();

  Path dir() const { return scratch_ / "box"; }
  // The commands' working folder, where any user can write.
  Path work() const { return scratch_ / "work"; }

  // Runs a shell command with the env file read and $BOX set to the sandbox's folder.
  Finished sh(const std::string& command, const std::string& user = "root") const;
  // For commands that must be timed without a shell around them.
  Command bare(Strings arguments) const;

 private:
  Scratch scratch_;
};

Path test_prefix();

}  // namespace davit::test
