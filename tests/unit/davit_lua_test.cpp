// The manager's snapshot, davit.lua and the agent's reading of the pin, end to end without Slurm.

#include <gmock/gmock.h>

#include "batch/request.h"
#include "common/os/subprocess.h"
#include "daemon/slurm/submit_snapshot.h"
#include "tests/support/scratch.h"

namespace davit::test {
namespace {

class DavitLua : public testing::Test {
 protected:
  DavitLua() {
    const auto node = [](const char* name, const char* shell, std::size_t cards) {
      return manager::Node{.name = name,
                           .cards = std::vector<manager::Card>(cards, {.shell = {shell}})};
    };
    const std::vector nodes{node("r1n08", "x_u250_a", 2), node("r1n09", "x_u250_b", 2),
                            node("r2n10", "x_u280_a", 3), node("r3n11", "x_v70_a", 1)};
    const std::vector<manager::Firmware> catalog{
        {.id = {"vadd", "1"},
         .images = {{.digest = digest('a'), .platform = {"x_u250_a"}},
                    {.digest = digest('b'), .platform = {"x_u250_b"}},
                    {.digest = digest('c'), .platform = {"x_u280_a"}}},
         .current = true}};
    scratch.write("snapshot", snapshot_text(catalog, nodes, {}));
  }

  static std::string digest(char letter) { return std::string(64, letter); }

  // Submits a job with these Lua fields, and gives the value of `field` or the refusal.
  std::string submit(const std::string& fields, const std::string& field) const {
    const std::string script = fmt::format(
        R"(slurm = {{ SUCCESS = 0, ERROR = -1, log_user = function(...) print(string.format(...)) end }}
           local davit = dofile("{}/spank_plugin/davit.lua")
           davit.snapshot = "{}/snapshot"
           local job = {{ spank_job_env = {{ [0] = "_SLURM_SPANK_OPTION_davit_fpga_fw=vadd" }}, {} }}
           if davit.submit(job, job.partitions) == 0 then print(job.{}) end)",
        source_dir().native(), scratch.path().native(), fields, field);
    return std::string(trim(must(output_of({{"lua5.1", "-e", script}}, now() + 1min))));
  }

