#include <csignal>

#include "cli/rtc/commands.h"

namespace davit::cli {

// A handler, since OpenBLAS starts threads before main, and so before signals can be blocked.
const std::atomic<bool>& catch_signals() {
  static std::atomic<bool> signalled = false;
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    // nohup has its way.
    if (std::signal(number, [](int) { signalled = true; }) == SIG_IGN && number == SIGHUP) {
      std::signal(number, SIG_IGN);
    }
  }
  std::signal(SIGPIPE, SIG_IGN);
  return signalled;
}

}  // namespace davit::cli

int main(int argc, char** argv) try {
  using namespace davit::cli;
  return run_command_line("davit-rtc", "The real-time loop of an adaptive optics system", argc,
                          argv, [](CommandSpec root) {
                            add_loop_commands(root);
                            add_calibration_commands(root);
                            add_rtc_tools(root);
                          });
} catch (const std::bad_alloc&) {
  std::fputs("davit-rtc: there is not enough memory\n", stderr);
  return 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "davit-rtc: %s\n", error.what());
  return 1;
}
