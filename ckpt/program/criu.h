#pragma once

#include "ckpt/program/tools.h"
#include "common/text.h"

namespace davit::ckpt::program {

class Criu {
 public:
  // On PATH, or in the system's sbin folders.
  static Result<Criu> find(const Tools& tools);

  // The tree must be stopped. Both leave it so.
  Result<> dump(pid_t root, const Path& images) const;
  // Each of `pipes` is a descriptor of this process, and the inode of the pipe that it replaces.
  Result<> restore(const Path& images,
                   const std::vector<std::pair<int, std::uint64_t>>& pipes) const;

  // Dumps and restores a small process. `criu check` cannot tell: it asks for more privileges than
  // this use needs, and passes on kernels whose changes break a restore.
  Result<> try_out() const;

 private:
  Criu(Path program, Tools tools) : program_(std::move(program)), tools_(std::move(tools)) {}
  Result<> run(Strings arguments, const Path& images) const;

  Path program_;
  Tools tools_;
};

}  // namespace davit::ckpt::program
