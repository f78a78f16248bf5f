// The commands that need no cluster.
#include <gmock/gmock.h>

#include "common/os/layout.h"
#include "common/os/subprocess.h"
#include "tests/unit/ib_qos/private_fabric.h"

namespace davit::test {
namespace {

Finished davit_qos(Strings arguments, Strings environment = {}) {
  arguments.insert(arguments.begin(), {Layout(build_dir()).program("davit"), "qos"});
  return must(run_command({std::move(arguments), std::move(environment)}, now() + 5min));
}

TEST(CheckCommand, GivesEachServiceLevelsRealLaneAndFailsOnAnError) {
  const Scratch scratch;
  const Path tuned = scratch.write("tuned.conf", "qos TRUE\n" + paper_tuned_tables());
  const Finished checked = davit_qos({"check", tuned, "--json"});
  EXPECT_EQ(checked.status, 1);
  const Json levels = must(parse_json_object(checked.out))["service_levels"];
  ASSERT_EQ(levels.size(), 16);
  EXPECT_EQ(levels[8]["vl"], 0);
  EXPECT_EQ(levels[8]["starved"], false);
  EXPECT_EQ(levels[3]["starved"], true);
  EXPECT_EQ(levels[3]["switch_starved"], false);
  const Finished wide = davit_qos({"check", tuned, "--vls", "15", "--json"});
  EXPECT_EQ(must(parse_json_object(wide.out))["service_levels"][8]["vl"], 8);

  EXPECT_EQ(davit_qos({"check", scratch.write("plain.conf", "qos TRUE\n")}).status, 0);
  EXPECT_EQ(davit_qos({"check", tuned, "--vls", "3"}).status, 2);
  EXPECT_EQ(davit_qos({"check", scratch / "absent"}).status, 1);
  EXPECT_THAT(davit_qos({"check", scratch.write("slip.conf", "qos TRUE\n\nqos_sl2vl 0\n")}).out,
              testing::HasSubstr("slip.conf:3: error: qos_sl2vl"));
}

TEST(CheckCommand, ReadsThePolicyThatTheFileOrARunningOpensmNames) {
  const Scratch scratch;
  const Path broken = scratch.write("broken", "qos-ulps\n ipoib : 16\nend-qos-ulps\n");
  const std::string conf = fmt::format(
      "qos TRUE\nqos_policy_file {}\npartition_config_file /dev/null\n", broken.native());
  const Finished alone = davit_qos({"check", scratch.write("opensm.conf", conf)});
  EXPECT_EQ(alone.status, 1);
  EXPECT_THAT(alone.out, testing::HasSubstr("broken:2: there is no SL 16, so opensm drops"));
  EXPECT_EQ(davit_qos({"check", scratch / "opensm.conf", "--policy", "/dev/null"}).status, 0);
  EXPECT_EQ(davit_qos({"check", scratch / "opensm.conf", "--policy", scratch / "absent"}).status,
            1);

  PrivateFabric fabric(conf);
  fabric.stop_opensm();
  must(replace_file(fabric.sim().folder() / "partitions.conf", "a=1,sl=3: ALL=full;\n"));
  fabric.start_opensm({"-R", "lash"});
  const Json running =
      must(parse_json_object(davit_qos({"check", fabric.sim().opensm_conf(), "--json"}).out));
  EXPECT_EQ(running["uses"][0]["sl"], 3);
  EXPECT_THAT(to_text(running["findings"]),
              testing::AllOf(testing::HasSubstr("engine lash"),
                             testing::Not(testing::HasSubstr("broken"))));
}

TEST(ProbeCommand, RunsOverSharedMemoryAndSaysThatClassesHaveNoEffectThere) {
  if (!path_exists(Layout(build_dir()).private_file("davit-qos-probe"))) GTEST_SKIP() << "no MPI";
  const Scratch scratch;
  const Path tuned = scratch.write("tuned.conf", paper_tuned_tables());
  // Open MPI leaks.
  const Strings environment{"OMPI_MCA_mpi_yield_when_idle=1",
                            "OMPI_MCA_oob_tcp_if_include=lo",
                            "OMPI_MCA_pml=ob1",
                            "OMPI_MCA_btl=self,vader",
                            loopback_only(),
                            "ASAN_OPTIONS=detect_leaks=0:verify_asan_link_order=0"};
  const Finished probed =
      davit_qos({"probe", "0", "1", "--conf", tuned, "--time", "20ms", "--json"}, environment);
  ASSERT_EQ(probed.status, 0) << probed.err;
  const Json result = must(parse_json_object(probed.out));
  EXPECT_EQ(result["transport"], "shared memory");
  EXPECT_EQ(result["classes_apply"], false);
  const Json& rows = result["rows"];
  ASSERT_EQ(rows.size(), 4);
  for (const Json& row : rows) EXPECT_TRUE(row["mb_per_s"] > 0 && row["latency_us"] > 0) << row;
  // SL 0 has strict priority, so the model gives it all that it got alone.
  EXPECT_EQ(rows[2]["running"], Json({"0", "1"}));
  EXPECT_NEAR(rows[2]["model_mb_per_s"].get<double>(), rows[0]["mb_per_s"].get<double>(), 1e-6);
  EXPECT_TRUE(rows[3]["model_wait_us"].is_null());
  EXPECT_THAT(davit_qos({"probe", "3", "--conf", tuned}).err,
              testing::HasSubstr("SL 3 is starved"));
}

}  // namespace
}  // namespace davit::test
