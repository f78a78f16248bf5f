// davit-ckpt-run PREFIX JOB INTERVAL_MS COMMAND... | check [UID]
//
// `davit ckpt run` becomes this program, since entering a user namespace takes a process that has
// never had a second thread. JOB is empty for the job's own checkpoints.
#include <sys/prctl.h>
#include <unistd.h>

#include "ckpt/program/run.h"
#include "common/os/accounts.h"

namespace davit::ckpt::program {
namespace {

// Root needs no user namespace, so its own success says little about users.
Result<int> check_as(std::optional<uid_t> user) {
  if (user) TRY(become_user(*user, {*user}));
  // Without this, the files in /proc that set up the namespaces would be root's.
  ::prctl(PR_SET_DUMPABLE, 1);
  if (::chdir("/") != 0) return fail_errno("cannot enter /");
  return check_host();
}

Result<int> run(const Strings& words) {
  if (!words.empty() && words.size() <= 2 && words[0] == "check") {
    return check_as(parse_integer<uid_t>(words.back()));
  }
  if (words.size() < 4) return fail("this program is for `davit ckpt run` to run");
  const auto job = parse_integer<std::uint32_t>(words[1]);
  return run_program({words[0], job ? std::optional(JobId{*job}) : std::nullopt,
                      Duration(parse_integer<std::int64_t>(words[2]).value_or(0))},
                     {words.begin() + 3, words.end()});
}

}  // namespace
}  // namespace davit::ckpt::program

int main(int argc, char** argv) try {
  const davit::Result<int> status = davit::ckpt::program::run({argv + 1, argv + argc});
  if (!status) fmt::print(stderr, "davit: {}\n", status.error().message);
  return status.value_or(1);
} catch (const std::exception& error) {
  std::fprintf(stderr, "davit: %s\n", error.what());
  return 1;
}
