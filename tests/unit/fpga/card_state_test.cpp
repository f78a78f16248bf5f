#include <fcntl.h>
#include <sys/wait.h>

#include <csignal>

#include "fpga/state/snapshot.h"
#include "tests/unit/fpga/design.h"

namespace davit::test {
namespace {

using Fault = sim::XvcServer::Fault;
using sim::Generation;

class CardState : public testing::Test {
 protected:
  void design_for(const sim::Silicon& device, const std::string& settings = "",
                  sim::CounterOptions options = {}) {
    silicon = device;
    must(fpga::add_state_map(counter_inputs(scratch, silicon, options), image));
    set_profile(settings);
  }
  void set_profile(const std::string& settings) {
    plan.emplace(must(fpga::StatePlan::make(
        image, must(fpga::read_profile(write_profile(scratch, silicon, settings))))));
  }

  fpga::StateJob job(Board& board, Instant deadline = soon()) const {
    return {*plan, board, {scratch / "approved.json", "cable"}, scratch / "patched", deadline};
  }

  // With the design loaded, after `cycles` of them.
  std::unique_ptr<Board> running_board(std::uint32_t cycles, Duration watchdog = 10min) const {
    auto board = Board::make(silicon, watchdog);
    must(board->load(image, soon()));
    must(job(*board).approval.grant(plan->profile()));
    EXPECT_TRUE(board->run(cycles));
    return board;
  }

  Result<Duration> capture(Board& board, const char* name = "snapshot",
                           Instant deadline = soon()) const {
    return capture_state(job(board, deadline),
                         must(open_file(scratch / name, O_WRONLY | O_CREAT | O_TRUNC, 0600)));
  }
  Result<> restore(Board& board, const char* name = "snapshot") const {
    return restore_state(job(board), must(open_file(scratch / name, O_RDONLY)));
  }

  // Changes what follows the header, and mends the checksum, as a user could.
  void forge(
      const std::function<void(std::span<char> bits, std::span<char> windows)>& change) const {
    const Fd in = must(open_file(scratch / "snapshot", O_RDONLY));
    auto reader = must(fpga::SnapshotReader::start(*plan, in));
    std::string bits = must(reader.take(plan->blank().size()));
    std::string windows = must(reader.take(plan->map().window_bytes()));
    change(bits, windows);
    const Fd out = must(open_file(scratch / "forged", O_WRONLY | O_CREAT | O_TRUNC, 0600));
    auto writer = must(fpga::SnapshotWriter::start(*plan, out));
    must(writer.add(bits + windows));
    must(writer.finish());
  }

  // The sum after 500 more cycles on a fresh card.
  std::uint32_t sum_from(const char* name) const {
    const auto board = running_board(7);
    must(restore(*board, name));
    EXPECT_TRUE(board->run(500));
    return board->counter().sum;
  }

  void check_move() const {
    const auto first = running_board(300);
    first->memory.at(1024 + 1023) = 42;
    must(capture(*first));
    const auto second = running_board(0);
    must(restore(*second));
    ASSERT_TRUE(first->run(500) && second->run(500));
    EXPECT_EQ(second->counter(), first->counter());
    EXPECT_EQ(second->counter(), running_board(800)->counter());
    EXPECT_EQ(second->memory, first->memory);
  }

