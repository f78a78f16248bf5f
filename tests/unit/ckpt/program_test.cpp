// The decisions of `davit ckpt run`, which need neither CRIU nor a cluster.

#include <fcntl.h>
#include <gmock/gmock.h>

#include "batch/job_signal.h"
#include "ckpt/program/journal.h"
#include "ckpt/program/output.h"
#include "ckpt/program/schedule.h"
#include "tests/support/scratch.h"

namespace davit::ckpt::program {
namespace {

using test::must;

class ScriptJournal : public ::testing::Test {
 protected:
  Course reach(const std::string& command, const std::string& run, int status = -1) {
    const Turn turn = must(take_turn(journal, {{command}, "/work", run}, true));
    Invocation& reached = journal.invocations[turn.index];
    if (turn.course != Course::skip)
      std::tie(reached.status, reached.done) = std::pair(status, status == 0);
    return turn.course;
  }
  Journal journal;
};

TEST_F(ScriptJournal, ALoopRunsEachTimeAndGoesOnWhereItWas) {
  EXPECT_EQ(reach("step", "7.0", 0), Course::start);
  EXPECT_EQ(reach("step", "7.0"), Course::start);
  EXPECT_EQ(reach("step", "7.1"), Course::skip);
  EXPECT_EQ(reach("step", "7.1", 0), Course::go_on);
  EXPECT_EQ(reach("step", "7.1"), Course::start);
}

TEST_F(ScriptJournal, AScriptMayLeaveOutWhatIsDone) {
  reach("first", "7.0", 0);
  reach("second", "7.0");
  EXPECT_EQ(reach("second", "7.1"), Course::go_on);
}

TEST_F(ScriptJournal, AFailureIsRepeatedOnlyIfTheScriptWentOnFromIt) {
  reach("first", "7.0", 3);
  EXPECT_EQ(reach("first", "7.0", 3), Course::start);
  EXPECT_EQ(reach("first", "7.1"), Course::skip);
  EXPECT_EQ(journal.invocations[0].status, 3);
  EXPECT_EQ(reach("first", "7.1", 137), Course::go_on);
  EXPECT_EQ(reach("first", "7.1"), Course::go_on);
}

TEST_F(ScriptJournal, AnotherCommandTakesThePlaceOnlyOfOneWithoutCheckpoints) {
  reach("first", "7.0");
  EXPECT_FALSE(take_turn(journal, {{"other"}, "/work", "7.1"}, true));
  EXPECT_FALSE(take_turn(journal, {{"first"}, "/elsewhere", "7.1"}, true));
  EXPECT_EQ(must(take_turn(journal, {{"other"}, "/work", "7.1"}, false)).index, 0);
}

TEST_F(ScriptJournal, AJobIsToldFromAnEarlierOneWithItsId) {
  journal = {.restarts = 0, .started_at_ms = 1000};
  EXPECT_FALSE(is_of_an_earlier_job(journal, 0, 1000));
  EXPECT_FALSE(is_of_an_earlier_job(journal, 1, 5000));
  EXPECT_TRUE(is_of_an_earlier_job(journal, 0, 5000));
  EXPECT_TRUE(is_of_an_earlier_job({.restarts = 2}, 1, 0));
}

TEST_F(ScriptJournal, TheNodesNamesCountOnlyAsWholeWords) {
  EXPECT_THAT(without_node({"n1.log", "run1", "n10", "--host=n1"}, {{"HOST", "n1"}, {"UNSET", ""}}),
              ::testing::ElementsAre("$HOST.log", "run1", "n10", "--host=$HOST"));
}

TEST(ProgramSchedule, TheMarginGrowsWithTheProgramButLeavesHalfOfTheRun) {
  const WallTime start(1000h);
  const local::ProgramNews hour{.ends_at_ms = unix_ms(start + 1h)};
  Schedule schedule(start, 0ms);
  EXPECT_EQ(schedule.due(start + 59min, hour, 0), std::nullopt);
  EXPECT_EQ(schedule.due(start + 59min + 30s, hour, 0), Occasion::time_limit);
  EXPECT_EQ(schedule.due(start + 55min, hour, 10'000'000'000), Occasion::time_limit);
  EXPECT_EQ(schedule.due(start + 29min, hour, 1'000'000'000'000), std::nullopt);

  schedule.taken(Occasion::time_limit, start + 59min + 31s, hour, 1s);
  EXPECT_EQ(schedule.due(start + 59min + 40s, hour, 0), std::nullopt);
}

TEST(ProgramSchedule, AKernelIsAwaitedBrieflyIfThatStallsTheProgram) {
  const WallTime start(1000h);
  const Schedule schedule(start, 30min);
  EXPECT_EQ(schedule.due(start + 30min, {}, 0), Occasion::interval);
  EXPECT_TRUE(schedule.may_wait(Occasion::interval, start, {}, 20min, 0s));
  EXPECT_FALSE(schedule.may_wait(Occasion::interval, start, {}, 4min, 4min));
  const local::ProgramNews drain{.move_until_ms = unix_ms(start + 10min)};
  EXPECT_TRUE(schedule.may_wait(Occasion::drain, start + 9min, drain, 9min, 9min));
  EXPECT_FALSE(schedule.may_wait(Occasion::drain, start + 595s, drain, 595s, 0s));
}

TEST(ProgramOutput, GoesBackToItsMarkWhetherTheFileWasKeptOrEmptied) {
  const test::Scratch folder;
  const auto open = [&](int flags) {
    const Fd file = must(open_file(folder / "out", O_WRONLY | O_CREAT | flags, 0600));
    must(write_all(file, "script\n"));
    return must(Output::open(file.get(), folder / "log", ""));
  };
  OutputMark mark;
  {
    const auto output = open(O_APPEND);
    const Fd program(::dup(output->pipe()));
    output->start();
    must(write_all(program, "one\ntw"));
    mark = must(output->mark());
    must(write_all(program, "o\nthr"));
  }
  must(open(O_APPEND)->go_back_to(mark));
  EXPECT_EQ(must(read_file(folder / "out")), "script\none\ntwscript\n");
  must(open(O_TRUNC)->go_back_to(mark));
  EXPECT_EQ(must(read_file(folder / "out")), "script\none\ntw");

  folder.write("log", "ONE\ntw");
  EXPECT_FALSE(open(O_TRUNC)->go_back_to(mark));
  EXPECT_EQ(must(read_file(folder / "out")), "script\n");
}

TEST(JobSignal, IsReadAsSbatchReadsIt) {
  using batch::JobSignal;
  EXPECT_EQ(must(JobSignal::parse("RB:sigusr1@90")), (JobSignal{SIGUSR1, true}));
  EXPECT_EQ(must(JobSignal::parse("R:15")), (JobSignal{SIGTERM, false}));
  EXPECT_EQ(must(JobSignal::parse("BUS")), (JobSignal{SIGBUS, false}));
  for (const char* text : {"", "KILL", "B:", "99", "USR3"})
    EXPECT_FALSE(JobSignal::parse(text)) << text;
  EXPECT_EQ(
      batch::signal_in_script("#!/bin/sh\r\n\n#SBATCH -n1 --signal='B:HUP'\n##SBATCH --signal=INT\n"
                              "date\n#SBATCH --signal=TERM\n"),
      "B:HUP");
}

TEST(CheckpointFormat, AProgramsFirstVersionStillLoads) {
  const Path sample = test::source_dir() / "tests/unit/ckpt/formats/1/program";
  EXPECT_GT(must(load<Clocks>(sample / "clocks")).boot, 0);
  EXPECT_EQ(must(load<Journal>(sample / "journal")).invocations.at(0).command.back(), "work.sh");
  const ProgramState state = must(load<ProgramState>(sample / "program"));
  EXPECT_EQ(state.cards.at(0).firmware, "vadd@1");
  EXPECT_EQ(state.files.size(), 1);
  const CardFile& file = state.holders.at(1).files.at(0);
  EXPECT_EQ(file.contexts.at(0).kind, tracker::Kind::context);
  EXPECT_EQ(std::ranges::max(file.buffers, {}, &Buffer::size).size, 1 << 20);
  EXPECT_FALSE(file.mappings.empty());
}

}  // namespace
}  // namespace davit::ckpt::program
