// davit-ckpt-parent [COMMAND...]: the root of the tree that CRIU saves.
//
// It adopts the program's orphans, so that they stay in the tree, and spares the program from being
// a session's leader. Without a command it only waits. A copy is in every checkpoint, so it is
// tiny.
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static void run(char** command, const sigset_t* mask) {
  sigprocmask(SIG_SETMASK, mask, NULL);
  execvp(command[0], command);
  const int error = errno;
  fprintf(stderr, "davit: cannot run %s: %s\n", command[0], strerror(error));
  _exit(error == ENOENT ? 127 : 126);
}

int main(int argc, char** argv) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &before);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const pid_t program = argc > 1 ? fork() : getpid();
  if (program == 0) run(argv + 1, &before);
  if (program < 0) {
    perror("davit: cannot start a process");
    return 126;
  }
  for (;;) {
    int status = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended == program)
        return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    }
    siginfo_t sender;
    const int signal = sigwaitinfo(&all, &sender);
    if (signal < 0 || signal == SIGCONT || sender.si_pid != getppid()) continue;
    // As a terminal would, for those that it sends.
    kill(signal == SIGINT || signal == SIGQUIT || signal == SIGHUP ? 0 : program, signal);
  }
}
