#include <gmock/gmock.h>

#include "common/os/confinement.h"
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
  EXPECT_THAT(foreign_devices(node, {.cards = {"own"}}), testing::ElementsAre(other));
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

TEST(StepOptions, AnEmptyValueDoesNotPassForAJobThatHasNone) {
  EXPECT_TRUE(plugin::check_step_options({}, std::nullopt, std::nullopt));
  EXPECT_FALSE(plugin::check_step_options({}, "", std::nullopt));
  EXPECT_FALSE(plugin::check_step_options({}, std::nullopt, ""));
}

}  // namespace
}  // namespace davit::test
