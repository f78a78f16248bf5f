#pragma once

#include "tests/cluster/cluster.h"

namespace davit::test {

// For `davit ckpt run`. Its programs print 1, 2, 3, ... until the file "finish" appears, and then
// "end" with the last number. Each adds a line to the file "starts" when it starts.
class UnchangedProgram : public Cluster {
 protected:
  // False where CRIU does not work.
  bool up_with_criu(const std::string& options);
  void expect_every_line_once(const std::string& file) const;
  int lines_in(const std::string& file) const;
  void await_more_lines(const std::string& file) const;
  void await_checkpoint(int id, const std::string& user = kFirstUser) const;
  static std::string folder_of(int job) { return fmt::format(".davit-run.1/{}", job); }
};

#define UP_WITH_CRIU(options) \
  if (!up_with_criu(options)) GTEST_SKIP() << "CRIU does not work on this host"

}  // namespace davit::test
