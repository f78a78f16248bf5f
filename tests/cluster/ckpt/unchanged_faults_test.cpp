// `davit ckpt run` under kills, damage and hostile users. The tests play the batch system: they
// give each run of job 7 its variables, and no agent.

#include "tests/cluster/ckpt/unchanged.h"

namespace davit::test {
namespace {

class UnchangedFaults : public UnchangedProgram {
 protected:
  std::string next_run(const std::string& rest) {
    return fmt::format("env -u DAVIT_RUN_DIR SLURM_JOB_ID=7 SLURM_RESTART_COUNT={} {}", runs_++,
                       rest);
  }
  void start(const std::string& rest, const std::string& host = "") {
    write("start.sh", next_run(rest) + " & echo $! >pid; wait $!; echo $? >status");
    ok(fmt::format(
        "rm -f status; touch errors; {} setpriv --reuid {} --regid {} --init-groups bash start.sh "
        "</dev/null >/dev/null 2>>errors & until [ -s pid ]; do sleep .01; done",
        host, kFirstUser, kFirstUser));
  }
  void stop(const std::string& signal) const {
    ok(fmt::format("kill -{} $(cat pid); rm pid; until [ -s status ]; do sleep .02; done", signal));
    // The lock of a killed run would cost the next one six seconds.
    ok("rm -f " + folder_of(7) + "/.davit/running");
  }
  void checkpoint_and_stop(const std::string& rest = kCount) {
    start(rest);
    await_more_lines("out");
    stop("TERM");
  }
  // Returns what Davit said.
  std::string expect_it_to_finish(const std::string& rest = kCount) {
    write("finish", "");
    std::string said = ok("{ " + next_run(rest) + "; } 2>&1", kFirstUser);
    expect_every_line_once("out");
    return said;
  }
  std::string newest() const {
    return ok("ls -dv " + folder_of(7) + "/.davit/dataset.* | tail -n 1") + "/files";
  }

  static constexpr const char* kCount = "davit ckpt run -- ./count.sh >>out";

 private:
  int runs_ = 0;
};

TEST_F(UnchangedFaults, AKillAtAnyStepOfARestoreOrACheckpointLeavesTheLastOneUsable) {
  UP_WITH_CRIU("--nodes 1 --cards 0");
  const std::string command = "davit ckpt run --every 50ms -- ./count.py >>out";
  checkpoint_and_stop(command);
  // A run that has committed a checkpoint and begun the next has been through every step.
  const auto newest_id = [&](const std::string& pattern) {
    return std::stoi(ok("ls -dv " + folder_of(7) + "/.davit/dataset.*" + pattern +
                        " | tail -n 1 | cut -d. -f5"));
  };
  int step = 1;
  for (bool is_through = false; !is_through; ++step) {
    const int before = newest_id("/summary");
    const Finished died =
        sh(next_run(fmt::format("DIE_AT={} LD_PRELOAD=$BOX/bin/die-at.so {}", step, command)),
           kFirstUser);
    ASSERT_EQ(died.status, 99) << died.err;
    ok("rm -f " + folder_of(7) + "/.davit/running");
    is_through = newest_id("/summary") > before && newest_id("") > newest_id("/summary");
  }
  EXPECT_GT(step, 20);
  expect_it_to_finish(command);
}

TEST_F(UnchangedFaults, WhatItWroteAfterTheCheckpointIsUndone) {
  UP_WITH_CRIU("--nodes 1 --cards 0");
  write("files.py", R"(import os, time
open("starts", "a").write("start\n")
log, small, count = open("log", "a"), open("small", "w"), open("count", "w+")
log.write("x" * (17 << 20) + "\n")
count.write("0")
while not os.path.exists("finish"):
    count.seek(0)
    i = int(count.read()) + 1
    count.seek(0)
    print(i, file=count, flush=True)
    for file in (log, small, None):
        print(i, file=file, flush=True)
    time.sleep(0.02)
for file in (log, small, None):
    print("end", i, file=file, flush=True)
)");
  const std::string command = "davit ckpt run -- python3 files.py >>out";
  checkpoint_and_stop(command);
  start(command);
  await_more_lines("out");
  stop("KILL");
  ok("rm small; echo ' *** a notice' >>out; echo another writer >>log");
  EXPECT_THAT(*read("errors"), Not(HasSubstr("davit: ")));
  EXPECT_THAT(expect_it_to_finish(command), HasSubstr("going back to checkpoint 1"));
  ok("tail -n +2 log >numbers");
  expect_every_line_once("numbers");
  expect_every_line_once("small");
  EXPECT_THAT(*read("out"), HasSubstr("a notice"));
  EXPECT_THAT(*read(folder_of(7) + "/undone/log"), HasSubstr("another writer"));
}

TEST_F(UnchangedFaults, ADamagedCheckpointIsPassedOver) {
  UP_WITH_CRIU("--nodes 1 --cards 0");
  checkpoint_and_stop();
  checkpoint_and_stop();
  ok(fmt::format("printf damage | dd of={}/pages-1.img bs=1 seek=99 conv=notrunc", newest()));
  EXPECT_THAT(refused("davit ckpt verify", kFirstUser), HasSubstr("damage in 1 dataset"));
  write("finish", "");
  EXPECT_THAT(ok(next_run("davit ckpt run -- ./count.sh 2>&1 >>out"), kFirstUser),
              HasSubstr("checkpoint 2 is damaged"));
  expect_every_line_once("out");
}

TEST_F(UnchangedFaults, OnAFullDiskItRunsOnAndKeepsItsLastCheckpoint) {
  UP_WITH_CRIU("--nodes 1 --cards 0");
  ok("mkdir small; mount -t tmpfs -o size=8m,mode=1777 small small");
  const std::string command = "davit ckpt run --prefix small --every 200ms -- ./count.sh >>out";
  checkpoint_and_stop(command);
  start(command);
  await_more_lines("out");
  await("the complaint", [&] {
    sh("cat /dev/zero >>small/filler");
    return read("errors").value_or("").find("no checkpoint, and the program runs on") !=
           std::string::npos;
  });
  await_more_lines("out");
  stop("KILL");
  ok("rm small/filler");
  expect_it_to_finish(command);
  ok("umount --lazy small");
}

TEST_F(UnchangedFaults, AnEditedImageGainsNothing) {
  UP_WITH_CRIU("--nodes 1 --cards 0");
  ok("echo public >public; echo secret >secret; chmod 600 secret");
  write("reader.sh", "#!/bin/sh\nexec 5<public; ./count.sh; cat <&5 >found; id -u >>found");
  const std::string command = "davit ckpt run -- ./reader.sh >>out";
  checkpoint_and_stop(command);
  write("finish", "");
  ok("cp -a " + newest() + " intact");
  const auto restore_after = [&](const std::string& from, const std::string& to) {
    write("edit.py", fmt::format(R"(import glob
old, new = {}, {}
files = [name for name in glob.glob("{}/*.img") if old in open(name, "rb").read() and "pages" not in name]
assert files
for name in files:
    content = open(name, "rb").read()
    open(name, "wb").write(content.replace(old, new))
)",
                                 from, to, newest()));
    ok(fmt::format("cp intact/* {} && python3 edit.py && ckpt-edit {}", newest(), folder_of(7)),
       kFirstUser);
    return refused(next_run(command), kFirstUser);
  };
  // The eight user and group ids of a task, as protobuf has them.
  const auto ids = [](int id) {
    return fmt::format("bytes(b for n in range(1, 9) for b in (8 * n, {}))", id);
  };
  EXPECT_THAT(restore_after(ids(1), ids(0)), HasSubstr("cannot resume"));
  EXPECT_THAT(restore_after("b'/public'", "b'/secret'"), HasSubstr("Permission denied"));
  EXPECT_FALSE(read("found"));

