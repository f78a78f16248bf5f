#include <gmock/gmock.h>

#include "common/os/layout.h"
#include "common/os/subprocess.h"
#include "tests/support/scratch.h"

namespace davit::test {
namespace {

constexpr const char* kUnmarked =
    "qp 3/4 alternate 3/4 unused 3/4 global 3/4 multicast 3/4 local 3/4 route 500 results 22 own 3 "
    "3";
constexpr const char* kMarked =
    "qp 5/106 alternate 5/106 unused 3/4 global 5/106 multicast 3/4 local 5/4 option 0.0.1=106 "
    "route 500 results 22 own 3 3";

class Preload : public testing::Test {
 protected:
  std::string run(const Strings& arguments, Strings variables) const {
    variables.push_back("LD_PRELOAD=" + library.native());
    const Finished done = must(run_command({arguments, variables}, now() + 1min));
    EXPECT_EQ(done.status, 0);
    return done.out + done.err;
  }

  const Path library = Layout(build_dir()).private_file("davit-ib-preload.so");
  const Strings program{build_dir() / "tests/verbs-user"};
  const Strings in_class{"DAVIT_IB_SL=5", "DAVIT_IB_TOS=106"};
};

TEST_F(Preload, MarksWhatAProgramAddressesButNotItsOwnStructsOrMulticast) {
  EXPECT_EQ(run(program, in_class), kMarked);
}

TEST_F(Preload, FindsALibraryThatAPluginLoadedPrivatelyUnderAnotherName) {
  EXPECT_EQ(run({"python3", "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1]).main()",
                 build_dir() / "tests/libverbs-plugin.so"},
                in_class),
            kMarked);
}

TEST_F(Preload, MarksNothingIfItIsOffOrItsVariablesAreNoNumbersInRange) {
  EXPECT_EQ(run(program, {}), kUnmarked);
  EXPECT_EQ(run(program, {in_class[0], in_class[1], "DAVIT_IB_PRELOAD=0"}), kUnmarked);
  EXPECT_EQ(run(program, {"DAVIT_IB_SL=16", "DAVIT_IB_TOS=256"}), kUnmarked);
  EXPECT_EQ(run(program, {"DAVIT_IB_SL=1x", "DAVIT_IB_TOS=99999999999999999999"}), kUnmarked);
  EXPECT_THAT(run(program, {"DAVIT_IB_SL=0"}),
              testing::AllOf(testing::StartsWith("qp 0/4"), Not(testing::HasSubstr("option"))));
}

TEST_F(Preload, BringsNoOtherLibraryIntoAProgram) {
  const Strings list{"sh", "-c", "grep -o '[^/]*[.]so.*' /proc/self/maps | sort -u"};
  Strings expected = split(must(output_of({list}, now() + 1min)), "\n");
  expected.push_back(library.filename());
  EXPECT_THAT(split(run(list, in_class), "\n"), testing::UnorderedElementsAreArray(expected));
}

TEST_F(Preload, LetsAProgramWithAddressSanitizerStart) {
  const Scratch scratch;
  const Path source = scratch.write("main.c", "int main(void) { return 0; }\n");
  must(output_of({{"gcc", "-fsanitize=address", "-o", scratch / "main", source}}, now() + 5min));
  // Older runtimes crash now and then under a newer kernel's random addresses.
  EXPECT_EQ(run({"setarch", "-R", scratch / "main"}, {"ASAN_OPTIONS=detect_leaks=0"}), "");
}

}  // namespace
}  // namespace davit::test
