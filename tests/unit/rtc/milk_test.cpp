#include "rtc/io/milk.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <semaphore.h>
#include <unistd.h>

#include "tests/support/scratch.h"

namespace davit::rtc {
namespace {

using test::error_of;
using test::must;
using testing::ElementsAre;
using testing::HasSubstr;

// The offsets and sizes here are those of files that ImageStreamIO 2.00 wrote.
class RtcMilk : public testing::Test {
 protected:
  static constexpr FrameShape kShape{3, 2, 4};
  static constexpr std::size_t kFileBytes = 1560;

  template <class T>
  void put(off_t at, const T& value) const {
    ASSERT_EQ(::pwrite(must(open_file(path, O_RDWR)).get(), &value, sizeof value, at),
              sizeof value);
  }
  template <class T>
  T get(std::size_t at) const {
    T value{};
    std::memcpy(&value, &must(read_file(path)).at(at), sizeof value);
    return value;
  }
  bool send(float value) const { return sender->send(0, std::vector(6, value).data(), {0, 2}, {}); }
  // Empty if that frame has not come.
  std::vector<float> received(FrameNumber frame) const {
    receiver->receive({});
    const auto* values = reinterpret_cast<float*>(receiver->ring().values(Ring::slot_of(frame)));
    return {values, values + (receiver->ring().still_holds(frame) ? 6 : 0)};
  }
  std::string refusal() const { return error_of(open_milk_receiver(path, kShape)); }

  test::Scratch scratch;
  const Path path = scratch / "wfs.im.shm";
  std::unique_ptr<Sender> sender = must(open_milk_sender(path, kShape));
  std::unique_ptr<Receiver> receiver = must(open_milk_receiver(path, kShape));
};

TEST_F(RtcMilk, AWriterCountsItsFramesAndPostsEachSemaphoreUpToTen) {
  for (int frame = 1; frame <= 12; ++frame) ASSERT_TRUE(send(static_cast<float>(frame)));
  EXPECT_EQ(std::filesystem::file_size(path), kFileBytes);
  EXPECT_EQ(get<std::uint64_t>(264), 12);
  EXPECT_EQ(get<float>(384), 12);
  for (const int index : {0, 9}) {
    auto semaphore = get<sem_t>(408 + index * sizeof(sem_t));
    int posts = 0;
    ::sem_getvalue(&semaphore, &posts);
    EXPECT_EQ(posts, 10);
  }
}

TEST_F(RtcMilk, AFrameIsTakenOnlyOnceItsWriterIsDone) {
  put(136, std::uint8_t{4});
  put(288, true);
  put(384, std::array<std::int16_t, 6>{-1, 2, 3, 4, 5, 6});
  put(264, std::uint64_t{7});
  EXPECT_THAT(received(7), ElementsAre());
  put(288, false);
  EXPECT_THAT(received(7), ElementsAre(-1, 2, 3, 4, 5, 6));
}

TEST_F(RtcMilk, OfACubeTheSliceThatWasWrittenLastIsTaken) {
  put(112, std::uint8_t{3});
  put(124, std::uint32_t{4});
  put(136, std::uint8_t{1});
  put(384 + 12, std::array<std::uint8_t, 6>{1, 2, 3, 4, 5, 255});
  put(264, std::array<std::uint64_t, 2>{7, 2});
  EXPECT_THAT(received(7), ElementsAre(1, 2, 3, 4, 5, 255));
}

TEST_F(RtcMilk, OneThatIsReplacedIsFollowedUnlessItHasAnotherSize) {
  remove_file(path);
  EXPECT_FALSE(send(1));
  must(open_milk_sender(path, {4, 4, 4}));
  EXPECT_THAT(error_of(receiver->follow()), HasSubstr("holds 4 x 4 values, not 2 x 3"));
  remove_file(path);
  must(open_milk_sender(path, kShape));
  EXPECT_THAT(error_of(receiver->follow()), HasSubstr("was replaced"));
  EXPECT_FALSE(sender->follow());
  EXPECT_TRUE(send(2));
  EXPECT_THAT(received(1), ElementsAre(2, 2, 2, 2, 2, 2));

  std::filesystem::resize_file(path, 0);
  EXPECT_FALSE(send(3));
  EXPECT_THAT(received(2), ElementsAre());
}

TEST_F(RtcMilk, OtherLayoutsAreRefusedByName) {
  std::filesystem::resize_file(path, kFileBytes + 4112);
  EXPECT_THAT(refusal(), HasSubstr("DAO_COMPAT"));
  put(0, "1.04");
  EXPECT_THAT(refusal(), HasSubstr(R"(ImageStreamIO "1.04")"));
  put(0, "1.05");
  EXPECT_EQ(refusal(), "(no error)");
  EXPECT_THAT(error_of(open_milk_sender(path, kShape)), HasSubstr("writes only 2.00"));
  remove_file(path);
  EXPECT_THAT(refusal(), HasSubstr("MILK_SHM_DIR"));
}

}  // namespace
}  // namespace davit::rtc
