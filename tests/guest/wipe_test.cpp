#include "tests/guest/guest.h"

namespace davit::test {
namespace {

const std::string kFill = "card-probe fill $DAVIT_FPGA_BDF wide.xclbin";
const std::string kSearch = "card-probe search $DAVIT_FPGA_BDF wide.xclbin";

class Wipe : public Guest {
 protected:
  // The catalog's vadd uses the first bank alone. wide.xclbin uses all, and host memory.
  void up_with(const std::string& board) {
    up(board);
    board_ = board;
    write_image("wide.xclbin", "111111111");
  }
  void write_image(const std::string& file, const std::string& banks) const {
    ok(fmt::format("davit-alveo image {} {} --banks {}", board_, file, banks));
  }
  void enable_host_memory() const {
    ok("xrt-smi configure --host-mem enable --size 32M --device " + bdf(0));
  }
  std::string board_;
};

struct WipeCase {
  std::string board;
  std::string banks;
};
class WipeOn : public Wipe, public testing::WithParamInterface<WipeCase> {};
INSTANTIATE_TEST_SUITE_P(
    Board, WipeOn,
    testing::Values(WipeCase{"u200", "bank0 bank1 bank2 bank3"},
                    WipeCase{"u55c",
                             "HBM[0] HBM[1] HBM[2] HBM[3] HBM[4] HBM[5] HBM[6] HBM[7] HOST[0]"}),
    [](const auto& named) { return named.param.board; });

TEST_P(WipeOn, TheNextUserReadsNothingThroughAnyOrderOfImages) {
  up_with(GetParam().board);
  if (GetParam().banks.ends_with("HOST[0]")) enable_host_memory();
  ok("davit fw add wide wide.xclbin");
  write_image("own.xclbin", "01");
  run("--fpga-fw=wide", kFill, kFirstUser);
  ASSERT_EQ(run("--fpga-fw=wide", kSearch, kFirstUser), GetParam().banks);

  // Each user looks through the wide image, whatever the job was given, and leaves the card full.
  std::array users{kSecondUser, kFirstUser};
  const std::string search_and_fill = kSearch + "; " + kFill;
  for (const char* given : {"--fpga-fw=vadd", "--fpga-fw=./own.xclbin", "--fpga-fw=./wide.xclbin",
                            "--gres=fpga:1", "--fpga-fw=wide"}) {
    EXPECT_EQ(run(given, search_and_fill, users[0]), "none") << given;
    std::swap(users[0], users[1]);
  }
  // A narrow job in between must not leave the other banks for its user's next one.
  run("--fpga-fw=vadd", kVadd, users[0]);
  EXPECT_EQ(run("--fpga-fw=wide", kSearch, users[0]), "none");
}

TEST_F(Wipe, AShellWithoutDmaIsWipedToo) {
  up_with("u50");
  enable_host_memory();
  run("--fpga-fw=vadd", kFill, kFirstUser);
  ASSERT_THAT(run("--fpga-fw=vadd", kSearch, kFirstUser), HasSubstr("HBM[0] HBM[1] HBM[2] HBM[3]"));
  EXPECT_EQ(run("--fpga-fw=vadd", kSearch, kSecondUser), "none");
  EXPECT_THAT(run("--fpga-fw=vadd", kVadd, kSecondUser), kSumsAreRight);
}

TEST_F(Wipe, ABankThatNoImageReachesKeepsTheCardFromOthersUnlessTheSiteNamesIt) {
  up_with("u250");
  run("--fpga-fw=vadd", kFill, kFirstUser);
  ok("rm /opt/xilinx/firmware/*/*/*/test/bandwidth.xclbin");
  write_image("most.xclbin", "1101");
  ok("davit fw add most most.xclbin");
  const auto says_what_to_add = AllOf(HasSubstr("no image reaches bank2;"), HasSubstr("bandwidth"));
  await("the verdict", [&] { return testing::Value(ok("davit card list"), says_what_to_add); });
  EXPECT_THAT(ok("davit doctor --timeout 2m"), says_what_to_add);
  EXPECT_EQ(run("--fpga-fw=vadd", kSearch, kFirstUser), "bank0 bank1 bank2 bank3");
  EXPECT_THAT(refused("srun --fpga-fw=vadd true", kSecondUser), says_what_to_add);

  // This also shows that the search finds a bank whose wipe was skipped.
  configure_cards(R"(unwiped = ["bank2"])");
  await("the card", [&] { return node_field("n1", "%G") == "fpga:u250:1"; });
  EXPECT_EQ(run("--fpga-fw=vadd", kSearch, kSecondUser), "bank2");
}

TEST_F(Wipe, ALargeCardTakesLittleHostMemory) {
  up_with("u250:320");
  // The kernel's own tables for a buffer count too, so this watches the whole machine.
  write("least-free", R"(#!/bin/bash
free() { awk '/^MemAvailable/ { print int($2 / 1024) }' /proc/meminfo; }
start=$(free) least=$start
"$@" &
while kill -0 $! 2>/dev/null; do now=$(free); ((now >= least)) || least=$now; sleep .2; done
wait $! && echo $((start - least)))");
  const int mebibytes = std::stoi(ok("./least-free srun -Q --fpga-fw=vadd true"));
  EXPECT_THAT(card_log(0, "load"), testing::Contains("load verify 11110"));
  EXPECT_LT(mebibytes, 200);
}

}  // namespace
}  // namespace davit::test
