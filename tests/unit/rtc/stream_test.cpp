#include <gmock/gmock.h>

#include <numeric>
#include <random>

#include "common/text.h"
#include "rtc/core/buffer.h"
#include "rtc/io/udp.h"
#include "tests/support/scratch.h"

namespace davit::rtc {
namespace {

using namespace std::string_literals;
using test::error_of;
using test::must;
using testing::HasSubstr;

class RtcPackets : public testing::Test {
 protected:
  static constexpr FrameShape kShape{50, 7, 2};

  // Each value is its own place, plus `shift`.
  static std::string packet(FrameNumber frame, int first, int count, int shift = 0) {
    const PacketHeader header{
        .value_bytes = 2, .frame = frame, .first = std::uint32_t(first), .total = 350};
    std::vector<std::uint16_t> values(count);
    std::iota(values.begin(), values.end(), first + shift);
    return std::string(reinterpret_cast<const char*>(&header), sizeof header) +
           std::string(reinterpret_cast<const char*>(values.data()), 2 * values.size());
  }
  void accept(const std::string& bytes, std::optional<FrameNumber> last = {}) {
    assembler.accept(std::as_bytes(std::span(bytes)), last, {});
  }

  Buffer memory{Ring::bytes_for(kShape)};
  Ring ring{memory.data(), kShape};
  PacketCounts counts;
  Assembler assembler{ring, counts};
};

TEST_F(RtcPackets, InAnyOrderTheyGiveTheRowsThatAreWhole) {
  std::mt19937 random(1);
  for (FrameNumber frame = 0; frame < 200; ++frame) {
    std::vector<Range> pieces;
    for (int first = 0; first < 350; first = pieces.back().end) {
      pieces.push_back({first, std::min(350, first + 1 + static_cast<int>(random() % 140))});
    }
    std::ranges::shuffle(pieces, random);
    std::vector<bool> sent(351);
    for (const Range piece : pieces) {
      accept(packet(frame, piece.first, piece.size()));
      accept(packet(frame, piece.first, piece.size(), 1000));
      std::fill_n(sent.begin() + piece.first, piece.size(), true);
      const auto unbroken = std::find(sent.begin(), sent.end(), false) - sent.begin();
      ASSERT_EQ(ring.progress(Ring::slot_of(frame)).rows, unbroken / 50);
    }
    ASSERT_EQ(std::memcmp(ring.values(Ring::slot_of(frame)), &packet(0, 0, 350)[32], 700), 0);
    ASSERT_EQ(counts.doubled.exchange(0), pieces.size());
  }
}

TEST_F(RtcPackets, ALateOneDoesNotDisturbTheFrameThatHasItsSlot) {
  accept(packet(20, 0, 100), 19);
  accept(packet(12, 100, 100), 19);
  EXPECT_EQ(counts.late, 1);
  EXPECT_EQ(ring.progress(4).frame, 20);
  EXPECT_EQ(ring.progress(4).rows, 2);
}

TEST_F(RtcPackets, MalformedOnesAreCountedAndChangeNothing) {
  const std::string good = packet(1, 0, 50);
  Strings bad{"",
              good.substr(0, 31),
              good.substr(0, 32),
              good + "x",
              packet(1, 301, 50),
              packet(1, -1, 50),
              packet(kLastFrameNumber + 2, 0, 50)};
  for (const int at : {0, 4, 5, 20}) ++bad.emplace_back(good)[at];
  for (const std::string& bytes : bad) accept(bytes);
  EXPECT_EQ(counts.malformed, bad.size());
  EXPECT_EQ(ring.progress(1).rows, 0);
}

TEST_F(RtcPackets, VersionOneStillReads) {
  accept(
      "DVRT\1\2\1\0"
      "\x0b\0\0\0\0\0\0\0"
      "\2\0\0\0"
      "\x5e\1\0\0"
      "\x09\0\0\0\0\0\0\0"
      "\x34\x12"s);
  EXPECT_EQ(ring.progress(3).frame, 11);
  EXPECT_EQ(reinterpret_cast<std::uint16_t*>(ring.values(3))[2], 0x1234);
  EXPECT_EQ(ring.origin(3).frame, 9);
  EXPECT_TRUE(ring.origin(3).closed);
}

TEST(RtcRing, VersionOneStillReads) {
  const test::Scratch scratch;
  std::string bytes(9 * 4096, '\0');
  const auto put = [&](int at, const std::string& part) { bytes.replace(at, part.size(), part); };
  put(0,
      "DVRG\1\0\0\0"
      "\3\0\0\0\2\0\0\0\2\0\0\0"
      "\x08\0\0\0"
      "\0\x10"s);
  put(64 + 3 * 64,
      "\2\0\x0b\0\0\0\0\0"
      "\x63\0\0\0\0\0\0\0"
      "\x09\0\0\0\0\0\0\0"
      "\1"s);
  put(4096 + 3 * 4096, "\x34\x12");
  PacketCounts counts;
  const auto receiver = must(Receiver::open({scratch.write("ring", bytes)}, {3, 2, 2}, counts));
  const Ring ring = receiver->ring();
  EXPECT_EQ(ring.progress(3).frame, 11);
  EXPECT_EQ(ring.progress(3).rows, 2);
  EXPECT_EQ(ring.time(3), 99ns);
  EXPECT_EQ(ring.origin(3).frame, 9);
  EXPECT_TRUE(ring.origin(3).closed);
  EXPECT_EQ(*reinterpret_cast<std::uint16_t*>(ring.values(3)), 0x1234);
}

TEST(RtcRing, AnotherFileAnotherShapeAndASecondWriterAreRefused) {
  const test::Scratch scratch;
  const Path notes = scratch.write("notes", "a night's work");
  EXPECT_THAT(error_of(Sender::open({notes}, {3, 2, 2})), HasSubstr("is not a ring"));
  EXPECT_EQ(read_file(notes), "a night's work");
  const auto first = must(Sender::open({scratch / "ring"}, {3, 2, 2}));
  EXPECT_THAT(error_of(Sender::open({scratch / "ring"}, {2, 3, 2})),
              HasSubstr("holds 2 x 3 values"));
  EXPECT_THAT(error_of(Sender::open({scratch / "ring"}, {3, 2, 2})), HasSubstr("another process"));
}

class RtcRingFile : public testing::Test {
 protected:
  static constexpr FrameShape kShape{2, 1, 4};

