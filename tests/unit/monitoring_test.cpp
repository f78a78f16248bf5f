#include <gmock/gmock.h>

#include "agent/state/usage_sender.h"
#include "cli/framework/time_argument.h"
#include "common/os/subprocess.h"
#include "daemon/store/event_log.h"
#include "daemon/usage/history.h"
#include "tests/support/fakes.h"
#include "tests/support/scratch.h"

namespace davit::test {
namespace {

using testing::HasSubstr;

const WallTime kNoon = std::chrono::sys_days(std::chrono::year(2026) / 1 / 15) + 12h;

fpga::Card card_leased_to(uid_t user, const std::string& firmware) {
  return {.address = must(fpga::PciAddress::parse("3b:00.1")),
          .lease = fpga::Lease{.user = user,
                               .image = fpga::Image{.firmware = {firmware, "1"}},
                               .phase = fpga::Lease::Phase::granted}};
}

// Stands still, some time after noon, and shows a time that is off by `error`.
class StoppedClock final : public Clock {
 public:
  explicit StoppedClock(Duration after_noon, Duration error = {})
      : after_noon_(after_noon), error_(error) {}
  Instant now() const override { return Instant(1h + after_noon_); }
  WallTime wall_now() const override { return kNoon + after_noon_ + error_; }

 private:
  Duration after_noon_;
  Duration error_;
};

// As "USER FIRMWARE HOURS_AFTER_NOON MINUTES".
Strings card_minutes(const std::vector<UsageRow>& rows) {
  Strings lines;
  for (const UsageRow& row : rows) {
    lines.push_back(fmt::format("{} {} {} {}", row.user.value(), row.firmware,
                                (from_unix_ms(row.start_ms) - kNoon) / 1h,
                                Duration(row.usage.card_ms) / 1min));
  }
  return lines;
}

TEST(UsageMeter, SplitsALeaseAtEachHourAndEachChangeOfFirmware) {
  agent::UsageMeter meter;
  meter.follow(card_leased_to(7, "vadd"), StoppedClock(50min));
  meter.follow(card_leased_to(7, "vadd"), StoppedClock(55min));
  meter.follow(card_leased_to(7, ""), StoppedClock(130min));
  meter.follow({}, StoppedClock(135min));
  meter.follow({}, StoppedClock(9h));
  EXPECT_EQ(card_minutes(meter.open),
            (Strings{"7 vadd 0 10", "7 vadd 1 60", "7 vadd 2 10", "7 (own) 2 5"}));
}

TEST(UsageMeter, AWrongClockNeitherAddsNorLosesAMinute) {
  for (const Duration error :
       std::initializer_list<Duration>{24h * 30, -24h * 30, -24h * 36500, 15min}) {
    agent::UsageMeter meter;
    const fpga::Card card = card_leased_to(7, "vadd");
    meter.follow(card, StoppedClock(0min));
    meter.follow(card, StoppedClock(10min, error));
    meter.follow(card, StoppedClock(20min));
    meter.follow({}, StoppedClock(30min, error));
    Usage sum;
    for (const UsageRow& row : meter.open) sum += row.usage;
    EXPECT_EQ(Duration(sum.card_ms), 30min) << format_duration(error);
  }
}

TEST(UsageMeter, AMonthWithoutTheManagerKeepsTheSumsInBoundedSpace) {
  agent::UsageMeter meter;
  for (int hour = 0; hour < 720; ++hour) {
    meter.follow(card_leased_to(hour % 3, "vadd"), StoppedClock(1h * hour));
  }
  meter.follow({}, StoppedClock(720h));
  EXPECT_EQ(meter.open.size(), agent::UsageMeter::kMostOpenRows);
  std::map<uid_t, Duration> held;
  for (const UsageRow& row : meter.open) held[*row.user] += Duration(row.usage.card_ms);
  EXPECT_EQ(held, (std::map<uid_t, Duration>{{0, 240h}, {1, 240h}, {2, 240h}}));
}

class UsageBooks : public testing::Test {
 protected:
  UsageBooks() { restart_agent(); }

  void restart_agent(const std::string& boot = "boot") {
    store.emplace(must(agent::load_node_state(scratch / "agent/state.json", boot)),
                  scratch / "agent/state.json", RunDir(scratch.path()),
                  [](const Path&, auto) { return Result<>(); });
  }
  Result<> load_once() {
    return store->update([](agent::NodeState& state) {
      const fpga::Card card = card_leased_to(7, "vadd");
      state.usage.count_load(card, *card.lease->image, wall_now());
    });
  }
  Result<> deliver(const UsageBatch& batch) { return history.add_usage("n1", batch); }
  Result<> send() {
    return send_usage(*store, [&](const UsageBatch& batch) { return deliver(batch); });
  }
  std::int64_t loads(const manager::UsageFilter& filter = {}) {
    std::int64_t sum = 0;
    for (const UsageRow& row : must(sum_usage(*database, filter))) sum += row.usage.loads;
    return sum;
  }

