#include "ckpt/store/job_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace davit::ckpt {

Path jobs_folder(const Path& prefix) { return prefix / fmt::format(".davit-run.{}", ::geteuid()); }

Result<> enter_jobs_folder(const Path& prefix) {
  const Path path = jobs_folder(prefix);
  if (::mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) {
    return fail_errno("cannot keep checkpoints in {}", prefix.native());
  }
  const Fd folder = TRY(open_file(path, O_PATH | O_NOFOLLOW));
  struct stat status{};
  if (::fstat(folder.get(), &status) != 0 || !S_ISDIR(status.st_mode) ||
      status.st_uid != ::geteuid() || (status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    return fail(ErrorKind::denied,
                "{} must be a folder of your own with mode 700, since a checkpoint runs with your "
                "rights; correct that, or give another --prefix",
                path.native());
  }
  if (::fchdir(folder.get()) != 0) return fail_errno("cannot enter {}", path.native());
  return {};
}

Result<> forget_job(const Path& job_folder) {
  const Path prefix = job_folder.parent_path().parent_path();
  const Path job = job_folder.filename();
  if (!parse_integer<std::uint32_t>(job.native()) || !path_exists(jobs_folder(prefix) / job)) {
    return {};
  }
  TRY(enter_jobs_folder(prefix));
  if (!Prefix(job).keys().empty()) return {};
  for (const Path& entry : list_folder(job)) {
    if (entry.filename() != "undone") remove_tree(entry);
  }
  ::rmdir(job.c_str());
  return {};
}

}  // namespace davit::ckpt
