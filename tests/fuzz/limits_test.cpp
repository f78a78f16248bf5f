// The limits in docs/limits.md. Many inputs here are so large that a reader which did their work
// before it refused would run out of time or memory.

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/socket.h>

#include "agent/link/rate_limiter.h"
#include "agent/state/node_state.h"
#include "batch/constraint.h"
#include "batch/gres.h"
#include "ckpt/store/dataset_folder.h"
#include "ckpt/worker/protocol.h"
#include "cli/framework/selection.h"
#include "common/config.h"
#include "common/hostlist.h"
#include "common/json.h"
#include "common/os/subprocess.h"
#include "fpga/package/package.h"
#include "fpga/state/design_lists.h"
#include "fpga/state/plan.h"
#include "sim/image_builder.h"
#include "tests/fuzz/target.h"
#include "tests/support/intel_images.h"

namespace davit::fuzz {
namespace {

using test::error_of;
using testing::HasSubstr;

std::string repeated(std::string_view piece, std::size_t count) {
  std::string text;
  while (count-- > 0) text += piece;
  return text;
}

std::string toml_error(const std::string& text) {
  return error_of(ConfigTable::load(put("a.toml", text), [](ConfigTable& root) {
    Strings list;
    Path path;
    root.read("list", list);
    root.read("path", path);
  }));
}

std::string image_error(const std::string& bytes) {
  return error_of(fpga::read_image(put("image", bytes)));
}

// The rest is a hole, which takes no room.
Path grown(const Path& file, std::uint64_t size) {
  std::filesystem::resize_file(file, size);
  return file;
}

TEST(Limit, OfJsonsDepth) {
  EXPECT_THAT(error_of(parse_json_object(repeated("{\"a\":", 100000))), HasSubstr("16 levels"));
}

TEST(Limit, OfJsonLeavesRoomForALongListOfObjects) {
  EXPECT_EQ(must(parse_json_object("{\"a\":[" + repeated("{},", 200000) + "{}]}"))["a"].size(),
            200001);
}

TEST(Limit, OfTomlsSizeAndDepth) {
  EXPECT_EQ(toml_error(repeated("#" + std::string(1022, '.') + "\n", 1024)), "(no error)");
  EXPECT_THAT(toml_error(std::string((1 << 20) + 1, '\n')), HasSubstr("larger than 1.0 MiB"));
  EXPECT_THAT(toml_error("list = " + std::string(100000, '[')), HasSubstr("depth of 256"));
  const std::string key = repeated("a.", 200000) + "a";
  for (const std::string& line : {key + " = 1", " [" + key + "]", "x = { '='." + key + " = 1 }"}) {
    EXPECT_THAT(toml_error(line), HasSubstr("more than 4096 dots"));
  }
  EXPECT_THAT(toml_error(repeated("a.", 4096) + "a = 1"), HasSubstr("unknown key"));
}

TEST(Limit, OfMistakesShown) {
  std::string text;
  for (int i = 0; i < 20000; ++i) text += fmt::format("k{} = 1\n", i);
  EXPECT_EQ(split(toml_error(text), "\n").size(), 100);
}

TEST(Limit, OfHostsCountsRepeatsToo) {
  EXPECT_EQ(must(expand_hostlist("n[1-100000]")).size(), kMostHosts);
  for (const std::string& list : {std::string("n[0-100000]"), repeated("n[1-9999],", 100000)}) {
    EXPECT_THAT(error_of(expand_hostlist(list)), HasSubstr("more than 100000 hosts"));
  }
}

TEST(Limit, OfCardsNamed) {
  EXPECT_THAT(error_of(cli::parse_cards({"n[1-60000]:0,n[1-60000]:1"})),
              HasSubstr("more than 100000 cards"));
}

TEST(Limit, OfNamesAndDurations) {
  EXPECT_TRUE(check_name("name", std::string(64, 'a')));
  EXPECT_FALSE(check_name("name", std::string(65, 'a')));
  EXPECT_TRUE(parse_duration("36500d"));
  EXPECT_FALSE(parse_duration("36501d"));
}

TEST(Limit, OfFilesLinesAndOutput) {
  EXPECT_THAT(error_of(read_file(grown(put("file", ""), 1ULL << 36))), HasSubstr("than 64 MiB"));
  EXPECT_THAT(error_of(fpga::read_cell_list(grown(put("file", "\n"), 1ULL << 36))),
              HasSubstr("file:2: the line is too long"));
  EXPECT_EQ(must(output_of({{"head", "-c", "2000000", scratch_path("file")}}, now() + 5min)).size(),
            1 << 20);
}

TEST(Limit, OfAnImagesSizeIsMetBeforeItIsRead) {
  const Path image = put("image", must(sim::build_image({.design = "vadd"})));
  EXPECT_TRUE(fpga::read_image(grown(image, 4ULL << 30)));
  EXPECT_THAT(error_of(fpga::read_image(grown(image, (4ULL << 30) + 1))), HasSubstr("4.0 GiB"));
  EXPECT_THAT(error_of(fpga::Package().add_image(grown(image, 1ULL << 40))), HasSubstr("4.0 GiB"));
}

TEST(Limit, OfAnImagesMetadata) {
  constexpr std::uint64_t kLarge = (16 << 20) + 1;
  std::string xclbin = must(sim::build_image({.design = "vadd"}));
  const auto error_with = [&](std::size_t at, std::uint64_t value) {
    std::string changed = xclbin;
    changed.replace(304, 8, test::plain_bytes(2 * kLarge)).replace(at, 8, test::plain_bytes(value));
    return error_of(fpga::read_image(grown(put("image", changed), 2 * kLarge)));
  };
  EXPECT_THAT(error_with(448, 0x10001), HasSubstr("claims 65537 sections"));
  EXPECT_THAT(error_with(456 + 4 * 40 + 32, kLarge), HasSubstr("implausibly large"));

  const std::string gbs = test::gbs_file("", "").replace(16, 4, test::plain_bytes(kLarge), 0, 4);
  EXPECT_THAT(error_of(fpga::read_image(grown(put("image", gbs), 2 * kLarge))),
              HasSubstr("no room"));
  EXPECT_THAT(image_error(test::aocx_file({{".acl.board", std::string(kLarge, 'a')}})),
              HasSubstr("too large"));
}

TEST(Limit, OfXmlIsItsSizeAlone) {
  const std::string deep = repeated("<a>", 300000) + repeated("</a>", 300000);
  const std::string entities = R"(<!DOCTYPE b [<!ENTITY x "xx"><!ENTITY y "&x;&x;">]>)";
  const std::string xml = entities + R"(<board><kernel name="&y;"/>)" + deep + "</board>";
  const Path image = put("image", test::aocx_file({{".acl.board", "a10"},
                                                   {".acl.rand_hash", std::string(32, 'a')},
                                                   {".acl.kernel_arg_info.xml", xml}}));
  EXPECT_EQ(must(fpga::read_image(image)).kernels, Strings{"&y;"});
}

TEST(Limit, OfNestedSlrs) {
  std::string stream = fpga::PacketWriter().sync().command(fpga::Opcode::desync).bytes();
  for (int slrs = 2; slrs <= 5; ++slrs) {
    fpga::PacketWriter outer;
    outer.sync().write(fpga::Register::next_slr, fpga::words_of(stream));
    stream = outer.command(fpga::Opcode::desync).bytes();
    EXPECT_THAT(image_error(bit_file(stream)),
                HasSubstr(slrs <= 4 ? "no error" : "nests more SLRs"));
  }
}

TEST(Limit, OfAStateMap) {
  constexpr std::uint64_t kSize = (256 << 20) + 1;
  const Path image = grown(put("image", bit_files()[0]), 2 * kSize);
  must(write_all(must(open_file(image, O_WRONLY | O_APPEND)),
                 test::plain_bytes(kSize) + "davit-state-map" + '\0'));
  EXPECT_THAT(error_of(fpga::StatePlan::make(image, {})), HasSubstr("has no state map"));
}

TEST(Limit, OfAFirmwaresContents) {
  EXPECT_THAT(error_of(Contents{.modules = std::vector<Module>(257)}.check()), HasSubstr("256"));
  EXPECT_THAT(error_of(Contents{.slots = {{"small", 65}}}.check()), HasSubstr("0 to 64"));
}

TEST(Limit, OfNestingInSlurmsTexts) {
  const auto has = [](const std::string&) { return true; };
  EXPECT_TRUE(batch::meets("((((a))))", has));
  EXPECT_FALSE(batch::meets(std::string(100000, '(') + "a", has));
  EXPECT_THAT(
      error_of(batch::configured_cards(put("gres.conf", repeated("Include gres.conf\n", 50)), "n")),
      HasSubstr("includes itself"));
}

TEST(Limit, OfEventsThatAnAgentKeeps) {
  agent::NodeState state;
  for (int i = 0; i < 501; ++i) state.note({.level = log::Level::debug});
  EXPECT_EQ(state.outbox.size(), 500);
  EXPECT_EQ(state.outbox.front().id, 2);
}

TEST(Limit, OfAUsersCallsIsABurstAndThenARate) {
  agent::RateLimiter rate;
  const auto admitted = [&](uid_t user, Duration time) {
    int count = 0;
    while (count < 1000 && rate.admit(user, Instant(time))) ++count;
    return count;
  };
  EXPECT_EQ(admitted(1, 0s), 200);
  EXPECT_EQ(admitted(2, 0s), 200);
  EXPECT_EQ(admitted(1, 1s), 50);
  EXPECT_EQ(admitted(1, 1h), 200);
}

TEST(Limit, OfACheckpointWorkersFrame) {
  std::array<int, 2> ends{};
  ASSERT_EQ(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  must(write_all(Fd(ends[0]), ckpt::pack(kReadLimit + 1)));
  EXPECT_THAT(error_of(ckpt::receive_frame(Fd(ends[1]))), HasSubstr("too large"));
}

TEST(OddInput, ANulIsNoPartOfAPathOrAWord) {
  EXPECT_THAT(toml_error(R"(path = "a\u0000b")"), HasSubstr("path: expected"));
  EXPECT_THAT(toml_error(R"(list = ["a\u0000b"])"), HasSubstr("list: expected"));
}

TEST(OddInput, Utf16IsNamedAsTheCause) {
  const std::string text("\xFF\xFE#\0\n\0", 6);
  const auto names_it = HasSubstr("probably UTF-16; save it as UTF-8");
  EXPECT_THAT(toml_error(text), names_it);
  EXPECT_THAT(error_of(fpga::read_cell_list(put("cells", text))), names_it);
  EXPECT_THAT(error_of(batch::configured_cards(put("gres.conf", text), "n")), names_it);
}

TEST(OddInput, UnicodeCannotBreakALineOrTurnItRound) {
  EXPECT_EQ(printable("a\xE2\x80\xA8z\xE2\x80\xAE\xE2\x80\xAC…"), "a???z" + repeated("?", 6) + "…");
}

TEST(OddInput, CountsOfCardsNeitherOverflowNorGoBelowZero) {
  EXPECT_EQ(batch::cards_in("fpga:a:2147483647,fpga:a:1,fpga:b:-1"),
            (batch::CardCounts{{"a", 2147483647}}));
}

TEST(OddInput, ARecordWithARightChecksumIsStillChecked) {
  const ckpt::DatasetFolder folder(scratch_path("odd"), {});
  put(folder.path() / "part.0.record", to_bytes(ckpt::Record{.set = {.failures = 1}}));
  EXPECT_THAT(error_of(folder.read_record(0)), HasSubstr("impossible set"));
  put(folder.files() / "file", "data");
  ckpt::Part part{.files = {{"file", 1ULL << 62}}};
  EXPECT_THAT(error_of(folder.verify_data(part)), HasSubstr("has 4 bytes instead of"));
}

}  // namespace
}  // namespace davit::fuzz