  Scratch scratch;
};

TEST_F(DavitLua, SpellsCardsAsLaterSlurmsDo) {
  EXPECT_EQ(submit("rawset(slurm, 'ESLURM_INVALID_EXTRA', 1)", "tres_per_node"),
            "gres/fpga:u250:1");
}

TEST_F(DavitLua, TakesTheMostPlentifulBoardThatHasEnoughCards) {
  EXPECT_EQ(submit("", "tres_per_node"), "gres:fpga:u250:1");
  EXPECT_EQ(submit("tres_per_node = 'gres:fpga:3,gres:gpu:a100:2'", "tres_per_node"),
            "gres:gpu:a100:2,gres:fpga:u280:3");
  EXPECT_EQ(submit("tres_per_node = 'gres/fpga:u280=2'", "tres_per_node"), "gres:fpga:u280:2");
  EXPECT_EQ(
      submit("tres_per_node = 'gres:fpga:v70'", "tres_per_node"),
      R"(davit: no node has 1 "v70" card for vadd@1. One node can give: up to 2 of u250, up to 3 of u280)");
}

TEST_F(DavitLua, TakesABoardThatTheJobsPartitionOrNodesHave) {
  const std::string partitions =
      "partitions = { { name = 'a', nodes = 'login,r[1-1]n[08-09,11]', flag_default = 1 }, "
      "{ name = 'b', nodes = 'r[2-3]n[09-11]' } }, ";
  EXPECT_EQ(submit(partitions, "tres_per_node"), "gres:fpga:u250:1");
  EXPECT_EQ(submit(partitions + "partition = 'b'", "tres_per_node"), "gres:fpga:u280:1");
  EXPECT_EQ(submit("req_nodes = 'r2n10'", "tres_per_node"), "gres:fpga:u280:1");
  EXPECT_THAT(submit(partitions + "min_nodes = 2, exc_nodes = 'r1n[08]'", "features"),
              testing::HasSubstr("but partition a has 1 that it does not exclude"));
  EXPECT_THAT(submit("req_nodes = 'r3n11'", "features"), testing::HasSubstr("not every node"));
  EXPECT_THAT(submit("req_nodes = 'n[1-999999999][1-999999999]'", "features"),
              testing::HasSubstr("not every node"));
}

TEST_F(DavitLua, GivesEachTaskItsCardsOnAsFewNodesAsWillDo) {
  const auto layout = [&](const std::string& fields) {
    return submit(
        "script = '#!/bin/sh\\n#SBATCH --fpgas-per-task 1', " + fields,
        "tres_per_node .. ' ' .. (job.min_nodes or '-') .. 'x' .. (job.ntasks_per_node or '-')");
  };
  EXPECT_EQ(layout(""), "gres:fpga:u250:1 -x-");
  EXPECT_EQ(layout("num_tasks = 3"), "gres:fpga:u280:3 1x3");
  EXPECT_EQ(layout("num_tasks = 4"), "gres:fpga:u250:2 2x2");
  EXPECT_EQ(layout("num_tasks = 3, min_nodes = 2"), "gres:fpga:u250:2 2x2");
  EXPECT_EQ(layout("num_tasks = 2, tres_per_node = 'gres:fpga:1'"), "gres:fpga:u250:1 2x1");
  EXPECT_THAT(layout("ntasks_per_node = 2, tres_per_node = 'gres:fpga:1'"),
              testing::HasSubstr("need more than the 1 card"));
  EXPECT_THAT(layout("num_tasks = 9"), testing::HasSubstr("the job needs 3 nodes"));
}

TEST_F(DavitLua, ReadsTheScriptOfAJobThatNoPluginHasSeen) {
  const auto features = [&](const std::string& script) {
    return submit("spank_job_env = {}, script = [[#!/bin/sh\n" + script + "]]", "features");
  };
  EXPECT_EQ(features("# a comment\n#SCRON -t 5 --fpga-fw=vadd\nrun"), "davit_can_vadd@1");
  EXPECT_EQ(features("\r\n#SBATCH --fpga-fw \"vadd\" # not --fpga-fw=fft\r\n"), "davit_can_vadd@1");
  EXPECT_EQ(features("##SBATCH --fpga-fw=vadd\nrun\n#SBATCH --fpga-fw=vadd"), "nil");
  EXPECT_EQ(features("#SBATCH hetjob\n#SBATCH --fpga-fw=vadd"), "nil");
}

TEST_F(DavitLua, OnlyTheFirstPartOfAHeterogeneousJobTakesAClasssLicense) {
  scratch.write("snapshot", must(read_file(scratch / "snapshot")) +
                                "class latency 1\nclass_license latency davit_sl_1:1\n");
  const std::string asks = "spank_job_env = { [0] = '_SLURM_SPANK_OPTION_davit_ib_sl=latency' }";
  const std::string later_slurm = "rawset(slurm, 'ESLURM_INVALID_EXTRA', 1), ";
  const auto second_part = [&](const std::string& first) {
    return submit(
        fmt::format("{}davit.submit({{ het_job_offset = 0, {} }}), het_job_offset = 1, {}",
                    later_slurm, first, asks),
        "licenses");
  };
  EXPECT_EQ(submit(later_slurm + "het_job_offset = 0, " + asks, "licenses"), "davit_sl_1:1");
  EXPECT_EQ(second_part(asks), "nil");
  EXPECT_THAT(second_part(""), testing::HasSubstr("the first part of a heterogeneous job must"));
}

TEST_F(DavitLua, PinsEveryImageOfTheChosenBoard) {
  const batch::Request request = must(batch::parse_request(submit("", "admin_comment"))).value();
  EXPECT_EQ(request.digests, (Strings{digest('a'), digest('b')}));
}

TEST_F(DavitLua, APreferenceRepeatsTheConstraintWithoutNestingParentheses) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"features = 'a|b'", "a|b&davit_can_vadd@1&davit_fw_vadd@1"},
      {"features = 'a', prefer = 'b|c'", "a&davit_can_vadd@1&(b|c)"},
      {"features = 'a|b', prefer = '(c|d)&e'", "(c|d)&e&(a|b&davit_can_vadd@1)"},
      {"features = '[a|b]', prefer = '(c|d)'", "(c|d)&davit_can_vadd@1"}};
  for (const auto& [fields, preference] : cases) EXPECT_EQ(submit(fields, "prefer"), preference);
}

TEST_F(DavitLua, RefusesRatherThanLetsThroughWhenTheSnapshotIsDamaged) {
  scratch.write("snapshot", "davit-snapshot 1\nfirmware vadd 1 current\noffer vadd 1 u250 many\n");
  EXPECT_THAT(submit("", "features"), testing::StartsWith("davit: internal error"));
  scratch.write("snapshot", "davit-snapshot 2\n");
  EXPECT_THAT(submit("", "features"),
              testing::HasSubstr("not in a format that this davit.lua knows"));
}