  ok(fmt::format("cp intact/* {} && ckpt-edit {}", newest(), folder_of(7)), kFirstUser);
  expect_it_to_finish(command);
  EXPECT_EQ(read("found"), "public\n1\n");
}

TEST_F(UnchangedFaults, AnotherUsersCheckpointIsNeitherReadNorRun) {
  UP_WITH_CRIU("--nodes 1 --cards 0");
  checkpoint_and_stop();
  refused("ls " + folder_of(7), kSecondUser);
  for (const auto& [victim, id] : {std::pair(kSecondUser, 2), {"root", 0}}) {
    ok(fmt::format("cp -r .davit-run.1 .davit-run.{0}; chmod -R a+rwx .davit-run.{0}", id),
       kFirstUser);
    EXPECT_THAT(refused(next_run("davit ckpt run -- ./count.sh"), victim),
                HasSubstr("must be a folder of your own"));
  }
}

TEST_F(UnchangedFaults, AnotherCommandIsNotResumedInItsPlaceButAnotherJobCanGoOn) {
  UP_WITH_CRIU("--nodes 1 --cards 0");
  start(kCount);
  await_more_lines("out");
  EXPECT_THAT(refused("env -u DAVIT_RUN_DIR SLURM_JOB_ID=7 davit ckpt run -- true", kFirstUser),
              HasSubstr("a job runs one at a time"));
  stop("TERM");
  EXPECT_THAT(refused(next_run("davit ckpt run -- ./count.py"), kFirstUser),
              HasSubstr("there is a checkpoint of another command: ./count.sh"));
  write("finish", "");
  ok("cp count.sh kept; echo >>count.sh");
  EXPECT_THAT(refused(next_run(kCount), kFirstUser),
              HasSubstr((work() / "count.sh has changed").native()));
  ok("cp kept count.sh");
  run("", "davit ckpt run --job 7 -- ./count.sh >out", kFirstUser);
  expect_every_line_once("out");
}

TEST_F(UnchangedFaults, ItsClockDoesNotGoBackAndItsOrphansAndInputGoAlong) {
  UP_WITH_CRIU("--nodes 1 --cards 0");
  write("family.sh", R"sh(#!/bin/bash
(setsid bash -c 'until [ -e finish ]; do sleep .05; done; touch orphan' &)
read -r first
before=$(cut -d. -f1 /proc/uptime)
./count.py
read -r second
until [ -e orphan ]; do sleep .05; done
echo "$first $second $(($(cut -d. -f1 /proc/uptime) >= before))" >result
)sh");
  const std::string command = "davit ckpt run -- ./family.sh >>out <<<$'one\\ntwo'";
  // The first run is on a node that was booted a day before the next.
  start(command, "unshare --time --fork --monotonic 86400 --boottime 86400");
  await_more_lines("out");
  stop("TERM");
  expect_it_to_finish(command);
  EXPECT_EQ(read("result"), "one two 1\n");
}

}  // namespace
}  // namespace davit::test
