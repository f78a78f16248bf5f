#include "fpga/wipe_plan.h"

#include <gmock/gmock.h>

namespace davit::test {
namespace {

using BankKind = fpga::MemoryBank::Kind;
using testing::ElementsAre;
using testing::IsEmpty;

constexpr std::uint64_t kBankSize = 1 << 20;

// Of a card with a bank for each digit of `used`.
fpga::WipeImage using_banks(const std::string& used) {
  fpga::WipeImage image{{.digest = used}};
  for (unsigned i = 0; i < used.size(); ++i) {
    image.topology.push_back(
        {fmt::format("bank{}", i), i * kBankSize, kBankSize, BankKind::card, used[i] == '1'});
  }
  return image;
}

Strings loads_of(const fpga::WipePlan& plan) {
  Strings digests;
  for (const fpga::Image& image : plan.images) digests.push_back(image.digest);
  return digests;
}

TEST(WipePlan, TakesFewImagesAndCountsOnTheJobsOwnOnlyIfItIsTrusted) {
  const std::vector known{using_banks("1000"), using_banks("0110"), using_banks("0111")};
  EXPECT_THAT(loads_of(plan_wipe(known, 0)), ElementsAre("0111", "1000"));
  EXPECT_THAT(loads_of(plan_wipe(known, 0, &known[0].image)), ElementsAre("0111"));
  const fpga::Image own{.digest = "1111"};
  EXPECT_THAT(loads_of(plan_wipe(known, 0, &own)), ElementsAre("0111", "1000"));
  EXPECT_THAT(plan_wipe(known, 0).unreached, IsEmpty());
}

TEST(WipePlan, NamesWhatNoImageReachesAlsoIfOnlyAPartOfIt) {
  std::vector known{using_banks("1010"), using_banks("0010")};
  EXPECT_THAT(plan_wipe(known, 0).unreached, ElementsAre("bank1", "bank3"));
  known.push_back({{}, {{"all", 0, (4 * kBankSize) - 1}}});
  EXPECT_THAT(plan_wipe(known, 0).unreached, ElementsAre("bank3"));
}

TEST(WipePlan, GoesByNameForAnUnusedBankWithoutASizeAndNeedsNoneOnTheChip) {
  std::vector<fpga::WipeImage> known{
      {{},
       {{"bank0", 0, kBankSize},
        {"bank1", 0, 0, BankKind::card, false},
        {"PLRAM[0]", 9 * kBankSize, kBankSize, BankKind::on_chip, false}}}};
  EXPECT_THAT(plan_wipe(known, 0).unreached, ElementsAre("bank1"));
  known.push_back(using_banks("01"));
  EXPECT_THAT(plan_wipe(known, 0).unreached, IsEmpty());
}

TEST(WipePlan, NeedsAWindowOntoAllOfThePoolWhileThereIsOne) {
  std::vector known{using_banks("1"), using_banks("1")};
  known[1].image.digest = "host";
  known[1].topology.push_back({"HOST[0]", 0x2000000000, 8 * kBankSize, BankKind::host});
  EXPECT_THAT(loads_of(plan_wipe(known, 0)), ElementsAre("1"));
  EXPECT_THAT(loads_of(plan_wipe(known, 8 * kBankSize)), ElementsAre("host"));
  EXPECT_THAT(plan_wipe(known, 16 * kBankSize).unreached, ElementsAre("HOST[0]"));
}

TEST(WipePlan, AnEarlierWipeFallsShortOfBanksAndAPoolThatShowLater) {
  std::vector known{using_banks("1")};
  known[0].topology.push_back({"HOST[0]", 0x2000000000, 8 * kBankSize, BankKind::host});
  const fpga::MemoryTopology reached = plan_wipe(known, kBankSize).reached;
  EXPECT_THAT(banks_missed(known, kBankSize, reached), IsEmpty());
  EXPECT_THAT(banks_missed(known, 2 * kBankSize, reached), ElementsAre("HOST[0]"));
  known.push_back(using_banks("11"));
  EXPECT_THAT(banks_missed(known, 0, reached), ElementsAre("bank1"));
}

}  // namespace
}  // namespace davit::test
