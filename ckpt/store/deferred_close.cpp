#include "ckpt/store/deferred_close.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <csignal>

#include "ckpt/engine/transport.h"

namespace davit::ckpt {
namespace {

// NFS and FUSE keep a removed file under a hidden name for as long as it is open.
bool forgets_names_at_once(const Fd& file) {
  struct statfs system{};
  return ::fstatfs(file.get(), &system) == 0 &&
         (system.f_type == TMPFS_MAGIC || system.f_type == EXT4_SUPER_MAGIC ||
          system.f_type == XFS_SUPER_MAGIC);
}

}  // namespace

void DeferredClose::hold(const std::vector<Extent>& files) {
  constexpr std::size_t kMostHeld = 32;
  for (const Extent& file : files) {
    if (file.size < 4 * kBlockSize || held_.size() == kMostHeld) continue;
    auto fd = open_file(file.path, O_PATH);
    if (fd && forgets_names_at_once(*fd)) held_.push_back(std::move(*fd));
  }
}

void DeferredClose::start() {
  if (held_.empty()) return;
  // The application's signals are not for this thread, which inherits the mask.
  sigset_t all{};
  sigset_t before{};
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  try {
    closer_ = std::jthread([files = std::exchange(held_, {})]() mutable {
      let_the_ranks_go();
      files.clear();
    });
  } catch (const std::system_error&) {
    finish();  // No thread was to be had, and the files have been closed here.
  }
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void DeferredClose::finish() {
  held_.clear();
  closer_ = {};
}

}  // namespace davit::ckpt
