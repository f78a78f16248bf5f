// Programs that are built as users build theirs, under plain mpirun, and the davit ckpt commands.
#include "tests/cluster/cluster.h"

namespace davit::test {
namespace {

class CheckpointPrograms : public testing::Test {
 protected:
  Finished sh(const std::string& command) const {
    const std::string here = scratch_.path();
    const std::string prefix = test_prefix();
    return must(run_command(
        {{"bash", "-ec", fmt::format("mkdir -p {0}/work; cd {0}/work; {1}", here, command)},
         {fmt::format("PATH={0}/bin:{0}/lib/davit:/usr/bin:/bin", prefix),
          "BASH_ENV=", "PKG_CONFIG_PATH=" + prefix + "/lib/pkgconfig",
          "SCR_CACHE_BASE=" + here + "/cache", "SCR_SYSTEM_CONF_FILE=/dev/null",
          "SOURCES=" + (source_dir() / "tests/cluster/ckpt").native(), "OMPI_ALLOW_RUN_AS_ROOT=1",
          "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1", "OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,vader",
          "OMPI_MCA_oob_tcp_if_include=lo", "OMPI_MCA_rmaps_base_oversubscribe=1",
          "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe", "OMPI_MCA_mpi_yield_when_idle=1",
          loopback_only()}},
        now() + 3min));
  }

  std::string ok(const std::string& command) const {
    const Finished done = sh(command);
    EXPECT_EQ(done.status, 0) << command << "\n" << done.out << done.err;
    return std::string(trim(done.out));
  }

  Scratch scratch_;
};

TEST_F(CheckpointPrograms, ThePapersCallsWorkInCAndCxx) {
  scratch_.write("work/.scrconf",
                 "// two stores\nSCR_CHECKPOINT_INTERVAL=1\nSCR_FLUSH=2\n"
                 "STOREDESC=0 BASE=near COUNT=1\nCKPTDESC=0 BASE=near INTERVAL=1 TYPE=SINGLE\n"
                 "STOREDESC=1 BASE=far COUNT=3\nCKPTDESC=1 BASE=far INTERVAL=2 TYPE=SINGLE\n");
  ok(R"sh(flags="-Wall -Wextra -Werror -DOMPI_SKIP_MPICXX $SOURCES/six_calls.c $(pkg-config --cflags --libs davit-scr)"
        mpicc -std=c99 -pedantic -o c $flags; mpicxx -std=c++11 -x c++ -o cxx $flags)sh");
  EXPECT_EQ(ok("! mpirun -n 2 ./c die"), "from 0");
  EXPECT_EQ(ok("mpirun -n 2 ./cxx"), "from 3");
  EXPECT_EQ(ok("mpirun -n 2 ./cxx"), "from 0");
}

TEST_F(CheckpointPrograms, TheLibraryBringsOnlyMpiAndIsalAlong) {
  const std::string needed =
      ok("objdump -p " + (Path(test_prefix()) / "lib/davit-scr/libscr.so").native() +
         " | awk '/NEEDED/ {print $2}'");
  EXPECT_THAT(needed, HasSubstr("libisal"));
  EXPECT_THAT(split(needed, "\n"),
              testing::Each(testing::MatchesRegex(
                  R"((lib(mpi|isal|c|m|stdc\+\+|gcc_s|[a-z]+san)|ld-linux.*)\.so.*)")));
}

TEST_F(CheckpointPrograms, FortranRestarts) {
  ok("mpifort -o f $SOURCES/bindings.f90 $(pkg-config --cflags --libs davit-scr) -lscrf");
  EXPECT_EQ(ok("mpirun -n 1 ./f; mpirun -n 1 ./f"), "0 from nothing\n1 from counted");
  EXPECT_EQ(ok("cat count"), "2");
}

TEST_F(CheckpointPrograms, PythonRestarts) {
  const std::string count =
      fmt::format("PYTHONPATH={}/lib/davit-scr mpirun -n 1 python3 -B $SOURCES/bindings.py",
                  Path(test_prefix()).native());
  EXPECT_EQ(ok(count + "; " + count), "0 from None\n1 from counted");
  EXPECT_EQ(ok("cat count"), "2");
}

TEST_F(CheckpointPrograms, TheCommandsShowEachTaskOfAnArray) {
  ok("for t in 1 2; do SLURM_ARRAY_TASK_ID=$t mpirun -n 1 davit-example-heat ${t}1 100; done");
  const std::string table = ok("davit ckpt verify");
  EXPECT_THAT(table, testing::ContainsRegex("1_1 +heat.10 +prefix +good"));
  EXPECT_THAT(table, testing::ContainsRegex("2_2 +heat.20 +cache +good"));
  EXPECT_EQ(Json::parse(ok("davit ckpt list --json"))[0]["task"], 1);
}

TEST_F(CheckpointPrograms, TheCommandsHaltListScavengeAndVerify) {
  const std::string solve = "mpirun -n 3 davit-example-heat 35 1000";
  const std::string result = ok("SCR_PREFIX=other " + solve + " | tail -n 1");

  ok("davit ckpt halt --checkpoints 2");
  EXPECT_THAT(ok("SCR_FLUSH=0 " + solve), testing::EndsWith("stopped at 20"));
  ok("davit ckpt halt --remove");
  EXPECT_EQ(ok("davit ckpt halt --list"), "no halt is set");
  EXPECT_THAT(ok("davit ckpt list"), testing::ContainsRegex("heat.20 +cache +written"));
  EXPECT_EQ(ok("davit ckpt scavenge --clean"), "saved 3 parts of heat.20, which is whole");
  const Json listed = Json::parse(ok("davit ckpt list --json"));
  ASSERT_EQ(listed.size(), 1);
  EXPECT_NEAR(listed[0]["created"].get<double>(), static_cast<double>(std::time(nullptr)), 3600);
  EXPECT_EQ(ok(solve), "resumed at 20\ncheckpoint at 30\n" + result);

  ok("davit ckpt verify; printf xx | dd of=heat.20/rod.1 bs=1 seek=99 conv=notrunc");
  const Finished verified = sh("davit ckpt verify .");
  EXPECT_EQ(verified.status, 1);
  EXPECT_THAT(verified.out, HasSubstr("heat.20/rod.1 fails its checksum"));
  ok("davit ckpt verify --name heat.30");
  EXPECT_THAT(sh("davit ckpt list nowhere").err, HasSubstr("is no folder"));
  EXPECT_THAT(sh("SCR_FLUSH=x " + solve).err, HasSubstr("SCR_FLUSH=x: expected a whole number"));
}

}  // namespace
}  // namespace davit::test
