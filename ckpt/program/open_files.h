// What the program's processes have open, and whether it can go along.
#pragma once

#include <set>

#include "ckpt/program/model.h"

namespace davit::ckpt::program {

// The descriptors that the script has handed to `davit ckpt run`, other than its two outputs.
class InheritedFiles {
 public:
  // Opens files again, since CRIU cannot place one that was opened in another mount namespace.
  static Result<InheritedFiles> adopt();
  // The inodes of the pipes and sockets that still lead to a process outside the program.
  std::set<ino_t> leading_outside() const;

 private:
  std::vector<int> channels_;
};

struct OpenForWriting {
  Path path;
  bool only_grows = true;
};

// For a program that is stopped. Fails with the cause if it has something open that cannot move,
// which is any device but those of `holders`.
Result<std::vector<OpenForWriting>> inspect_open_files(const InheritedFiles& inherited,
                                                       const std::vector<Holder>& holders);

}  // namespace davit::ckpt::program