  bool send(float value) {
    return sender->send(++number, std::array{value, value}.data(), {0, 1}, {});
  }
  float received(const Receiver& from) const {
    return *reinterpret_cast<float*>(from.ring().values(Ring::slot_of(number)));
  }

  test::Scratch scratch;
  const Endpoint endpoint{scratch / "ring"};
  PacketCounts counts;
  std::unique_ptr<Sender> sender = must(Sender::open(endpoint, kShape));
  std::unique_ptr<Receiver> receiver = must(Receiver::open(endpoint, kShape, counts));
  FrameNumber number = 0;
};

TEST_F(RtcRingFile, BothEndsFollowOneThatIsReplaced) {
  remove_file(endpoint.ring);
  EXPECT_FALSE(send(1));
  EXPECT_THAT(error_of(sender->follow()), HasSubstr("was removed"));
  must(Receiver::open(endpoint, kShape, counts));
  for (Stream* end : std::initializer_list<Stream*>{sender.get(), receiver.get()}) {
    EXPECT_THAT(error_of(end->follow()), HasSubstr("was replaced"));
    EXPECT_TRUE(end->follow());
  }
  EXPECT_TRUE(send(2));
  EXPECT_EQ(received(*receiver), 2);
  EXPECT_THAT(error_of(Sender::open(endpoint, kShape)), HasSubstr("another process"));
}

TEST_F(RtcRingFile, OneThatIsCutReadsAsEmptyUntilItIsWholeAgain) {
  ASSERT_TRUE(send(1));
  std::filesystem::resize_file(endpoint.ring, 4096);
  EXPECT_EQ(received(*receiver), 0);
  EXPECT_FALSE(receiver->ring().still_holds(number));
  EXPECT_FALSE(send(2));
  EXPECT_THAT(error_of(sender->follow()), HasSubstr("cut short"));
  std::filesystem::resize_file(endpoint.ring, Ring::bytes_for(kShape));
  EXPECT_FALSE(sender->follow());
  EXPECT_FALSE(receiver->follow());
  EXPECT_TRUE(send(3));
  EXPECT_EQ(received(*receiver), 3);
}

TEST_F(RtcRingFile, OneThatChangesItsShapeInPlaceIsNeitherReadNorWritten) {
  std::filesystem::resize_file(endpoint.ring, 0);
  const auto other = must(Receiver::open(endpoint, {3, 1, 4}, counts));
  EXPECT_FALSE(receiver->intact());
  EXPECT_FALSE(send(1));
  EXPECT_EQ(received(*other), 0);
  EXPECT_THAT(error_of(receiver->follow()), HasSubstr("holds 1 x 3 values"));
}

// In place or as a copy, whichever the scratch folder's file system allows.
TEST_F(RtcRingFile, AGpuGetsItsFramesWhereverItLies) {
  const auto for_gpu = must(Receiver::open(endpoint, kShape, counts, Reader::gpu));
  ASSERT_TRUE(send(5));
  for_gpu->receive({});
  EXPECT_TRUE(for_gpu->ring().still_holds(number));
  EXPECT_EQ(received(*for_gpu), 5);
}

TEST(RtcEndpoint, ReadsAllKinds) {
  EXPECT_EQ(must(Endpoint::parse("milk:dm00disp03", "/a")).file().filename(), "dm00disp03.im.shm");
  EXPECT_EQ(must(Endpoint::parse("udp:[::1]:7000", "/a")), (Endpoint{{}, "::1", 7000}));
  EXPECT_EQ(must(Endpoint::parse("ring:../b", "/a/c")).ring, "/a/b");
  for (const char* text : {"", "ring:", "udp:7000", "udp::7000", "udp:h:0", "udp:h:70000",
                           "tcp:h:1", "milk:", "milk:/a/b"}) {
    EXPECT_FALSE(Endpoint::parse(text, "/")) << text;
  }
}

}  // namespace
}  // namespace davit::rtc