TEST_F(DavitLua, LeavesToTheAgentAUserWhoseGroupsItCannotKnow) {
  const std::string open = must(read_file(scratch / "snapshot"));
  const std::map<std::string, Limits> limited{{"vadd", {.groups = {"physics"}}}};
  const auto verdict = [&](const Group& group, const std::string& user) {
    scratch.write("snapshot", open + manager::limits_text(limited, false, [&](const std::string&) {
                                return group;
                              }));
    return submit(user, "features");
  };
  const std::string passes = "davit_can_vadd@1";
  const std::string refused = R"(davit: firmware "vadd" is only for: group physics)";
  const std::string ann = "user_name = 'ann', group_id = 100";
  EXPECT_EQ(verdict({7, {"ann"}, true}, ann), passes);
  EXPECT_EQ(verdict({100, {}, true}, ann), passes);
  EXPECT_EQ(verdict({7, {"bob"}, true}, ann), refused);
  EXPECT_EQ(verdict({7, {}, true}, ann), refused);
  EXPECT_EQ(verdict({7, {}, false}, ann), passes);
  EXPECT_EQ(verdict({7, {"ann lee"}, true}, "user_name = 'ann lee', group_id = 100"), passes);
  EXPECT_EQ(verdict({7, {"bob"}, true}, "group_id = 100"), passes);
  EXPECT_TRUE(must(find_group("root")).members_known);
}

TEST_F(DavitLua, AnAccountOpensAFirmwareOrAShellChangeOnlyWhereSlurmEnforcesAccounts) {
  const std::vector nodes{manager::Node{.name = "n1", .cards = {{.shell = {"x_u250_a"}}}}};
  const manager::Zones zones{{{.auto_flash = true, .flash_accounts = Strings{"hardware"}}},
                             {{"x_u250_b"}}};
  std::vector<manager::Firmware> catalog{
      {.id = {"vadd", "1"},
       .images = {{.digest = digest('a'), .platform = {"x_u250_b"}}},
       .current = true}};
  const auto verdict = [&](const char* account, bool enforced) {
    scratch.write("snapshot",
                  snapshot_text(catalog, nodes, {}, zones, enforced) +
                      manager::limits_text({{"vadd", catalog[0].limits}}, enforced, {}));
    return submit(fmt::format("account = '{}'", account), "features");
  };
  EXPECT_EQ(verdict("hardware", true), "davit_can_vadd@1");
  EXPECT_THAT(verdict("arts", true),
              testing::HasSubstr("only these accounts may cause a shell change: hardware"));
  EXPECT_THAT(verdict("hardware", false), testing::HasSubstr("does not enforce accounts"));
  catalog[0].limits.accounts = {"hardware"};
  EXPECT_EQ(verdict("hardware", true), "davit_can_vadd@1");
  EXPECT_THAT(verdict("hardware", false),
              testing::HasSubstr("only for: unenforced-account hardware"));
}

TEST_F(DavitLua, TakesModulesFromAFirmwareInDoubtOnlyIfNoOtherHasThem) {
  const auto firmware = [](const char* name) {
    return fmt::format(
        "firmware {0} 1 current\nmodule {0} 1 fir fixed 0\noffer {0} 1 u250 2 {1} z 1\n", name,
        digest('a'));
  };
  const std::string doubtful =
      "davit-snapshot 1\nzone z default\nlimit own group physics 7 *\n" + firmware("own");
  const std::string job =
      "user_name = 'ann', spank_job_env = { '_SLURM_SPANK_OPTION_davit_fpga_module=fir' }";
  scratch.write("snapshot", doubtful);
  EXPECT_EQ(submit(job, "features"), "davit_can_own@1");
  scratch.write("snapshot", doubtful + firmware("open"));
  EXPECT_EQ(submit(job, "features"), "davit_can_open@1");
}

TEST_F(DavitLua, RefusesCardsThatAreNotCountedByNode) {
  EXPECT_THAT(submit("tres_per_task = 'gres:fpga:1'", "features"),
              testing::HasSubstr("counted for each node"));
  EXPECT_THAT(submit("tres_per_node = 'gres:fpga:1k'", "features"),
              testing::HasSubstr("is not a request for cards"));
}

}  // namespace
}  // namespace davit::test