  Scratch scratch;
  Path other_file = scratch.write("agent/other", "");
  std::optional<agent::NodeStore> store;
  std::unique_ptr<manager::Database> database = must(manager::Database::open(scratch / "db"));
  Shared<manager::Settings> settings{{.history = {.usage = 24h * 36500}}};

  SkippingClock clock;
  manager::History history{*database, settings, clock};
};

TEST_F(UsageBooks, EachLoadCountsOnceWhateverIsLostOrRestarted) {
  enum Mishap { none, request_lost, answer_lost, agent_killed, node_rebooted, kinds };
  int made = 0;
  std::vector<UsageBatch> sent;
  // Every order of three mishaps.
  for (int story = 0; story < kinds * kinds * kinds; ++story) {
    for (const int mishap : {story % kinds, story / kinds % kinds, story / kinds / kinds}) {
      must(load_once());
      ++made;
      std::ignore = send_usage(*store, [&](const UsageBatch& batch) -> Result<> {
        if (mishap != request_lost) must(deliver(sent.emplace_back(batch)));
        return mishap == none ? Result<>() : fail("lost");
      });
      if (mishap == agent_killed || mishap == node_rebooted) {
        restart_agent(mishap == node_rebooted ? std::to_string(made) : store->state().boot_id);
      }
    }
  }
  must(send());
  must(send());
  for (const UsageBatch& straggler : sent) must(deliver(straggler));
  EXPECT_EQ(loads(), made);
  EXPECT_EQ(history.recent_usage().at("vadd").loads, made);
}

TEST_F(UsageBooks, ABatchThatCannotBeStoredIsNotSent) {
  must(load_once());
  std::filesystem::rename(scratch / "agent", scratch / "away");
  EXPECT_FALSE(send());
  EXPECT_FALSE(send());
  EXPECT_EQ(loads(), 0);
  std::filesystem::rename(scratch / "away", scratch / "agent");
  restart_agent();
  must(send());
  EXPECT_EQ(loads(), 1);
}

TEST_F(UsageBooks, ANodeThatLostItsStateIsHeardEvenIfItsClockIsBehind) {
  must(deliver(UsageBatch{1, unix_ms(wall_now() + 24h), {{.usage = {.loads = 1}}}}));
  must(load_once());
  must(send());
  EXPECT_EQ(loads({.user = 7}), 1);
}

TEST_F(UsageBooks, OnlyAClockThatStaysAheadDeletesHistory) {
  settings.set({.history = {.usage = 24h * 365}});
  must(load_once());
  must(send());
  const auto trim_after = [&](Duration time, Duration error) {
    clock.skip(time);
    clock.set_error(error);
    must(history.trim());
    return loads();
  };
  EXPECT_EQ(trim_after(1h, 0h), 1);
  // An agent's clock is years behind.
  must(deliver({2, 1, {{.start_ms = 0, .usage = {.loads = 1}}}}));
  EXPECT_EQ(trim_after(1min, 24h * 2000), 2);
  EXPECT_EQ(trim_after(1min, 0h), 2);
  EXPECT_EQ(trim_after(1h, 24h * 2000), 2);
  EXPECT_EQ(trim_after(1h, 24h * 2000), 0);
}

TEST_F(UsageBooks, ABatchWithARowThatMakesNoSenseIsRefusedWhole) {
  const UsageBatch batch{1, 1, {{.usage = {.loads = 1}}}};
  for (const UsageRow& row : {UsageRow{.usage = {.card_ms = -1}}, UsageRow{.firmware = "a\nb"}}) {
    EXPECT_THAT(error_of(deliver(UsageBatch{1, 1, {batch.rows[0], row}})), HasSubstr("range"));
  }

  EXPECT_EQ(loads(), 0);
}

TEST(StoredUsage, OldHoursBecomeDaysWithTheSameSumsAndThenGo) {
  const Scratch scratch;
  const auto database = must(manager::Database::open(scratch / "db"));
  const WallTime midnight = must(cli::parse_moment("2026-01-15"));
  UsageBatch batch{1, 1};
  for (int hour = 0; hour < 72; ++hour) {
    batch.rows.push_back({unix_ms(midnight + 1h * hour), std::nullopt, "vadd", {1, 2, 3, 4, 5}});
  }
  must(store_usage(*database, "n1", batch));
  const auto between = [&](Duration from, Duration to) {
    const auto rows = must(sum_usage(*database, {midnight + from, midnight + to}));
    return rows.empty() ? Usage() : rows.at(0).usage;
  };
  EXPECT_EQ(between(2h, 5h).card_ms, 3);
  for (const Duration age : {30h, 30h, 99h}) {
    must(roll_up_usage(*database, midnight + manager::kHourlyUsageAge + age, 24h * 100));
    EXPECT_EQ(between(2h, 5h).card_ms, 0);
    EXPECT_EQ(between(24h, 48h), (Usage{24, 48, 72, 96, 120}));
  }
  must(roll_up_usage(*database, midnight + 24h * 101 + 1h, 24h * 100));
  EXPECT_EQ(between(0h, 72h).card_ms, 48);
}

TEST(EventLog, RoutineEventsNeverPushOutWhatAdministratorsDid) {
  const Scratch scratch;
  const auto database = must(manager::Database::open(scratch / "db"));
  must(database->transact([](manager::Sql& sql) {
    for (const char* actor : {"old", "night", "day", "night"})
      record_event(sql, {.id = 1, .kind = "change", .actor = actor});
    for (int i = 0; i < 300; ++i) record_event(sql, {.id = 1, .kind = std::to_string(i)});
    return Result<>();
  }));
  must(trim_events(*database, 3));
  const auto listed = [&](const manager::EventFilter& filter) {
    Strings names;
    for (const Event& event : must(list_events(*database, filter)))
      names.push_back(event.actor.empty() ? event.kind : event.actor);
    return join(names, " ");
  };
  EXPECT_EQ(listed({.limit = 99}), "night day night 297 298 299");
  EXPECT_EQ(listed({.limit = 2, .changes = true}), "day night");
  EXPECT_EQ(listed({.limit = 99, .actor = "night"}), "night night");
  const auto counts = must(count_events(*database));
  EXPECT_EQ(counts.size(), 256);
  EXPECT_EQ(std::ranges::find(counts, "change", &manager::EventCount::kind)->count, 4);
}

TEST(Moment, IsAnAgeOrALocalTime) {
  EXPECT_EQ(format_time(must(cli::parse_moment("2026-07-01"))), "2026-07-01T00:00:00");
  EXPECT_EQ(format_time(must(cli::parse_moment("2026-01-31T08:30"))), "2026-01-31T08:30:00");
  EXPECT_EQ(format_time(must(cli::parse_moment("2026-01-31T08:30:59"))), "2026-01-31T08:30:59");
  const WallTime before = wall_now();
  const WallTime moment = must(cli::parse_moment("2h"));
  EXPECT_TRUE(before <= moment + 2h && moment + 2h <= wall_now());
  for (const char* wrong : {"", "7", "2026-02-30", "2026-13-01", "2026-01-31T", "2026-01-31 x"}) {
    EXPECT_THAT(error_of(cli::parse_moment(wrong)), HasSubstr("is not a time")) << wrong;
  }
}

TEST(MetricsAddress, IsAHostWithAPortOrWithout) {
  const Scratch scratch;
  const auto read = [&](const std::string& given) {
    const auto settings = manager::load_settings(
        scratch.write("manager.toml", fmt::format("[metrics]\nlisten = '{}'\n", given)));
    return settings ? settings->fixed.metrics_listen : settings.error().message;
  };
  EXPECT_EQ(read(""), "");
  EXPECT_EQ(read("localhost"), "localhost:7411");
  EXPECT_EQ(read("[::1]"), "[::1]:7411");
  EXPECT_EQ(read("127.0.0.1:9000"), "127.0.0.1:9000");
  for (const char* wrong : {"9000", ":9000", "::1", "[]", "a:0", "a:70000", "a:1s", "a:1,b:2"}) {
    EXPECT_THAT(read(wrong), HasSubstr("expected HOST or HOST:PORT")) << wrong;
  }
}

TEST(AlertRules, PassPromtoolAndEachHasATest) {
  const Path folder = source_dir() / "deploy/monitoring";
  for (const Strings& command :
       {Strings{"promtool", "check", "rules", "--lint-fatal", folder / "alerts.yml"},
        Strings{"promtool", "test", "rules", folder / "alerts_test.yml"}}) {
    const Finished done = must(run_command({command}, now() + 5min));
    EXPECT_EQ(done.status, 0) << done.out << done.err;
  }
  const Strings words = split(must(read_file(folder / "alerts.yml")), " \n");
  const std::string tests = must(read_file(folder / "alerts_test.yml"));
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (words[i] != "alert:") continue;
    EXPECT_THAT(tests, HasSubstr("- alertname: " + words.at(i + 1) + "\n"));
  }
}

}  // namespace
}  // namespace davit::test
