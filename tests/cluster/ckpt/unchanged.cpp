#include "tests/cluster/ckpt/unchanged.h"

#include <unistd.h>

namespace davit::test {

bool UnchangedProgram::up_with_criu(const std::string& options) {
  // A checkpoint would refuse any pipe that the test's own caller has left open.
  ::close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC);
  up(options);
  // ./dev puts one there if the system's is too old.
  ok(
      fmt::format("cd {}; cp tests/{{ckpt-edit,ckpt-threads,die-at.so}} $BOX/bin; "
                  "[ ! -e criu ] || cp -r criu/* $BOX/bin",
                  build_dir().native()));
  write("count.sh", R"(#!/bin/sh
echo start >>starts
i=0
until [ -e finish ]; do i=$(expr $i + 1); echo $i; sleep .02; done
echo end $i
)");
  write("count.py", R"(#!/usr/bin/python3
import os, time
with open("starts", "a") as starts:
    starts.write("start\n")
i = 0
while not os.path.exists("finish"):
    i += 1
    print(i, flush=True)
    time.sleep(0.02)
print("end", i)
)");
  // CRIU alone, as root, so that no fault of Davit's can pass for the host's.
  write("try-criu", R"(cd $(mktemp -d -p .); echo 999 >/proc/sys/kernel/ns_last_pid
python3 -c 'import os; os.setsid(); os.closerange(0, 999); os.mkdir("up"); os.execlp("sleep", "sleep", "99")' &
until [ -e up ]; do sleep .05; done
criu dump --unprivileged -t 1000 && wait && criu restore --unprivileged -d)");
  const Finished tried = sh("exec unshare --pid --fork --mount-proc bash try-criu");
  if (tried.status != 0) fmt::print("{}", tried.err);
  return tried.status == 0;
}

int UnchangedProgram::lines_in(const std::string& file) const {
  return static_cast<int>(std::ranges::count(read(file).value_or(""), '\n'));
}

void UnchangedProgram::await_more_lines(const std::string& file) const {
  const int before = lines_in(file);
  await("more lines in " + file, [&] { return lines_in(file) > before + 3; });
}

void UnchangedProgram::await_checkpoint(int id, const std::string& user) const {
  await("a checkpoint", [&] {
    return std::ranges::any_of(json("davit ckpt list", user), [&](const Json& listed) {
      return listed["id"] >= id && listed["state"] == "flushed";
    });
  });
}

// Slurm's own notices stay in a file that is appended to.
void UnchangedProgram::expect_every_line_once(const std::string& file) const {
  Strings lines = split(read(file).value_or(""), "\n");
  std::erase_if(lines, [](const std::string& line) {
    return line.starts_with("slurmstepd") || line.starts_with("srun: ") ||
           line.find(" *** ") != std::string::npos;
  });
  Strings expected;
  while (expected.size() + 1 < lines.size())
    expected.push_back(std::to_string(expected.size() + 1));
  expected.push_back(fmt::format("end {}", expected.size()));
  EXPECT_EQ(join(lines, " "), join(expected, " "));
  EXPECT_EQ(read("starts"), "start\n");
}

}  // namespace davit::test
