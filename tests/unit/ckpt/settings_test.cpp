#include "ckpt/scr/interval.h"
#include "tests/unit/ckpt/fake_job.h"

namespace davit::ckpt::testing {
namespace {

Result<Settings> settings_of(const std::string& user, const Environment& environment = {},
                             const Strings& program = {}, const std::string& system = "") {
  return make_settings(TRY(make_config({"system", system, "user", user}, program, environment)),
                       environment, {}, "/work");
}

std::string levels_of(const Settings& settings) {
  Strings levels;
  for (const LevelSettings& level : settings.levels) {
    const StoreSettings& store = settings.stores[level.store];
    levels.push_back(fmt::format("{} {} {} {}", level.interval, scheme_name(level.scheme),
                                 store.base.native(), store.count));
  }
  return join(levels, ", ");
}

TEST(CheckpointSettings, ThePapersSpelling) {
  const Settings settings = must(settings_of(
      "// three stores\r\nSCR_FLUSH=1 // each\r\nSTOREDESC=0 BASE=/tmp COUNT=1\r\n"
      "storedesc = 1 base = /a//b/ count = 3\nCKPTDESC=0 BASE=/tmp INTERVAL=1 TYPE=SINGLE \n"
      "CKPTDESC=1 BASE=/a/b INTERVAL=2 TYPE=partner\nCKPTDESC=2 BASE=/c INTERVAL=4 # last"));
  EXPECT_EQ(levels_of(settings), "1 SINGLE /tmp 1, 2 PARTNER /a/b 3, 4 XOR /c 1");
  EXPECT_EQ(settings.flush, 1);
  EXPECT_THAT(settings.warnings, ::testing::IsEmpty());
  std::vector<int> chosen;
  for (std::uint64_t number = 0; number <= 6; ++number)
    chosen.push_back(settings.level_for({.number = number}));
  EXPECT_THAT(chosen, ::testing::ElementsAre(0, 0, 1, 0, 2, 0, 1));
}

TEST(CheckpointSettings, FilesFromWindowsLoadUnlessTheyAreUtf16) {
  const std::string text =
      "SCR_FLUSH=7\r\n\r\n# none\r\nSCR_CACHE_BASE='/a b'\r\nSCR_COPY_TYPE=RS\r\n";
  const test::Scratch scratch;
  const auto load = [&](const std::string& bytes) -> Result<Settings> {
    const Environment environment{{"SCR_CONF_FILE", scratch.write("user", bytes)}};
    return settings_of(TRY(read_config_files({}, environment, scratch.path())).user_text);
  };
  for (const std::string& file : {text, "\xEF\xBB\xBF" + text}) {
    const Settings settings = must(load(file));
    EXPECT_EQ(settings.flush, 7);
    EXPECT_EQ(levels_of(settings), "1 RS /a b 1");
    EXPECT_THAT(settings.warnings, ::testing::IsEmpty());
  }
  std::string wide = "\xFF\xFE";
  for (const char c : text) wide += {c, '\0'};
  EXPECT_THAT(error_of(load(wide)), HasSubstr("user: not plain text, and probably UTF-16"));
  EXPECT_THAT(error_of(settings_of(text + "nonsense\r\n")), HasSubstr("user:6"));
}

TEST(CheckpointSettings, SCRsOwnFilesLoad) {
  const Path folder = test::outside_data() / "scr";
  SKIP_WITHOUT_OUTSIDE_DATA();
  const std::map<std::string, std::string> expected{
      {"scr-1.1-7.scr.conf", "1 XOR /ssd 1"},
      {"scr-1.1-7.scr.user.conf", "1 XOR /tmp 1, 2 XOR /ssd 3, 3 PARTNER /ssd 3"},
      {"scr-1.1.8.scr.conf", "1 XOR /tmp 1"},
      {"scr-3.1.scr.conf.template", "1 XOR /dev/shm 2"},
      {"scr-3.1.scr.user.conf.template", "1 XOR /dev/shm 1, 4 XOR /ssd 3"},
      {"scr-3.1.test.conf", "1 XOR /tmp 1"},
      {"scr-v2.0.0.scr.conf.template", "1 XOR /tmp 2"},
      {"scr-v2.0.0.scr.user.conf.template", "1 XOR /tmp 1, 4 XOR /ssd 3"}};
  for (const auto& [name, levels] : expected) {
    EXPECT_EQ(levels_of(must(settings_of(must(read_file(folder / name))))), levels) << name;
  }
}

TEST(CheckpointSettings, EachSourceOverridesTheNext) {
  const auto flush = [](const Result<Settings>& settings) { return must(settings).flush; };
  EXPECT_EQ(flush(settings_of("SCR_FLUSH=2", {{"SCR_FLUSH", "1"}}, {"SCR_FLUSH=3"}, "SCR_FLUSH=4")),
            1);
  EXPECT_EQ(flush(settings_of("SCR_FLUSH=${N}", {{"N", "2"}}, {"SCR_FLUSH=3"}, "SCR_FLUSH=4")), 2);
  EXPECT_EQ(flush(settings_of("", {}, {"SCR_FLUSH=3"}, "SCR_FLUSH=4")), 3);
  EXPECT_EQ(flush(settings_of("", {}, {}, "SCR_FLUSH=4")), 4);
  EXPECT_EQ(flush(settings_of("", {}, {"SCR_FLUSH=3", "SCR_FLUSH="}, "SCR_FLUSH=4")), 4);
  EXPECT_EQ(flush(settings_of("")), 10);
  EXPECT_EQ(
      levels_of(must(settings_of("", {{"SCR_CACHE_SIZE", "5"}}, {}, "STORE=/dev/shm COUNT=2"))),
      "1 XOR /dev/shm 5");
  EXPECT_EQ(levels_of(must(settings_of("CKPT=0 TYPE=RS", {{"SCR_COPY_TYPE", "PARTNER"}}))),
            "1 PARTNER /dev/shm 1");
}

TEST(CheckpointSettings, WhatHasNoEffectGetsOneWarning) {
  EXPECT_THAT(must(settings_of("SCR_FLUHS=1\nCKPT=0 HOP_DISTANCE=1\nCKPT=1 HOP_DISTANCE=2",
                               {{"SCR_FLUHS", "2"}}))
                  .warnings,
              ::testing::ElementsAre(
                  "user:2: HOP_DISTANCE has no effect here",
                  R"(the environment: SCR_FLUHS has no effect here; did you mean "SCR_FLUSH"?)"));
}

TEST(CheckpointSettings, MistakesNameTheirLine) {
  const std::map<std::string, std::string> mistakes{
      {"\nSCR_FLUSH=often", "user:2: SCR_FLUSH=often: expected a whole number"},
      {"SCR_CACHE_SIZE=-1", "at least 0"},
      {"SCR_ARRAY_TASK=../a", "expected a task's index"},
      {"SCR_CHECKPOINT_SECONDS=nan", "expected a number"},
      {"SCR_SET_SIZE=500", "from 2 to 127"},
      {"CKPT=0 TYPE=RAID", "expected SINGLE, PARTNER, XOR or RS"},
      {"CKPT=0 INTERVAL=2", "user:1: one CKPT line must have INTERVAL=1"},
      {"STOREDESC=0 COUNT=1", "it needs a BASE"},
      {"SCR_FLUSH 3", R"(user:1: expected KEY=VALUE, not "SCR_FLUSH")"},
      {"SCR_PREFIX='a b", "a quote is not closed"},
      {"A=B =C", "stray"}};
  for (const auto& [text, message] : mistakes)
    EXPECT_THAT(error_of(settings_of(text)), HasSubstr(message));
}

TEST(CheckpointSettings, AValueMayContainAnEqualsSign) {
  const Settings settings = must(settings_of("SCR_PREFIX=/s/Re=100 SCR_CURRENT= SCR_JOB_ID==a=b"));
  EXPECT_EQ(settings.prefix, "/s/Re=100");
  EXPECT_EQ(settings.current, "");
  EXPECT_EQ(settings.job, "=a=b");
}

TEST(CheckpointSettings, TheCacheIsUsedOnceItIsAskedFor) {
  for (const char* text : {"", "SCR_FLUSH=1", "SCR_COPY_TYPE=RS SCR_CACHE_BYPASS=1"}) {
    EXPECT_FALSE(must(settings_of(text)).uses_cache()) << text;
  }
  for (const char* text : {"SCR_CACHE_BYPASS=0", "SCR_CACHE_BASE=/ssd", "SCR_COPY_TYPE=XOR",
                           "STORE=/dev/shm COUNT=2", "CKPT=0 TYPE=RS"}) {
    EXPECT_TRUE(must(settings_of("", {}, {}, text)).uses_cache()) << text;
  }
  EXPECT_TRUE(must(make_settings({}, {}, {.paper = true}, "/work")).uses_cache());
}

TEST(CheckpointSettings, AnArraysTaskIsSlurmsUnlessOneIsChosen) {
  const std::map<std::string, std::pair<std::string, bool>> tasks{
      {"SCR_PREFIX=/s/run_17", {"7", false}},
      {"SCR_PREFIX=/s/run007/ckpt", {"7", true}},
      {"SCR_PREFIX=/s/7 SCR_ARRAY_TASK=none", {"", false}},
      {"SCR_ARRAY_TASK=3", {"3", false}}};
  for (const auto& [text, expected] : tasks) {
    const Settings settings = must(settings_of(text, {{"SLURM_ARRAY_TASK_ID", "7"}}));
    EXPECT_EQ(std::pair(settings.task, settings.named_for_task), expected) << text;
  }
}

TEST(CheckpointSettings, Queries) {
  const Config config = must(make_config({}, {"CKPT=0 TYPE=RS", "scr_debug='1'"}, {}));
  EXPECT_EQ(must(config.query("CKPT=0 TYPE")), "RS");
  EXPECT_EQ(must(config.query("SCR_DEBUG")), "1");
  EXPECT_EQ(must(config.query("CKPT=1 TYPE")), std::nullopt);
}

TEST(CheckpointPace, EachPolicy) {
  const Instant start;
  CheckpointInterval by_calls({.interval = 2}, start);
  EXPECT_FALSE(by_calls.is_due(start));
  EXPECT_TRUE(by_calls.is_due(start));
  EXPECT_FALSE(CheckpointInterval({}, start).is_due(start + 100h));

  // After a checkpoint that took 10 s. Daly's interval for it and a day is 1307.9 s.
  const std::vector<std::pair<PaceSettings, Duration>> waits{
      {{.seconds = 60}, 60s}, {{.overhead_percent = 5}, 190s}, {{.mtbf_seconds = 86400}, 1308s}};
  for (const auto& [settings, wait] : waits) {
    CheckpointInterval pace(settings, start);
    pace.note_checkpoint(start, start + 10s);
    EXPECT_FALSE(pace.is_due(start + 10s + wait - 1s));
    EXPECT_TRUE(pace.is_due(start + 10s + wait + 1s));
  }
}

TEST(CheckpointPace, LeavesTimeForAStepAndACheckpoint) {
  const Instant start;
  CheckpointInterval pace({}, start);
  pace.note_checkpoint(start, start + 20s);
  EXPECT_FALSE(pace.is_out_of_time(start + 100s, 176s));
  EXPECT_TRUE(pace.is_out_of_time(start + 101s, 175s));
  EXPECT_FALSE(CheckpointInterval({.halt_seconds = 5}, start).is_out_of_time(start + 100s, 6s));
}

}  // namespace
}  // namespace davit::ckpt::testing
