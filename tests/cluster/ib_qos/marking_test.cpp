#include "tests/cluster/ib_qos/classes.h"

namespace davit::test {
namespace {

using Marking = Classes;

TEST_F(Marking, AJobGetsItsClasssTypeOfServiceAndThePreloadBesideItsOwn) {
  up("--cards 0 --nodes 1");
  configure(R"(s/^sl = 2$/&\ntos = 106/)", R"("tos": 106)");
  await_output("cat $BOX/manager/snapshot", "class_tos bulk 106");
  EXPECT_THAT(ok("davit qos plan"), testing::ContainsRegex("bulk +106 +26 +3 +ETS 25%"));
  EXPECT_EQ(
      ok("srun --ib-sl=bulk env | grep =106$ | cut -d= -f1 | grep IB_T | LC_ALL=C sort | xargs"),
      "APPTAINERENV_DAVIT_IB_TOS DAVIT_IB_TOS MC_IB_TC NCCL_IB_TC NVSHMEM_IB_TRAFFIC_CLASS "
      "UCX_IB_TRAFFIC_CLASS");
  EXPECT_THAT(ok("srun --ib-sl=latency ucx_info -c"), HasSubstr("UCX_RC_VERBS_TRAFFIC_CLASS=32\n"));
  EXPECT_EQ(ok("NCCL_IB_TC=7 srun --ib-sl=default printenv NCCL_IB_TC"), "7");

  write("show",
        "#!/bin/sh\ngrep -oE 'libanl[.]so|davit-ib-preload' /proc/$$/maps | sort -u | xargs");
  const std::string own = "export LD_PRELOAD=libanl.so.1" + std::string(600, ':') + "; ";
  EXPECT_EQ(run("--ib-sl=1", own + "srun ./show", kFirstUser), "davit-ib-preload libanl.so");
  EXPECT_EQ(run("--ib-sl=1", "LD_PRELOAD=$LD_PRELOAD:libanl.so.1 DAVIT_IB_PRELOAD=0 srun ./show"),
            "libanl.so");
  EXPECT_EQ(ok(own + "srun ./show"), "libanl.so");
  edit("plugstack.conf", "s/agent_patience/ib_preload=no &/");
  EXPECT_EQ(ok(own + "srun --ib-sl=1 ./show"), "libanl.so");
}

}  // namespace
}  // namespace davit::test
