// The files of Davit's that run inside the program's tree: its parent, and the card tracker.
//
// CRIU restores a mapped file only if it is the very same. So the program gets private copies, each
// checkpoint has them too, and an upgrade changes neither.
#pragma once

#include "common/os/files.h"

namespace davit::ckpt::program {

class Tools {
 public:
  static Path installed();
  // Covers `folder` with a private one, which has the tools of `from`.
  static Result<Tools> set_up(const Path& folder, const Path& from);

  // It also serves for the tracker's socket and for CRIU's own files.
  const Path& folder() const { return folder_; }
  Path parent() const;
  Path tracker() const;
  Result<> copy_to(const Path& checkpoint, bool with_tracker) const;

 private:
  explicit Tools(Path folder) : folder_(std::move(folder)) {}
  Path folder_;
};

}  // namespace davit::ckpt::program
