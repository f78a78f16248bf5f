#include <gmock/gmock.h>

#include "cli/slurm/config_edits.h"
#include "tests/support/scratch.h"

namespace davit::test {
namespace {

class SlurmPatch : public testing::Test {
 protected:
  void given(const std::string& name, std::string_view text) const {
    must(replace_file(folder_ / name, text));
  }
  std::string text_of(const std::string& name) const { return must(read_file(folder_ / name)); }

  // Returns how many files have changed.
  Result<std::size_t> apply() const {
    const cli::SlurmFiles files = TRY(cli::SlurmFiles::read(folder_ / "slurm.conf"));
    const cli::Resources found{{{"n2", {{"u250", 2}}}, {"n3", {{"u250", 2}}}}};
    const cli::EditedFiles edited = TRY(cli::add_davit(files, found, "/davit.lua"));
    for (const auto& [file, text] : edited.texts) TRY(replace_file(file, text));
    return edited.texts.size();
  }

 private:
  Scratch folder_;
};

TEST_F(SlurmPatch, KeepsTheSitesValuesCommentsAndLineEndsAndIsDoneOnce) {
  given("slurm.conf",
        "grestypes = gpu # ours\r\nPrologFlags=Contain\r\nTaskPlugin=task/none\r\n"
        "NodeName=n[2-3]");
  EXPECT_EQ(must(apply()), 5);
  EXPECT_THAT(text_of("slurm.conf"),
              testing::StartsWith("GresTypes=gpu,fpga # ours\r\nPrologFlags=Contain,DeferBatch\r\n"
                                  "TaskPlugin=task/cgroup\r\nNodeName=n[2-3] Gres=fpga:u250:2\n"));
  EXPECT_EQ(must(apply()), 0);
}

TEST_F(SlurmPatch, SplitsALineOfNodesInAnIncludedFileAndKeepsTheirOrder) {
  given("slurm.conf", "Include nodes.conf\n");
  given("nodes.conf",
        "NodeName=DEFAULT Gres=gpu:1\nNodeName=n[1-4] \\\n NodeAddr=ib[11-14] CPUs=8\n");
  must(apply());
  EXPECT_EQ(text_of("nodes.conf"),
            "NodeName=DEFAULT Gres=gpu:1\n"
            "NodeName=n1 NodeAddr=ib11 CPUs=8\n"
            "NodeName=n[2-3] NodeAddr=ib[12-13] CPUs=8 Gres=gpu:1,fpga:u250:2\n"
            "NodeName=n4 NodeAddr=ib14 CPUs=8\n");
}

TEST_F(SlurmPatch, CallsDavitBeforeAScriptsLastReturn) {
  given("slurm.conf", "");
  given("job_submit.lua", "-- Not davit.lua.\nreturn slurm.SUCCESS -- done\n");
  must(apply());
  EXPECT_EQ(text_of("job_submit.lua"),
            "-- Not davit.lua.\ndofile(\"/davit.lua\").chain()\nreturn slurm.SUCCESS -- done\n");
}

TEST_F(SlurmPatch, TellsTheScriptsOwnReturnFromThoseInBlocksStringsAndComments) {
  given("slurm.conf", "");
  for (const auto& [before, after] : std::vector<std::pair<std::string, std::string>>{
           {"log('return'); ", "return 0"},
           {"", "return\n  0\n--[==[ ]] \nreturn ]==]\n"},
           {"function f() if a then return 1 end\nreturn 2\nend\n", ""},
           {"x = [[\nreturn --]] y = \"\\\" end\"\nrepeat local end_ until 1\n", "return x\n"}}) {
    given("job_submit.lua", before + after);
    must(apply());
    EXPECT_EQ(text_of("job_submit.lua"),
              fmt::format("{}dofile(\"/davit.lua\").chain()\n{}", before, after));
  }
}

TEST_F(SlurmPatch, SeesAKeyBehindAByteOrderMark) {
  given("slurm.conf", "\xEF\xBB\xBFGresTypes=gpu\n");
  must(apply());
  EXPECT_THAT(text_of("slurm.conf"), testing::StartsWith("\xEF\xBB\xBFGresTypes=gpu,fpga\n"));
}

TEST_F(SlurmPatch, RefusesToOverruleTheSitesOwnCardsAndToFollowALoop) {
  given("slurm.conf", "NodeName=n[2-3] Gres=fpga:2\n");
  EXPECT_THAT(error_of(apply()), testing::HasSubstr("gives n2 another fpga GRES"));
  given("slurm.conf", "Include slurm.conf\n");
  EXPECT_THAT(error_of(apply()), testing::HasSubstr("includes itself"));
}

}  // namespace
}  // namespace davit::test
