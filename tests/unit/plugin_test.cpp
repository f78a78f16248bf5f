#include <gmock/gmock.h>

#include "common/model/card_environment.h"
#include "common/os/confinement.h"
#include "spank_plugin/step_cards.h"
#include "spank_plugin/task_environment.h"

namespace davit::test {
namespace {

TEST(StepCgroup, IsSlurmsOwnOrNone) {
  const auto find = [](const char* membership) {
    const auto cgroup = find_step_cgroup(membership, "/cg");
    return cgroup ? fmt::format("v{} {}", cgroup->unified ? 2 : 1, cgroup->path.native()) : "none";
  };
  EXPECT_EQ(find("6:freezer:/slurm/uid_1/job_7/step_0\n5:devices:/slurm/uid_1/job_7/step_0/"
                 "task_3\n0::/system.slice\n"),
            "v1 /cg/devices/slurm/uid_1/job_7/step_0");
  EXPECT_EQ(find("0::/system.slice/slurmstepd.scope/job_7/step_batch/user/task_0\n"),
            "v2 /cg/system.slice/slurmstepd.scope/job_7/step_batch");
  EXPECT_EQ(
      find("6:freezer:/slurm/uid_1/job_7/step_0\n5:devices:/system.slice/slurmd.service\n0::/\n"),
      "none");
}

TEST(ForeignDevices, LeaveOutANumberThatTheJobsOwnCardHasTakenOver) {
  const DeviceFile reused{"/dev/dri/renderD128", 226, 128};
  const DeviceFile other{"/dev/dri/renderD129", 226, 129};
  const NodeFile node{{{"gone", {reused}}, {"own", {reused}}, {"other", {other}}}};
  EXPECT_THAT(foreign_devices(node, {"own"}), testing::ElementsAre(other));
}

TEST(TaskEnvironment, AUsersOwnServiceLevelVariablesStayButAnotherJobsGo) {
  const auto inherited = [](std::string_view name) { return name == "NCCL_IB_SL" ? "5" : "1"; };
  Strings unset;
  for (const auto& [name, value] : plugin::task_environment({}, inherited)) {
    if (!value) unset.emplace_back(name);
  }
  EXPECT_THAT(unset, testing::IsSupersetOf({"DAVIT_IB_SL", "UCX_IB_SL"}));
  EXPECT_FALSE(contains(unset, "NCCL_IB_SL"));
}

TEST(TaskEnvironment, ThePreloadGoesAfterTheUsersOwnAndOnlyToAJobWithAClass) {
  const auto preloads = [](const JobFile& job, std::map<std::string, std::string> environment) {
    const auto inherited = [&](const char* name) { return environment[name]; };
    for (const auto& [name, value] :
         plugin::task_environment(job, inherited, "/lib/davit-ib-preload.so")) {
      environment[name] = value.value_or("(unset)");
    }
    return environment["LD_PRELOAD"];
  };
  const JobFile job{.service_level = 1};
  EXPECT_EQ(preloads(job, {}), "/lib/davit-ib-preload.so");
  EXPECT_EQ(preloads(job, {{"LD_PRELOAD", "a.so /old/davit-ib-preload.so:b.so"}}),
            "a.so:b.so:/lib/davit-ib-preload.so");
  EXPECT_EQ(preloads(job, {{"LD_PRELOAD", "a.so b.so"}, {"DAVIT_IB_PRELOAD", "0"}}), "a.so b.so");
  EXPECT_EQ(preloads({}, {{"LD_PRELOAD", "/lib/davit-ib-preload.so"}}), "(unset)");
}

TEST(StepCgroup, NamesATasksOwnOnlyIfNoOtherTaskIsInIt) {
  EXPECT_EQ(find_step_cgroup("0::/job_7/step_0/user/task_3\n", "/cg").value().task,
            "/cg/job_7/step_0/user/task_3");
  EXPECT_EQ(find_step_cgroup("0::/job_7/step_0/user/task_special\n", "/cg").value().task, "");
}

TEST(StepCards, AreCountedAsEachReleaseOfSlurmSpellsThem) {
  EXPECT_EQ(plugin::cards_in_tres({"gres:gpu:1,gres:fpga:u250:2", "cpu:4"}), 2);
  EXPECT_EQ(plugin::cards_in_tres({"gres/fpga=3"}), 3);
  EXPECT_EQ(plugin::cards_in_tres({"gres/fpga:u250"}), 1);
  EXPECT_EQ(plugin::cards_in_tres({"cpu=4"}), 0);
  EXPECT_EQ(plugin::cards_in_tres({"gres/gpu:1"}), std::nullopt);
}

TEST(StepCards, AreThoseThatFewestOtherStepsHave) {
  const std::vector<plugin::CardOnOffer> cards{{"c", {}, 1}, {"b", {}, 2}, {"a", {}, 0}};
  EXPECT_EQ(plugin::share_out_cards({1}, cards).value().cards, Strings{"a"});
  EXPECT_EQ(plugin::share_out_cards({2}, cards).value().cards, (Strings{"c", "a"}));
  EXPECT_EQ(plugin::share_out_cards({0, 1, {{}}}, cards).value().cards, Strings());
}

TEST(StepCards, GoToTheRankThatIsBoundBesideThem) {
  const plugin::Cpus first = plugin::parse_cpus("0-3,8-11\n");
  const plugin::Cpus second = plugin::parse_cpus("4-7,12-15");
  const auto deal = [&](std::vector<plugin::Cpus> tasks, int steps_on_a = 0) {
    return plugin::share_out_cards({std::nullopt, 1, std::move(tasks)},
                                   {{"a", second, steps_on_a}, {"b", first}, {"c", first}})
        .value()
        .tasks;
  };
  using Dealt = std::vector<Strings>;
  EXPECT_EQ(deal({{8}, {12, 13}}), (Dealt{{"b"}, {"a"}}));
  // The rank that may run anywhere does not take the one card that is near the last.
  EXPECT_EQ(deal({{0, 4}, {1}, {5}}), (Dealt{{"c"}, {"b"}, {"a"}}));
  EXPECT_EQ(deal({{5}}, 1), (Dealt{{"b"}}));
  EXPECT_FALSE(plugin::share_out_cards({1, 1, {{}, {}}}, {{"a"}, {"b"}}));
}

TEST(CardVariables, AreListsOnlyWhereTheCardsDiffer) {
  const JobFile job{.cards = {"a", "b", "c"},
                    .slots = "fir=small0;;crc=small1",
                    .mixed = {{{"x", "1"}, "/x"}, {{"x", "1"}, "/x"}, {{"y", "2"}, "/y"}}};
  const auto values = [&](const Strings& cards) {
    Strings all;
    for (const auto& [name, value] : card_variables(job, cards)) all.push_back(value.value_or("-"));
    return join(all, " ");
  };
  EXPECT_EQ(values({"a", "b"}), "a,b x /x - fir=small0;");
  EXPECT_EQ(values({"b", "c"}), "b,c x,y /x,/y - ;crc=small1");
  EXPECT_EQ(values({}), "- - - - -");
}

TEST(StepOptions, TwoValuesConflictOnlyWithinOnePartOfTheCommandLine) {
  const auto conflict = [](const char* line) {
    return plugin::gives_both(split(line, " "), "ib-sl", "1", "2");
  };
  EXPECT_TRUE(conflict("srun --ib-sl=1 -n2 --ib-sl 2 true"));
  EXPECT_FALSE(conflict("srun --ib-sl=1 a : --ib-sl=2 b"));
  EXPECT_FALSE(conflict("sbatch --ib-sl=2 script-that-says-1"));
}

TEST(StepOptions, AnEmptyValueDoesNotPassForAJobThatHasNone) {
  EXPECT_TRUE(plugin::check_step_options({}, std::nullopt, std::nullopt));
  EXPECT_FALSE(plugin::check_step_options({}, "", std::nullopt));
  EXPECT_FALSE(plugin::check_step_options({}, std::nullopt, ""));
}

}  // namespace
}  // namespace davit::test
