#include "tests/support/test_sandbox.h"

#include <cstdlib>

namespace davit::test {
namespace {
constexpr Duration kCommandTimeout = 3min;
}

Path test_prefix() {
  const char* given = std::getenv("DAVIT_TEST_PREFIX");
  return given != nullptr ? Path(given) : build_dir();
}

TestSandbox::TestSandbox(const std::string& options) {
  must(make_folder(work(), 01777));
  Strings command = split(options, " ");
  command.insert(command.begin(), {test_prefix() / "bin/davit", "sandbox", "up", dir()});
  must(output_of({command}, now() + kCommandTimeout));
}

TestSandbox::~TestSandbox() {
  const auto down =
      output_of({{test_prefix() / "bin/davit", "sandbox", "down", dir()}}, now() + kCommandTimeout);
  if (!down) fmt::print(stderr, "{}\n", down.error().message);
}

Finished TestSandbox::sh(const std::string& command, const std::string& user) const {
  Strings arguments{"bash", "-c", fmt::format(". $BOX/env; cd {}; {}", work().native(), command)};
  if (user != "root") {
    arguments.insert(arguments.begin(),
                     {"setpriv", "--reuid", user, "--regid", user, "--init-groups"});
  }
  const Strings environment{"BOX=" + dir().native(), "HOME=" + work().native(),
                            "BASH_ENV=", "PATH=/usr/sbin:/usr/bin:/sbin:/bin"};
  return must(about(command, run_command({arguments, environment}, now() + kCommandTimeout)));
}

Command TestSandbox::bare(Strings arguments) const {
  const Path wrapper = dir() / "bin" / arguments.at(0);
  if (path_exists(wrapper)) arguments[0] = wrapper;
  return {std::move(arguments),
          {"SLURM_CONF=" + (dir() / "etc/slurm.conf").native(),
           "DAVIT_CONFIG=" + (dir() / "etc/client.toml").native()}};
}

}  // namespace davit::test