  Scratch scratch;
  Path image = scratch / "counter.xclbin";
  sim::Silicon silicon;
  std::optional<fpga::StatePlan> plan;
  const sim::Silicon usual = sim::small_silicon(Generation::ultra_plus, 3);
};

TEST_F(CardState, ADesignGoesOnFromWhereItWasOnAnotherCard) {
  for (const auto& [generation, dies] : {std::pair(Generation::seven, 1),
                                         {Generation::ultra, 3},
                                         {Generation::ultra_plus, 1},
                                         {Generation::ultra_plus, 3}}) {
    design_for(sim::small_silicon(generation, dies));
    check_move();
  }
  design_for(usual, "partial_only = false", {.partial = false});
  check_move();
  design_for(usual, "add_grestore = true", {.grestore = false});
  auto board = running_board(300);
  must(capture(*board));
  EXPECT_EQ(sum_from("snapshot"), running_board(800)->counter().sum);
}

TEST_F(CardState, ABitFileCarriesItsMapToo) {
  silicon = usual;
  fpga::MapInputs inputs = counter_inputs(scratch, silicon);
  inputs.image = scratch.write("plain.bit", sim::counter_files(silicon).bit);
  EXPECT_THAT(error_of(fpga::add_state_map(inputs, image)), HasSubstr("declares no memory"));
  inputs.windows.clear();
  must(fpga::add_state_map(inputs, image));
  set_profile("");
  const auto first = running_board(300);
  must(capture(*first));
  const auto second = running_board(0);
  must(restore(*second));
  ASSERT_TRUE(second->run(0));
  EXPECT_EQ(second->counter(), first->counter());
}

TEST_F(CardState, WithAnyOneKindOfStateLeftOutTheResultDiffers) {
  design_for(usual);
  must(capture(*running_board(300)));
  const std::uint32_t right = running_board(800)->counter().sum;
  forge([](auto, auto) {});
  ASSERT_EQ(sum_from("forged"), right);
  // The map's frames are sorted, so the 85 flip-flops come before the block RAM.
  forge([](auto bits, auto) { std::ranges::fill(bits.subspan(3, 7), 0); });
  EXPECT_NE(sum_from("forged"), right);
  forge([](auto bits, auto) { std::ranges::fill(bits.subspan(11), 0); });
  EXPECT_NE(sum_from("forged"), right);
  forge([](auto, auto windows) { std::ranges::fill(windows, 0); });
  EXPECT_NE(sum_from("forged"), right);
}

TEST_F(CardState, NothingInASnapshotReachesAnotherBitOrAddress) {
  design_for(usual);
  const auto pristine = running_board(0);
  must(capture(*running_board(0)));
  for (const char fill : {'\0', '\xFF'}) {
    forge([&](auto bits, auto windows) {
      std::ranges::fill(bits, fill);
      std::ranges::fill(windows, '\x55');
    });
    const auto board = running_board(0);
    board->before_memory = [&] { return board->stopped() ? Result<>() : fail("the clock runs"); };
    must(restore(*board, "forged"));
    EXPECT_EQ(std::ranges::count(board->memory, 0x55555555), (64 + 4096) / 4);
    for (int die = 0; die < 3; ++die) {
      for (const std::uint32_t address : silicon.sequence(silicon.dies[die])) {
        if (address == sim::Silicon::kFiller) continue;
        const auto mapped = std::ranges::find(
            plan->map().frames,
            fpga::FramePlace{die, static_cast<int>(silicon.dies[die].name), address},
            &fpga::MappedFrame::place);
        const auto is = board->fabric->die(die).frame(address);
        const auto was = pristine->fabric->die(die).frame(address);
        for (std::size_t word = 0; word < is.size(); ++word) {
          std::uint32_t allowed = 0;
          if (mapped != plan->map().frames.end()) {
            allowed = word == 45 ? ~0U : word == 46 ? 0xFFFF : mapped->state[word];
          }
          ASSERT_EQ((is[word] ^ was[word]) & ~allowed, 0);
        }
      }
    }
  }
}

TEST_F(CardState, AForeignOrDamagedSnapshotIsRefusedAndTheCardUntouched) {
  design_for(usual);
  const auto board = running_board(300);
  must(capture(*board));
  const std::string good = must(read_file(scratch / "snapshot"));
  const std::uint64_t bits_before = board->cable->bits_shifted();
  const auto refusal = [&](const std::string& content) {
    scratch.write("bad", content);
    const Result<> restored = restore(*board, "bad");
    EXPECT_TRUE(!restored && restored.error().kind == ErrorKind::invalid);
    return error_of(restored);
  };
  std::string flipped = good;
  flipped.at(good.size() - 100) ^= 1;
  EXPECT_THAT(refusal(flipped), HasSubstr("checksum"));
  EXPECT_THAT(refusal(good + "x"), HasSubstr("bytes instead of"));
  EXPECT_THAT(refusal(good.substr(0, good.size() - 1)), HasSubstr("bytes instead of"));
  EXPECT_THAT(refusal(""), HasSubstr("ends too early"));
  EXPECT_THAT(refusal(std::string(999, 'x')), HasSubstr("not a snapshot"));
  for (const auto& [other, cause] :
       {std::pair(sim::small_silicon(Generation::ultra, 3), "another part"),
        {sim::small_silicon(Generation::ultra_plus, 1), "another image"}}) {
    design_for(other);
    must(job(*board).approval.grant(plan->profile()));
    EXPECT_THAT(refusal(good), HasSubstr(cause));
  }
  EXPECT_EQ(board->cable->bits_shifted(), bits_before);
}

TEST_F(CardState, ACutAtAnyPointOfACaptureLeavesTheDesignRunning) {
  design_for(usual);
  const auto board = running_board(300);
  const std::uint64_t before = board->cable->bits_shifted();
  must(capture(*board));
  const std::uint64_t length = board->cable->bits_shifted() - before;
  std::vector<std::uint64_t> points;
  for (std::uint64_t at = 0; at < length; at += at < 3000 || length - at < 9000 ? 37 : 4001) {
    points.push_back(at);
  }
  for (const std::uint64_t at : points) {
    board->cable->inject(Fault::cut, at);
    ASSERT_THAT(error_of(capture(*board, "next")), HasSubstr("closed the connection")) << at;
    ASSERT_FALSE(board->stopped()) << at;
    ASSERT_FALSE(restore(*board, "next")) << at;
  }
  must(capture(*board, "next"));
  EXPECT_EQ(must(read_file(scratch / "next")), must(read_file(scratch / "snapshot")));
}

TEST_F(CardState, ATimeoutOrAFailedReadLeavesTheDesignRunning) {
  design_for(usual);
  const auto board = running_board(300);
  must(capture(*board));
  board->cable->inject(Fault::stall, 50'000);
  EXPECT_EQ(capture(*board, "next", now() + 1s).error().kind, ErrorKind::timeout);
  board->cable->inject(Fault::none);
  EXPECT_FALSE(board->stopped());
  board->before_memory = [] { return fail("DMA error"); };
  EXPECT_EQ(error_of(capture(*board, "next")), "DMA error");
  EXPECT_FALSE(board->stopped());
  EXPECT_EQ(sum_from("snapshot"), running_board(800)->counter().sum);
}

TEST_F(CardState, AfterAKillTheWatchdogStartsTheClock) {
  design_for(usual);
  const auto board = running_board(300, 3s);
  const pid_t child = ::fork();
  if (child == 0) {
    board->before_memory = [] { return fail("{}", ::raise(SIGKILL)); };
    ::_exit(capture(*board, "next") ? 0 : 1);
  }
  int status = 0;
  ::waitpid(child, &status, 0);
  ASSERT_TRUE(WIFSIGNALED(status));
  EXPECT_EQ(board->counter().stopped, 1);
  EXPECT_TRUE(eventually([&] { return board->run(500); }));
  EXPECT_EQ(board->counter(), running_board(800)->counter());
  EXPECT_THAT(error_of(restore(*board, "next")), HasSubstr("bytes instead of"));
}

TEST_F(CardState, ACaptureThatTheWatchdogOvertookIsNoSnapshot) {
  design_for(usual);
  const auto board = running_board(300, 300ms);
  board->before_memory = [&] {
    return eventually([&] { return board->run(1); }) ? Result<>() : fail("stuck");
  };
  EXPECT_THAT(error_of(capture(*board)), HasSubstr("started again too early"));
  EXPECT_FALSE(restore(*board));
}

TEST_F(CardState, NothingIsCapturedBeforeASelfTestOrAfterTheProfileChanges) {
  design_for(usual);
  const auto board = Board::make(silicon);
  EXPECT_THAT(error_of(capture(*board)), HasSubstr("has not passed a self-test"));
  must(self_test(job(*board)));
  must(capture(*board));
  EXPECT_TRUE(board->run(800));
  EXPECT_EQ(board->counter().sum, running_board(800)->counter().sum);
  EXPECT_FALSE((fpga::Approval{scratch / "approved.json", "other"}.check(plan->profile())));
  set_profile("flush_frames = 2");
  EXPECT_THAT(error_of(restore(*board)), HasSubstr("changed since its self-test"));
}

TEST_F(CardState, TheSelfTestFindsEachWayInWhichADeviceDiffersFromItsProfile) {
  const auto check = [&](const sim::Silicon& device, const std::string& wrong, const char* hint,
                         const std::string& right) {
    design_for(device, wrong);
    const auto board = running_board(0);
    EXPECT_THAT(error_of(self_test(job(*board))), HasSubstr(hint));
    EXPECT_FALSE(capture(*board)) << hint;
    EXPECT_TRUE(board->run(1)) << hint;
    set_profile(right);
    EXPECT_EQ(error_of(self_test(job(*board))), "(no error)");
  };
  check(usual, "flush_frames = 0", "flush_frames", "");
  sim::Silicon odd = sim::small_silicon(Generation::seven, 1);
  odd.inverts_flip_flops = true;
  check(odd, "", "invert_flip_flops", "invert_flip_flops = true");
  (odd = usual).captures_by_command = true;
  check(odd, "", "profile's capture", "capture = 'gcapture'");
  (odd = usual).lead_in_words = 24;
  check(odd, "", "read_pad_words", "read_pad_words = 24");
  (odd = usual).location_numbers_are_names = true;
  check(odd, "", "slr_by", "slr_by = 'name'");
}

TEST_F(CardState, TheSelfTestFindsACableThatLeadsElsewhere) {
  design_for(usual, "jtag = 'pcie'");
  silicon.dies[1].idcode += 0x100000;
  EXPECT_THAT(error_of(self_test(job(*Board::make(silicon)))), HasSubstr("SLR 1 gives IDCODE"));
}

// Made by the first release, for the one-die 7-series device, after 300 cycles.
TEST_F(CardState, StoredFilesOfVersion1StillWork) {
  const Path stored = source_dir() / "tests/unit/fpga/stored/1";
  silicon = sim::small_silicon(Generation::seven, 1);
  must(attach_state_map(must(fpga::open_bitstream(counter_inputs(scratch, silicon).image)),
                        must(read_file(stored / "state-map.json")), image));
  set_profile("");
  const auto board = Board::make(silicon);
  fpga::StateJob old = job(*board);
  old.approval.file = stored / "approval.json";
  must(restore_state(old, must(open_file(stored / "snapshot", O_RDONLY))));
  ASSERT_TRUE(board->run(500));
  EXPECT_EQ(board->counter(), running_board(800)->counter());
}

}  // namespace
}  // namespace davit::test
