#include <unistd.h>

#include "cli/ckpt/commands.h"
#include "cli/doctor/doctor.h"
#include "common/os/accounts.h"
#include "common/os/layout.h"
#include "common/os/subprocess.h"

namespace davit::cli {
namespace {

Path runner() { return Layout::of_this_program().private_file("davit-ckpt-run"); }

}  // namespace

Result<> checkpoints::run_program(const Arguments& arguments, const Options& options) {
  const Duration interval = options.every.empty() ? 0ms : TRY(parse_duration(options.every));
  if (!options.every.empty() && interval <= 0ms) return fail("--every needs a time, such as 30m");
  const char* usual = std::getenv("SCR_PREFIX");
  const std::string prefix = !options.prefix.empty() ? options.prefix
                             : usual != nullptr      ? usual
                                                     : "";
  Strings command{runner(), prefix.empty() ? "." : prefix,
                  options.continued_job ? std::to_string(*options.continued_job) : "",
                  std::to_string(interval.count())};
  std::ranges::copy(arguments.command_from(options.command), std::back_inserter(command));
  ::execv(command[0].c_str(), exec_array(command).data());
  return fail_errno("cannot run {}, which comes with davit-agent", command[0]);
}

// Nothing else depends on CRIU, so no finding is a fault that would drain the node.
doctor::Findings doctor::check_criu(const Host& host) {
  if (!host.is_compute || !path_exists(runner())) return {};
  Strings command{runner(), "check"};
  if (::geteuid() == 0) command.push_back(std::to_string(find_user("nobody").value_or(65534)));
  const auto tried = run_command({command}, host.deadline);
  if (!tried)
    return {{Level::warning, "CRIU's trial: " + tried.error().message, "raise --timeout"}};
  if (tried->status == 0) return {{Level::ok, "CRIU has saved and restored a user's process"}};
  std::string cause(trim(tried->err));
  cause.erase(0, cause.starts_with("davit: ") ? 7 : 0);
  if (cause == "CRIU is not installed")
    return {{Level::ok, cause + ", so `davit ckpt run` is not offered"}};
  return {{Level::warning, "`davit ckpt run` does not work here: " + cause,
           "install CRIU 4.1 or later, and let users make user namespaces"}};
}

}  // namespace davit::cli
