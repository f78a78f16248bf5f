// davit-ckpt-worker UID GID[,GID...] UMASK serve HOST | scavenge CACHE... | forget FOLDER...
//
// The agent starts it as root, and it becomes the user before anything else. Unlike a process that
// is started as the user, it can then never be traced by them, and so is no way out of the job's
// cgroup. To serve, it has the library's socket as its standard input.
#include <sys/stat.h>
#include <unistd.h>

#include "ckpt/engine/scavenge.h"
#include "ckpt/store/job_folder.h"
#include "ckpt/worker/serve.h"
#include "common/os/accounts.h"

namespace davit::ckpt {
namespace {

Result<> become(const Strings& arguments) {
  const auto user = parse_integer<uid_t>(arguments[0]);
  const auto mask = parse_integer<mode_t>(arguments[2]);
  std::vector<gid_t> groups;
  for (const std::string& text : split(arguments[1], ",")) {
    const auto group = parse_integer<gid_t>(text);
    if (!group) return fail("{} is no group's number", text);
    groups.push_back(*group);
  }
  if (!user || !mask) return fail("expected a user, groups and a umask");
  TRY(become_user(*user, groups));
  if (::chdir("/") != 0) return fail_errno("cannot enter /");
  ::umask(*mask);
  return {};
}

Result<> scavenge_and_clean(const std::vector<Path>& caches) {
  // The agent has the deadline that counts.
  for (const Scavenged& saved : TRY(scavenge_caches(caches, true, now() + 24h * 365))) {
    fmt::print("saved {} of {}{}\n", counted(saved.parts, "part"), saved.dataset.name,
               saved.damage.empty() ? "" : ", but " + saved.damage[0]);
  }
  return {};
}

Result<> run_worker(const Strings& arguments) {
  if (arguments.size() < 5) return fail("this program is for davit-agent to run");
  ::close_range(STDERR_FILENO + 1, ~0U, 0);
  TRY(become(arguments));
  if (arguments[3] == "serve") return serve_library(Fd(STDIN_FILENO), arguments[4]);
  const std::vector<Path> paths(arguments.begin() + 4, arguments.end());
  if (arguments[3] == "scavenge") return scavenge_and_clean(paths);
  for (const Path& folder : paths) TRY(forget_job(folder));
  return {};
}

}  // namespace
}  // namespace davit::ckpt

int main(int argc, char** argv) {
  const davit::Result<> outcome = davit::ckpt::run_worker({argv + 1, argv + argc});
  if (!outcome) std::puts(outcome.error().message.c_str());
  return outcome ? 0 : 1;
}
